//! One attempt at a step, as a task of its own: from its workspace to its last news.

mod agent;
mod check;
mod command;
mod setup;
mod standalone;

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt as _;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

pub(super) use self::check::CheckRequest;
pub(super) use self::command::{COMMAND_TIMEOUT, CommandResult};
pub(super) use self::standalone::{CheckedTree, check_outside_run};
use super::PATIENCE;
use super::crew::Crew;
use super::driver::Note;
use super::order::{AgentOrder, Footing, Order, Work};
use super::relay::{Relay, SharedSite};
use super::site::{self, Arrival, Site};
use crate::backend::Link;
use crate::engine::{Brief, Change, Input, News, Outcome, Resolution};
use crate::environment::Variable;
use crate::sandbox::network::Asker;
use crate::sandbox::{Protection, Sandbox, Workplace};
use crate::turn::Failure;
use crate::workspace::Worktree;

type Result<T> = std::result::Result<T, Failure>;

pub(super) async fn run(
    order: Order,
    crew: Arc<Crew>,
    notes: mpsc::Sender<Note>,
    messages: watch::Receiver<Vec<String>>,
    cancel: CancellationToken,
) {
    let (reports, report_queue) = mpsc::channel(64);
    let site = SharedSite::default();
    let relay = Relay::new(&order, crew.clone(), site.clone(), notes.clone());
    let step = order.take.step;
    let on_program = matches!(&order.work, Work::Agent(agent) if agent.on_program);
    let attempt = Attempt {
        order: Arc::new(order),
        crew,
        site,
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

#[derive(Clone)]
struct Attempt {
    order: Arc<Order>,
    crew: Arc<Crew>,
    site: SharedSite,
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
            _ => self.with_progress(blocking(move || site::enter(&crew, &order))).await?,
        };
        let site = match arrival {
            Arrival::Site(site) => Some(Arc::new(*site)),
            Arrival::Nowhere => None,
            Arrival::Over(outcome, change) => return Ok((outcome, change)),
        };
        if let Some(site) = &site {
            self.site.get_or_init(|| Arc::downgrade(site));
            self.note_seat_in_place(site).await;
        }
        match (&self.order.work, site) {
            (Work::Agent(agent), None) => Ok((self.converse(agent, None).await?, None)),
            (Work::Agent(agent), Some(site)) => {
                let outcome =
                    self.converse(agent, Some(&site)).await.unwrap_or_else(Outcome::Failed);
                Ok((outcome, self.changes_of(agent, site).await?))
            }
            (Work::Check(request), Some(site)) => {
                let checked = self.check(request, site).await?;
                Ok((checked.outcome, checked.change))
            }
            (Work::Command { command }, Some(site)) => {
                self.link.announce(command).await;
                self.team_command(command, None, site).await
            }
            (Work::Gate { check, survey }, Some(site)) => {
                self.gate(check.as_ref(), survey.clone(), site).await
            }
            (Work::Stand { command, input }, Some(site)) => {
                self.team_command(command, Some(input), site).await
            }
            (Work::Merge { resolution, agent, .. }, Some(site)) => {
                self.resolve(resolution.as_ref(), agent.as_ref(), site).await
            }
            (_, None) => {
                Err(Failure::Setup("this run has no snapshot to work on; start a new one".into()))
            }
        }
    }

    /// Waits for a worktree, and says so if that takes long. If the step is cancelled, the worktree
    /// is finished in the background or by the next lease.
    async fn with_progress(
        &self,
        entering: impl Future<Output = Result<Arrival>>,
    ) -> Result<Arrival> {
        let mut entering = std::pin::pin!(entering);
        if let Ok(arrival) = tokio::time::timeout(PATIENCE, &mut entering).await {
            return arrival;
        }
        self.link.notice("preparing the files to work on").await;
        self.link.cancel().run_until_cancelled(entering).await.unwrap_or(Err(Failure::Cancelled))
    }

    fn shared(&self) -> Vec<PathBuf> {
        vec![self.crew.project.layout.agents(), self.crew.blackboard()]
    }

    /// A command changes the project itself when it runs in place. If the hub dies meanwhile, the
    /// next one needs to know what the folder held when the command began.
    async fn note_seat_in_place(&self, site: &Site) {
        let command = match &self.order.work {
            Work::Check(check) | Work::Gate { check: Some(check), .. } => &check.command,
            Work::Command { command } | Work::Stand { command, .. } => command,
            Work::Agent(_) | Work::Merge { .. } | Work::Gate { check: None, .. } => return,
        };
        if site.worktree.is_none() {
            let (system, prompt, seat) = (String::new(), command.clone(), Some(site.seat.clone()));
            let prompt = self.crew.secrets.redact(prompt);
            self.tell(News::Briefed(Brief {
                system,
                prompt,
                tools: Vec::new(),
                model: None,
                seat,
            }))
            .await;
            self.until_stored().await;
        }
    }

    /// Where commands work at `site`, with the shared folders open for writing.
    fn workplace(&self, site: &Site) -> Workplace {
        let worktree = site.worktree.as_ref().map(Worktree::folders);
        let mut workplace = self.crew.project.workplace(&site.repo, worktree, &self.crew.rules);
        workplace.writable.extend(self.shared());
        workplace
    }

    /// A sandbox whose commands can ask the operator for hosts.
    fn sandbox(&self, workplace: Workplace) -> Option<Sandbox> {
        self.crew.project.sandbox(workplace, self.crew.network.gateway(Some(self.asker())))
    }

    fn asker(&self) -> Asker {
        let link = self.link.clone();
        Arc::new(move |permission| {
            let link = link.clone();
            Box::pin(async move { link.ask(permission).await })
        })
    }

    fn has_own_loopback(&self) -> bool {
        self.crew.project.has_sandbox() && Protection::here().has_own_loopback()
    }

    /// Only a server that shares the machine's ports is told by `PORT` to take a free one. The check
    /// never is, because its tests may expect the project's usual port.
    fn env(&self, site: Option<&Site>) -> Vec<Variable> {
        let worktree = site.and_then(|site| site.worktree.as_ref());
        let is_check = matches!(self.order.work, Work::Check(_) | Work::Gate { .. });
        let port = worktree
            .and_then(Worktree::port_variable)
            .filter(|_| !self.has_own_loopback() && !is_check);
        let own = worktree.map(Worktree::env).unwrap_or_default();
        own.into_iter().chain(port).chain(self.crew.secrets.withheld()).collect()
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
            let by_hand = !matches!(resolution, Some(Resolution::Agent(_)));
            if matches!(outcome, Outcome::Failed(_) | Outcome::Suspended { .. }) {
                return Ok(outcome);
            }
            if files.is_empty() {
                // The operator has said that they are done, but an agent may have overlooked a file.
                let files = if by_hand { Vec::new() } else { site.undecided(&after)? };
                return Ok(if files.is_empty() { outcome } else { Outcome::NeedsSide { files } });
            }
            let edit_in = Arc::into_inner(site).filter(|_| by_hand).map(Site::park).transpose()?;
            Ok(Outcome::Conflict { files, edit_in })
        });
        Ok((outcome.await?, Some(change)))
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
