//! An agent's part of an attempt: its brief, its turn, and which of its changes are kept.

use std::sync::Arc;

use futures::FutureExt as _;
use serde_json::json;

use super::checkout::StepWorkspace;
use super::request::AgentRequest;
use super::{Attempt, Result, blocking};
use crate::backend::Turn;
use crate::engine::{AttemptResult, Change, SentPrompt, StepUpdate};
use crate::permissions::{Grant, RuleRoots, Tool, ToolLimit};
use crate::prompt::{self, WorkspaceInfo};
use crate::sandbox::{Sandbox, SandboxSpec};
use crate::store::memory::Memory;
use crate::text::list;
use crate::tools::{CallPermission, Preparation, ToolContext, Toolbox};
use crate::turn::{Access, Activity, Failure};
use crate::workspace::{ChangeKind, Worktree};

impl Attempt {
    pub(super) async fn run_agent(
        &self,
        agent: &AgentRequest,
        site: Option<&Arc<StepWorkspace>>,
    ) -> Result<AttemptResult> {
        let backend = self.crew.backend(&agent.route.backend)?;
        let mut scope = self.tool_context(agent, site.map(AsRef::as_ref));
        let mut around = WorkspaceInfo::default();
        if let Some(site) = site {
            around.work_dir = Some(site.work_dir.clone());
            around.has_own_loopback = self.has_own_loopback();
            around.conflicts.clone_from(&site.conflicts);
            if self.request.access == Access::Write {
                around.failed_setup = self.set_up(site).await?;
            }
            if agent.template.delegates && site.worktree.is_some() {
                // While the model thinks. If this fails, the delegate that needs it finds out why.
                let (repo, commit) = (site.repo.clone(), site.work_dir.commit.clone());
                tokio::task::spawn_blocking(move || repo.prepare_spare_worktree(&commit));
            }
            scope.sandbox = self.sandbox(self.agent_sandbox_spec(agent, site));
            if self.request.access != Access::Write {
                scope.preparation = scope.sandbox.clone().map(|it| self.lazy_setup(site, it));
            }
        }
        if let (Some((base, heads)), Some(repo)) = (agent.diffstat.clone(), self.crew.repo.clone())
        {
            let owner = self.crew.owner(self.request.take);
            let changes =
                move || Ok(repo.changes(&base, &repo.merge(&heads, None, &owner)?.into_parts().0)?);
            around.diffstat = Some(prompt::diffstat(&blocking(changes).await?));
        }
        if let Some(path) = &agent.template.context_file {
            around.context = Some(self.read_context(path, &scope).await);
        }

        let redact = |text| self.crew.secrets.redact(text);
        let prompt = redact(agent.template.render(&self.crew, &agent.route.agent, &around));
        let system = redact(agent.system.clone());
        let tools = Toolbox::new(scope.clone())
            .specs()
            .into_iter()
            .map(|spec| spec.name.to_string())
            .collect();
        let model = backend.model(agent.route.model.as_deref());
        let brief = SentPrompt {
            system: system.clone(),
            prompt: prompt.clone(),
            tools,
            model,
            work_dir: around.work_dir,
        };
        self.send_update(StepUpdate::PromptSent(brief)).await;
        if site.is_some() {
            // A later hub needs the seat to find what this attempt wrote.
            self.wait_until_stored().await;
        }
        for text in agent.messages.iter().cloned() {
            self.link.show(Activity::Message { text }).await;
        }
        if self.link.cancel().is_cancelled() {
            return Err(Failure::Cancelled);
        }

        let turn = Turn {
            agent: agent.route.agent.clone(),
            model: agent.route.model.clone(),
            effort: agent.effort,
            system,
            history: agent.history.clone(),
            prompt,
            ordinal: agent.ordinal,
            call_limit: agent.call_limit,
            tool_context: scope,
        };
        let (ended, heard) = (backend.turn(turn, &self.link).await, self.link.messages_taken());
        match (ended, self.link.kept_conversation()) {
            (Ok(reply), _) => Ok(AttemptResult::Replied { reply, heard }),
            (Err(failure), Some(conversation)) => {
                Ok(AttemptResult::Suspended { failure, conversation, heard })
            }
            (Err(failure), None) => Err(failure),
        }
    }

    fn tool_context(&self, agent: &AgentRequest, site: Option<&StepWorkspace>) -> ToolContext {
        let (places, secrets) = (&self.crew.project.catalog.locations, self.crew.secrets.clone());
        let project = &places.project;
        let workspace = site.map_or(project, |site| &site.root);
        ToolContext {
            workspace: workspace.clone(),
            checkout: site.map_or(project.as_path(), |site| site.repo.top()).to_owned(),
            cwd: site.map_or(project, |site| &site.work_dir.folder).clone(),
            shared_folders: self.shared_folders(),
            limit: agent.tools.clone(),
            rules: self.crew.rules.clone(),
            check: agent.check.clone(),
            skills: agent.skills.clone(),
            instructions: self.crew.instructions.clone(),
            memory: Some(Memory::of(&self.crew.project.layout).for_agent(agent.identity.clone())),
            redact: Arc::new(move |text| secrets.redact(text)),
            env: self.env(site),
            sandbox: None,
            preparation: None,
            readable_folders: self.crew.command_folders.clone(),
        }
    }

    fn agent_sandbox_spec(&self, agent: &AgentRequest, site: &StepWorkspace) -> SandboxSpec {
        let mut workplace = self.sandbox_spec(site);
        if agent.tools.read_only {
            workplace.readable.append(&mut workplace.writable);
        }
        workplace.readable.extend(agent.skills.iter().filter_map(|skill| skill.folder.clone()));
        workplace.readable.extend(self.crew.command_folders.iter().cloned());
        workplace.user_commands.extend(agent.check.clone());
        workplace.deny.extend(Grant::new(&agent.tools).denied);
        workplace
    }

    /// Most read-only agents only read, so their set-up waits for a command that may need it. If it
    /// fails, the agent can still read.
    fn lazy_setup(&self, site: &Arc<StepWorkspace>, sandbox: Sandbox) -> Preparation {
        let (attempt, site) = (self.clone(), site.clone());
        let once = async move {
            sandbox.release();
            if let Err(cause @ Failure::Setup(_)) = attempt.set_up(&site).await {
                attempt.link.notice(cause.to_string()).await;
            }
        };
        let once = once.boxed().shared();
        Arc::new(move || once.clone().boxed())
    }

    /// A model named the file, so it is read as a model would have to read it.
    async fn read_context(&self, path: &str, scope: &ToolContext) -> String {
        let toolbox = Toolbox::new(ToolContext { limit: ToolLimit::default(), ..scope.clone() });
        let call = toolbox.prepare("Read", &json!({"file_path": path})).await;
        let cause = match call.permission() {
            CallPermission::Ask(permission) => permission.reason,
            CallPermission::Allowed | CallPermission::Refused(_) => {
                match call.run(self.link.cancel()).await {
                    output if output.failed => output.text,
                    output => return output.text,
                }
            }
        };
        self.send_update(StepUpdate::Notice(format!(
            "the context file {path} wasn't passed on: {cause}"
        )))
        .await;
        format!("It couldn't be read: {cause}")
    }

    /// The sandbox can protect only the files that exist, so a command can add one that a rule covers.
    async fn report_restricted_additions(
        &self,
        site: Arc<StepWorkspace>,
        change: &Change,
    ) -> Result<()> {
        let mut rules = [self.crew.rules.denied(), self.crew.rules.asked()].concat();
        rules.retain(|rule| {
            rule.is_about_paths()
                && [Tool::Read, Tool::Edit, Tool::Write].iter().any(|it| rule.is_for(*it))
        });
        if rules.is_empty() {
            return Ok(());
        }
        let Change { before, after, .. } = change.clone();
        let find = move || {
            let roots = RuleRoots::new(&site.root, &site.work_dir.folder, site.repo.top());
            let files = site.repo.changes(&before, &after)?.into_iter();
            let covered = files.filter(|file| file.kind == ChangeKind::Added).filter_map(|file| {
                let rule =
                    rules.iter().find(|it| it.covers_path(&site.root.join(&file.path), &roots))?;
                Some(format!("{} (`{rule}`)", file.path))
            });
            Ok(Vec::from_iter(covered))
        };
        let added = blocking(find).await?;
        if !added.is_empty() {
            let notice = format!("this step added files that a rule covers: {}", list(&added));
            self.send_update(StepUpdate::Notice(notice)).await;
        }
        Ok(())
    }

    pub(super) async fn record_agent_changes(
        &self,
        agent: &AgentRequest,
        site: Arc<StepWorkspace>,
    ) -> Result<Option<Change>> {
        if !(agent.may_write || agent.on_program) {
            return Ok(None);
        }
        let in_worktree = site.worktree.is_some();
        let mut left_out = site.left_out();
        let change = self.record(site.clone()).await?;
        if agent.may_write && in_worktree {
            self.report_restricted_additions(site.clone(), &change).await?;
            blocking(move || {
                Ok(site.worktree.iter().try_for_each(Worktree::mark_fully_committed)?)
            })
            .await?;
        }
        left_out.retain(|file| !change.files.contains(file));
        if !left_out.is_empty() {
            let files = left_out.join(", ");
            let notice = format!(
                "no result holds copied or run-time files, so its edits to these are lost: {files}"
            );
            self.send_update(StepUpdate::Notice(notice)).await;
        }
        if !agent.may_write && in_worktree && !change.files.is_empty() {
            let files = change.files.join(", ");
            self.send_update(StepUpdate::Notice(format!(
                "this agent is read-only, so its changes were set aside: {files}"
            )))
            .await;
            return Ok(None);
        }
        Ok(Some(change).filter(|change| !change.files.is_empty()))
    }
}
