//! The agent's part of an attempt: building its prompt, running its turn, and deciding which of its
//! changes to keep.

use std::sync::Arc;

use futures::FutureExt as _;
use serde_json::json;

use super::checkout::StepWorkspace;
use super::gate::GateDiffRequest;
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
use crate::turn::Content;
use crate::turn::{Access, Activity, Failure};
use crate::workspace::{ChangeKind, Worktree};

impl Attempt {
    pub(super) async fn run_agent(
        &self,
        agent: &AgentRequest,
        workspace: Option<&Arc<StepWorkspace>>,
    ) -> Result<AttemptResult> {
        let backend = self.context.backend(&agent.route.backend)?;
        let mut tool_context = self.tool_context(agent, workspace.map(AsRef::as_ref));
        let mut workspace_info = WorkspaceInfo::default();
        if let Some(workspace) = workspace {
            workspace_info.work_dir = Some(workspace.work_dir.clone());
            workspace_info.has_own_loopback = self.has_own_loopback();
            workspace_info.conflicts.clone_from(&workspace.conflicts);
            if self.request.access == Access::Write {
                workspace_info.failed_setup = self.set_up(workspace).await?;
            }
            if agent.template.delegates && workspace.worktree.is_some() {
                // Prepare a delegate's worktree while the model thinks. If this fails, the delegate
                // that needs it reports the error.
                let repo = workspace.repo.clone();
                let commit = workspace.work_dir.commit.clone();
                tokio::task::spawn_blocking(move || repo.prepare_spare_worktree(&commit));
            }
            tool_context.sandbox = self.sandbox(self.agent_sandbox_spec(agent, workspace));
            if self.request.access != Access::Write {
                tool_context.preparation =
                    tool_context.sandbox.clone().map(|sandbox| self.lazy_setup(workspace, sandbox));
            }
        }
        if let (Some((base, heads)), Some(repo)) =
            (agent.diffstat.clone(), self.context.repo.clone())
        {
            let owner = self.context.owner(self.request.take);
            let changes =
                move || Ok(repo.changes(&base, &repo.merge(&heads, None, &owner)?.into_parts().0)?);
            workspace_info.diffstat = Some(prompt::diffstat(&blocking(changes).await?));
        }
        if let (Some(request), Some(workspace)) = (agent.diff_request.clone(), workspace) {
            workspace_info.changes_to_review =
                Some(self.describe_changes(request, workspace).await?);
        }
        if let (Some(seen), Some(workspace)) = (agent.last_seen.clone(), workspace.cloned()) {
            let changes =
                blocking(move || Ok(workspace.repo.changes(&seen, &workspace.work_dir.commit)?))
                    .await?;
            workspace_info.changed_by_others =
                (!changes.is_empty()).then(|| prompt::diffstat(&changes));
        }
        if let Some(workspace) = workspace.filter(|_| !agent.candidates.is_empty()).cloned() {
            let (context, candidates) = (self.context.clone(), agent.candidates.clone());
            let owner = context.owner(self.request.take);
            blocking(move || {
                Ok(super::race::write_candidates(&context, &workspace, &candidates, &owner)?)
            })
            .await?;
        }
        if let Some(path) = &agent.template.context_file {
            workspace_info.context = Some(self.read_context(path, &tool_context).await);
        }

        let redact = |text| self.context.secrets.redact(text);
        let prompt =
            redact(agent.template.render(&self.context, &agent.route.agent, &workspace_info));
        let system = redact(agent.system.clone());
        let tools = Toolbox::new(tool_context.clone())
            .specs()
            .into_iter()
            .map(|spec| spec.name.to_string())
            .collect();
        let model = backend.model(agent.route.model.as_deref());
        let sent_prompt = SentPrompt {
            system: system.clone(),
            prompt: prompt.clone(),
            tools,
            model,
            work_dir: workspace_info.work_dir,
        };
        self.send_update(StepUpdate::PromptSent(sent_prompt)).await;
        if workspace.is_some() {
            // If this hub dies, the next one needs the stored working folder to find what this
            // attempt wrote.
            self.wait_until_stored().await;
        }
        for text in agent.new_messages.iter().cloned() {
            self.turn_context.show(Activity::Message { text }).await;
        }
        if self.turn_context.cancel().is_cancelled() {
            return Err(Failure::Cancelled);
        }

        let turn = Turn {
            agent: agent.route.agent.clone(),
            model: agent.route.model.clone(),
            effort: agent.effort,
            system,
            shared_prefix: agent.shared_prefix.clone().map(redact),
            history: agent.history.clone(),
            prompt: Content { text: prompt, images: agent.images.clone() },
            ordinal: agent.ordinal,
            call_limit: agent.call_limit,
            tool_context,
        };
        let ended = backend.turn(turn, &self.turn_context).await;
        let heard = self.turn_context.messages_taken();
        match (ended, self.turn_context.kept_conversation()) {
            (Ok(reply), _) => Ok(AttemptResult::Replied { reply, heard }),
            (Err(failure), Some(conversation)) => {
                Ok(AttemptResult::Suspended { failure, conversation, heard })
            }
            (Err(failure), None) => Err(failure),
        }
    }

    /// Describes the run's changes, as they are in the workspace, for an agent that reviews them.
    async fn describe_changes(
        &self,
        request: GateDiffRequest,
        workspace: &Arc<StepWorkspace>,
    ) -> Result<String> {
        let (context, workspace) = (self.context.clone(), workspace.clone());
        let capture = move || {
            Ok(request.capture(&workspace.repo, workspace.work_dir.commit.clone(), &context)?)
        };
        let (changes, notice) = blocking(capture).await?;
        if let Some(notice) = notice {
            self.send_update(StepUpdate::Notice(notice)).await;
        }
        Ok(prompt::changes_to_review(&changes.files, &changes.diff))
    }

    fn tool_context(&self, agent: &AgentRequest, workspace: Option<&StepWorkspace>) -> ToolContext {
        let locations = &self.context.project.catalog.locations;
        let secrets = self.context.secrets.clone();
        let project = &locations.project;
        let root = workspace.map_or(project, |workspace| &workspace.root);
        ToolContext {
            workspace: root.clone(),
            checkout: workspace
                .map_or(project.as_path(), |workspace| workspace.repo.top())
                .to_owned(),
            cwd: workspace.map_or(project, |workspace| &workspace.work_dir.folder).clone(),
            shared_folders: self.shared_folders(),
            limit: agent.tools.clone(),
            rules: self.context.rules.clone(),
            check: agent.check.clone(),
            skills: agent.skills.clone(),
            instructions: self.context.instructions.clone(),
            memory: Some(
                Memory::of(&self.context.project.layout).for_agent(agent.identity.clone()),
            ),
            redact: Arc::new(move |text| secrets.redact(text)),
            env: self.env(workspace),
            sandbox: None,
            preparation: None,
            readable_folders: self.context.command_folders.clone(),
        }
    }

    fn agent_sandbox_spec(&self, agent: &AgentRequest, workspace: &StepWorkspace) -> SandboxSpec {
        let mut spec = self.sandbox_spec(workspace);
        if agent.tools.read_only {
            spec.readable.append(&mut spec.writable);
        }
        spec.readable.extend(agent.skills.iter().filter_map(|skill| skill.folder.clone()));
        spec.readable.extend(self.context.command_folders.iter().cloned());
        spec.user_commands.extend(agent.check.clone());
        spec.deny.extend(Grant::new(&agent.tools).denied);
        spec
    }

    /// Returns a callback that runs the set-up on first use. Most read-only agents only read, so
    /// their set-up waits for a command that may need it. If it fails, the agent can still read.
    fn lazy_setup(&self, workspace: &Arc<StepWorkspace>, sandbox: Sandbox) -> Preparation {
        let attempt = self.clone();
        let workspace = workspace.clone();
        let once = async move {
            sandbox.release();
            if let Err(cause @ Failure::Setup(_)) = attempt.set_up(&workspace).await {
                attempt.turn_context.notice(cause.to_string()).await;
            }
        };
        let once = once.boxed().shared();
        Arc::new(move || once.clone().boxed())
    }

    /// Reads a delegation's context file. A model chose the path, so the file is read through the
    /// `Read` tool, under the permission rules.
    async fn read_context(&self, path: &str, tool_context: &ToolContext) -> String {
        let toolbox =
            Toolbox::new(ToolContext { limit: ToolLimit::default(), ..tool_context.clone() });
        let call = toolbox.prepare("Read", &json!({"file_path": path})).await;
        let cause = match call.permission() {
            CallPermission::Ask(permission) => permission.reason,
            CallPermission::Allowed | CallPermission::Refused(_) => {
                match call.run(self.turn_context.cancel()).await {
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

    /// Adds a notice if the step created files that a deny or ask rule covers. That can happen
    /// because the sandbox protects only files that already exist.
    async fn report_restricted_additions(
        &self,
        workspace: Arc<StepWorkspace>,
        change: &Change,
    ) -> Result<()> {
        let mut rules = [self.context.rules.deny_rules(), self.context.rules.ask_rules()].concat();
        rules.retain(|rule| {
            rule.is_about_paths()
                && [Tool::Read, Tool::Edit, Tool::Write].iter().any(|tool| rule.is_for(*tool))
        });
        if rules.is_empty() {
            return Ok(());
        }
        let Change { before, after, .. } = change.clone();
        let find = move || {
            let roots =
                RuleRoots::new(&workspace.root, &workspace.work_dir.folder, workspace.repo.top());
            let files = workspace.repo.changes(&before, &after)?.into_iter();
            let covered = files.filter(|file| file.kind == ChangeKind::Added).filter_map(|file| {
                let rule = rules
                    .iter()
                    .find(|rule| rule.covers_path(&workspace.root.join(&file.path), &roots))?;
                Some(format!("{} (`{rule}`)", file.path))
            });
            Ok(covered.collect::<Vec<_>>())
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
        workspace: Arc<StepWorkspace>,
    ) -> Result<Option<Change>> {
        if !(agent.may_write || agent.on_program) {
            return Ok(None);
        }
        let in_worktree = workspace.worktree.is_some();
        let mut left_out = workspace.left_out();
        let change = self.record(workspace.clone()).await?;
        if agent.may_write && in_worktree {
            self.report_restricted_additions(workspace.clone(), &change).await?;
            blocking(move || {
                Ok(workspace.worktree.iter().try_for_each(Worktree::mark_fully_committed)?)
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
