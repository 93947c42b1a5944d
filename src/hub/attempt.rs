//! One attempt at a step, as a task of its own: from its workspace to its last news.

use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt as _;
use serde_json::json;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::consensus::Survey;
use super::driver::Note;
use super::order::{AgentOrder, Crew, Footing, Order, Work};
use super::prompt::Surroundings;
use super::relay::Relay;
use super::site::{self, Arrival, Site};
use crate::backend::{Link, Turn};
use crate::engine::{Brief, Change, Input, News, Outcome, Resolution};
use crate::rules::ToolLimit;
use crate::store::memory::Memory;
use crate::text::cut_middle;
use crate::tools::shell::{self, Exit, Ran, Shell};
use crate::tools::{Clearance, Recall, Sandbox, Scope, Toolbox, sandbox};
use crate::turn::{Access, Activity, Failure};

/// For the check, the set-up and a team's commands, unless the config says otherwise.
pub(super) const COMMAND_TIMEOUT: Duration = Duration::from_secs(30 * 60);

type Result<T> = std::result::Result<T, Failure>;

pub(super) async fn run(
    order: Order,
    crew: Arc<Crew>,
    notes: mpsc::Sender<Note>,
    messages: watch::Receiver<Vec<String>>,
    cancel: CancellationToken,
) {
    let (reports, report_queue) = mpsc::channel(64);
    let relay = Relay::new(&order, crew.clone(), notes.clone());
    let step = order.take.step;
    let on_program = matches!(&order.work, Work::Agent(agent) if agent.on_program);
    let attempt = Attempt {
        order: Arc::new(order),
        crew,
        notes: notes.clone(),
        link: Link::new(reports, messages, cancel),
    };
    let ended = relay
        .during(report_queue, on_program, AssertUnwindSafe(attempt.work()).catch_unwind())
        .await;
    let (outcome, files) = match ended {
        Ok(Ok(ended)) => ended,
        Ok(Err(failure)) => (Outcome::Failed(failure), None),
        Err(_) => (Outcome::Failed(bug()), None),
    };
    let news = News::Finished { outcome, files };
    let _ = notes.send(Note::Input(Input::Step(step, news))).await;
}

struct Attempt {
    order: Arc<Order>,
    crew: Arc<Crew>,
    notes: mpsc::Sender<Note>,
    link: Link,
}

impl Attempt {
    async fn work(self) -> Result<(Outcome, Option<Change>)> {
        if self.order.is_retry && matches!(self.order.work, Work::Agent(_)) {
            self.link.notice(format!("attempt {}", self.order.number)).await;
        }
        let (crew, order) = (self.crew.clone(), self.order.clone());
        let arrival = match order.footing {
            Footing::None => Arrival::Nowhere,
            _ => blocking(move || site::enter(&crew, &order)).await?,
        };
        let site = match arrival {
            Arrival::Site(site) => Some(Arc::new(*site)),
            Arrival::Nowhere => None,
            Arrival::Over(outcome, change) => return Ok((outcome, change)),
        };
        match (&self.order.work, site) {
            (Work::Agent(agent), None) => Ok((self.converse(agent, None).await?, None)),
            (Work::Agent(agent), Some(site)) => {
                let outcome =
                    self.converse(agent, Some(&site)).await.unwrap_or_else(Outcome::Failed);
                Ok((outcome, self.changes_of(agent, site).await?))
            }
            (Work::Check { command, reaches_out }, Some(site)) => {
                if *reaches_out {
                    self.link.announce(command).await;
                }
                Ok((self.command(command, None, &site).await?, None))
            }
            (Work::Gate { check, survey }, Some(site)) => {
                self.gate(check.as_deref(), survey.clone(), site).await
            }
            (Work::Stand { command, input }, Some(site)) => {
                self.stand_in(command, input, site).await
            }
            (Work::Merge { resolution, agent, .. }, Some(site)) => {
                self.resolve(resolution.as_ref(), agent.as_ref(), site).await
            }
            (_, None) => {
                Err(Failure::Setup("this run has no snapshot to work on; start a new one".into()))
            }
        }
    }

    async fn converse(&self, agent: &AgentOrder, site: Option<&Arc<Site>>) -> Result<Outcome> {
        let backend = self.crew.backend(&agent.route.backend)?;
        let scope = self.scope(agent, site.map(AsRef::as_ref));
        let mut around = Surroundings::default();
        if let Some(site) = site {
            around.seat = Some(site.seat.clone());
            around.conflicts.clone_from(&site.conflicts);
            if self.order.access == Access::Write {
                around.failed_setup = self.set_up(site).await?;
            }
        }
        if let Some(path) = &agent.draft.context_file {
            around.context = Some(self.read_context(path, &scope).await);
        }

        let redact = |text| self.crew.secrets.redact(text);
        let prompt = redact(agent.draft.finish(&self.crew, &agent.route.agent, &around));
        let system = redact(agent.system.clone());
        let tools = Toolbox::new(scope.clone())
            .specs()
            .into_iter()
            .map(|spec| spec.name.to_string())
            .collect();
        let model = backend.model(agent.route.model.as_deref());
        let brief = Brief {
            system: system.clone(),
            prompt: prompt.clone(),
            tools,
            model,
            seat: around.seat,
        };
        self.tell(News::Briefed(brief)).await;
        if site.is_some() {
            // A later hub needs the seat to find what this attempt wrote.
            self.until_stored().await;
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
            system,
            history: agent.history.clone(),
            prompt,
            ordinal: agent.ordinal,
            call_limit: agent.call_limit,
            scope,
        };
        let reply = backend.turn(turn, &self.link).await?;
        Ok(Outcome::Replied { reply, heard: self.link.heard() })
    }

    fn scope(&self, agent: &AgentOrder, site: Option<&Site>) -> Scope {
        let (places, secrets) = (&self.crew.project.catalog.places, self.crew.secrets.clone());
        let project = &places.project;
        let workspace = site.map_or(project, |site| &site.root);
        Scope {
            workspace: workspace.clone(),
            cwd: site.map_or(project, |site| &site.seat.folder).clone(),
            shared: self.shared(),
            limit: agent.tools.clone(),
            rules: self.crew.rules.clone(),
            check: agent.check.clone(),
            skills: agent.skills.clone(),
            memory: Some(Recall {
                visitor: Memory::of(places).visitor(agent.identity.clone()),
                redact: Arc::new(move |text| secrets.redact(text)),
            }),
            env: self.env(site),
            sandbox: self.sandbox(workspace),
        }
    }

    fn shared(&self) -> Vec<PathBuf> {
        vec![self.crew.project.layout.agents(), self.crew.blackboard()]
    }

    fn sandbox(&self, workspace: &Path) -> Option<Sandbox> {
        let catalog = &self.crew.project.catalog;
        Sandbox::new(&catalog.places, &catalog.config, workspace, &self.shared())
    }

    fn env(&self, site: Option<&Site>) -> Vec<(String, Option<String>)> {
        site.map(Site::env).into_iter().flatten().chain(self.crew.secrets.withheld()).collect()
    }

    /// A model named the file, so it is read as a model would have to read it.
    async fn read_context(&self, path: &str, scope: &Scope) -> String {
        let toolbox = Toolbox::new(Scope { limit: ToolLimit::default(), ..scope.clone() });
        let call = toolbox.prepare("Read", &json!({"file_path": path})).await;
        let cause = match call.clearance() {
            Clearance::Ask(permission) => permission.reason,
            Clearance::Allowed | Clearance::Refused(_) => {
                match call.run(self.link.cancel()).await {
                    output if output.failed => output.text,
                    output => return output.text,
                }
            }
        };
        self.tell(News::Notice(format!("the context file {path} wasn't passed on: {cause}"))).await;
        format!("It couldn't be read: {cause}")
    }

    async fn changes_of(&self, agent: &AgentOrder, site: Arc<Site>) -> Result<Option<Change>> {
        if !(agent.may_write || agent.on_program) {
            return Ok(None);
        }
        let in_worktree = site.worktree.is_some();
        let (here, edited) = (site.clone(), self.link.edited());
        let mut left_out = blocking(move || here.include(&edited)).await?;
        let change = self.record(site).await?;
        left_out.retain(|file| !change.files.contains(file));
        if !left_out.is_empty() {
            let files = left_out.join(", ");
            let notice = format!(
                "no result holds copied or run-time files, so its edits to these are lost: {files}"
            );
            self.tell(News::Notice(notice)).await;
        }
        if !agent.may_write && in_worktree && !change.files.is_empty() {
            let files = change.files.join(", ");
            self.tell(News::Notice(format!(
                "this agent is read-only, so its changes were set aside: {files}"
            )))
            .await;
            return Ok(None);
        }
        Ok(Some(change).filter(|change| !change.files.is_empty()))
    }

    async fn record(&self, site: Arc<Site>) -> Result<Change> {
        let order = self.order.clone();
        blocking(move || site.record(&order.message)).await
    }

    async fn resolve(
        &self,
        resolution: Option<&Resolution>,
        agent: Option<&AgentOrder>,
        site: Arc<Site>,
    ) -> Result<(Outcome, Option<Change>)> {
        let outcome = match agent {
            Some(agent) => self.converse(agent, Some(&site)).await.unwrap_or_else(Outcome::Failed),
            None => Outcome::Merged,
        };
        let change = self.record(site.clone()).await?;
        let (resolution, after) = (resolution.cloned(), change.after.clone());
        let outcome = blocking(move || {
            let files = match resolution {
                Some(Resolution::Edit) => site.conflicts.clone(),
                _ => site.unresolved(&after)?,
            };
            if files.is_empty() || matches!(outcome, Outcome::Failed(_)) {
                return Ok(outcome);
            }
            let by_hand = !matches!(resolution, Some(Resolution::Agent(_)));
            let edit_in = Arc::into_inner(site).filter(|_| by_hand).map(Site::park).transpose()?;
            Ok(Outcome::Conflict { files, edit_in })
        });
        Ok((outcome.await?, Some(change)))
    }

    async fn gate(
        &self,
        check: Option<&str>,
        survey: Survey,
        site: Arc<Site>,
    ) -> Result<(Outcome, Option<Change>)> {
        let outcome = match check {
            Some(command) => self.command(command, None, &site).await?,
            None => Outcome::Checked { output: String::new(), error: None },
        };
        // In place, what the check has written is part of what the validators see.
        let change = self.record_in_place(site.clone()).await?;
        let commit = change.as_ref().map_or(&site.seat.commit, |change| &change.after).clone();
        let crew = self.crew.clone();
        let take = move || Ok(survey.take(&site.repo, commit, &crew.secrets)?);
        self.tell(News::Surveyed(blocking(take).await?)).await;
        Ok((outcome, change))
    }

    async fn record_in_place(&self, site: Arc<Site>) -> Result<Option<Change>> {
        match site.worktree {
            Some(_) => Ok(None),
            None => self.record(site).await.map(Some),
        }
    }

    async fn stand_in(
        &self,
        command: &str,
        input: &str,
        site: Arc<Site>,
    ) -> Result<(Outcome, Option<Change>)> {
        let outcome = self.command(command, Some(input), &site).await?;
        let change = self.record_in_place(site).await?;
        Ok((outcome, change.filter(|change| !change.files.is_empty())))
    }

    async fn command(
        &self,
        command: &str,
        input: Option<&str>,
        site: &Arc<Site>,
    ) -> Result<Outcome> {
        if let Some(output) = self.set_up(site).await? {
            return Ok(Outcome::Checked {
                output,
                error: Some("the set-up command failed".to_owned()),
            });
        }
        let (sender, mut printed) = mpsc::unbounded_channel();
        let show = async {
            while let Some(text) = printed.recv().await {
                self.link.show(Activity::Text { text }).await;
            }
        };
        let (Ran { exit, output, .. }, ()) =
            tokio::join!(self.shell(command, input, site, Some(sender)), show);
        match exit {
            Exit::Cancelled => Err(Failure::Cancelled),
            exit => Ok(Outcome::Checked {
                output,
                error: (!exit.success()).then(|| format!("`{command}`: {exit}")),
            }),
        }
    }

    /// Gives back what the command printed, if it failed on a tree that agents have changed.
    async fn set_up(&self, site: &Arc<Site>) -> Result<Option<String>> {
        let Some(command) = &self.crew.project.catalog.config.workspace.setup else {
            return Ok(None);
        };
        let (here, setup) = (site.clone(), command.clone());
        if !blocking(move || {
            Ok(here.worktree.as_ref().is_some_and(|tree| tree.needs_setup(&setup)))
        })
        .await?
        {
            return Ok(None);
        }
        let call = format!("setup-{}", self.order.number);
        self.link
            .show(Activity::ToolStarted {
                call: call.clone(),
                tool: "Setup".into(),
                subject: command.clone(),
            })
            .await;
        let Ran { exit, output, .. } = self.shell(command, None, site, None).await;
        let failed = !exit.success();
        self.link
            .show(Activity::ToolEnded { call, output: output.clone(), failed, edit: None })
            .await;

        let report = format!("`{command}`: {exit}\n{}", cut_middle(output.trim_end(), 1_500));
        match (exit, &self.order.footing) {
            (Exit::Cancelled, _) => Err(Failure::Cancelled),
            (_, Footing::Worktree { untouched: true, .. }) if failed => {
                Err(Failure::Setup(format!(
                    "the set-up command fails on the untouched project; mend `workspace.setup` in the config. {report}"
                )))
            }
            _ if failed => Ok(Some(report)),
            _ => {
                let (site, command) = (site.clone(), command.clone());
                blocking(move || {
                    Ok(site.worktree.iter().try_for_each(|tree| tree.setup_done(&command))?)
                })
                .await?;
                Ok(None)
            }
        }
    }

    async fn shell(
        &self,
        command: &str,
        input: Option<&str>,
        site: &Site,
        printed: Option<mpsc::UnboundedSender<String>>,
    ) -> Ran {
        let (cwd, env) = (site.seat.folder.clone(), self.env(Some(site)));
        let timeout = self.crew.project.catalog.config.command_timeout.unwrap_or(COMMAND_TIMEOUT);
        let (command, input) = (command.to_owned(), input.map(str::to_owned));
        let shell = Shell { command, input, cwd, env, timeout, sandbox: self.sandbox(&site.root) };
        let ran = shell::run(shell, self.link.cancel(), printed).await;
        if let Some(denial) = &ran.denial {
            self.link.notice(sandbox::remark(denial)).await;
        }
        Ran { output: ran.explained(), ..ran }
    }

    async fn tell(&self, news: News) {
        let _ = self.notes.send(Note::Input(Input::Step(self.order.take.step, news))).await;
    }

    async fn until_stored(&self) {
        let (passed, barrier) = oneshot::channel();
        let _ = self.notes.send(Note::Barrier(passed)).await;
        let _ = barrier.await;
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err(bug()))
}

fn bug() -> Failure {
    Failure::Fault("harness-tui crashed in this step, which is a bug; please report it".to_owned())
}
