//! Redacts an attempt's reports, and forwards them to the hub.

use std::sync::{Arc, OnceLock, Weak};

use tokio::sync::mpsc;

use super::WorkerMessage;
use super::blackboard::BlackboardTracker;
use super::checkout::StepWorkspace;
use super::request::StepRequest;
use crate::backend::TurnReport;
use crate::engine::{Input, StepUpdate, Take};
use crate::project::run_context::RunContext;
use crate::turn::Activity;

/// The tools whose subject is a file that they write.
const FILE_TOOLS: [&str; 3] = ["Write", "Edit", "NotebookEdit"];

/// The attempt's workspace, once it has one. The reference is weak, so that only the attempt
/// decides when the worktree's lease ends.
pub(crate) type SharedWorkspace = Arc<OnceLock<Weak<StepWorkspace>>>;

/// Turns the [`TurnReport`]s of one attempt into redacted [`WorkerMessage`]s.
pub(crate) struct ReportForwarder {
    take: Take,
    context: Arc<RunContext>,
    hub_sender: mpsc::Sender<WorkerMessage>,
    board: BlackboardTracker,
    workspace: SharedWorkspace,
    /// The end of the streamed text, which is held back while it may be the start of a secret.
    held: String,
    thinking: bool,
}

impl ReportForwarder {
    pub fn new(
        request: &StepRequest,
        context: Arc<RunContext>,
        workspace: SharedWorkspace,
        hub_sender: mpsc::Sender<WorkerMessage>,
    ) -> Self {
        Self {
            take: request.take,
            board: BlackboardTracker::new(context.clone(), request),
            context,
            workspace,
            hub_sender,
            held: String::new(),
            thinking: false,
        }
    }

    /// Forwards reports while `work` runs, and returns its result once all of its reports have been
    /// forwarded.
    pub async fn forward_during<T>(
        mut self,
        mut reports: mpsc::Receiver<TurnReport>,
        on_program: bool,
        work: impl Future<Output = T>,
    ) -> T {
        if on_program {
            let update = self.board.begin().await;
            self.send_updates(update).await;
        }
        let forwarding = async {
            let mut batch = Vec::new();
            while reports.recv_many(&mut batch, usize::MAX).await > 0 {
                // Programs and commands report every chunk separately, so join adjacent chunks.
                batch.dedup_by(|next, earlier| match (earlier, next) {
                    (TurnReport::Activity(earlier), TurnReport::Activity(next)) => {
                        earlier.join(next, Activity::QUEUED_BYTES)
                    }
                    _ => false,
                });
                for report in batch.drain(..) {
                    self.forward(report).await;
                }
            }
            self.flush_held_text().await;
            let update = self.board.end().await;
            self.send_updates(update).await;
        };
        tokio::join!(work, forwarding).0
    }

    async fn forward(&mut self, report: TurnReport) {
        let step = self.take.step;
        let message = match report {
            TurnReport::Activity(Activity::Text { text }) => {
                return self.stream(&text, false).await;
            }
            TurnReport::Activity(Activity::Thought { text }) => {
                return self.stream(&text, true).await;
            }
            TurnReport::Activity(activity) => {
                self.track_edit(&activity).await;
                let update = self.board.observe(&activity).await;
                self.send_updates(update).await;
                WorkerMessage::Activity(self.take, self.context.secrets.redact_in(activity))
            }
            TurnReport::Denied(denial) => {
                let text = self.context.secrets.redact(denial.to_string());
                WorkerMessage::Activity(self.take, Activity::Notice { text })
            }
            // This can arrive between two chunks of text, so the held text must not be flushed.
            TurnReport::Spent(usage) => {
                return self.send_updates(Some(StepUpdate::Spent(usage))).await;
            }
            TurnReport::Warning(text) => {
                return self.send_updates(Some(StepUpdate::Notice(text))).await;
            }
            TurnReport::Unpriced(model) => {
                return self.send_updates(Some(StepUpdate::Unpriced(model))).await;
            }
            TurnReport::BudgetCheck(unreported, forbid) => {
                WorkerMessage::BudgetCheck(step, unreported, forbid)
            }
            TurnReport::Barrier(_) => return,
            TurnReport::Command(command, stored) => {
                let update = self.board.restart().await;
                self.send_updates(update).await;
                self.send_updates(Some(StepUpdate::CommandRun(command))).await;
                WorkerMessage::Barrier(stored)
            }
            TurnReport::Permission(permission, answer) => {
                WorkerMessage::Permission(step, self.context.secrets.redact_in(permission), answer)
            }
        };
        self.flush_held_text().await;
        let _ = self.hub_sender.send(message).await;
    }

    /// Makes sure that a file tool's edit is recorded even if git ignores the file.
    async fn track_edit(&self, activity: &Activity) {
        let (path, message): (_, fn(&StepWorkspace, &str) -> _) = match activity {
            Activity::ToolStarted { tool, subject, .. } if FILE_TOOLS.contains(&tool.as_str()) => {
                (subject.clone(), StepWorkspace::preserve)
            }
            Activity::ToolEnded { edit: Some(edit), .. } => {
                (edit.path.clone(), StepWorkspace::include)
            }
            _ => return,
        };
        let Some(workspace) = self.workspace.get().and_then(Weak::upgrade) else { return };
        let noted = tokio::task::spawn_blocking(move || {
            message(&workspace, &path).map_err(|cause| {
                format!("if git ignores {path}, its edit is not recorded: {cause}")
            })
        });
        self.send_updates(noted.await.ok().and_then(Result::err).map(StepUpdate::Notice)).await;
    }

    async fn send_updates(&self, updates: impl IntoIterator<Item = StepUpdate>) {
        for update in updates {
            let _ = self
                .hub_sender
                .send(WorkerMessage::Input(Input::Step(self.take.step, update)))
                .await;
        }
    }

    async fn stream(&mut self, chunk: &str, thinking: bool) {
        if thinking != self.thinking {
            self.flush_held_text().await;
            self.thinking = thinking;
        }
        let text = self.context.secrets.redact_chunk(&mut self.held, chunk);
        self.send_text(text).await;
    }

    async fn flush_held_text(&mut self) {
        let text = self.context.secrets.redact(std::mem::take(&mut self.held));
        self.send_text(text).await;
    }

    async fn send_text(&self, text: String) {
        if !text.is_empty() {
            let activity =
                if self.thinking { Activity::Thought { text } } else { Activity::Text { text } };
            let _ = self.hub_sender.send(WorkerMessage::Activity(self.take, activity)).await;
        }
    }
}
