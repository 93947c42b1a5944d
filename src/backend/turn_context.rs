//! The channel between a running turn and the hub.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use crate::sandbox::Denial;
use crate::turn::Content;
use crate::turn::{Activity, Failure, PermissionDecision, PermissionRequest, Usage};

/// Tells a model that it isn't given the pictures which a text refers to.
pub(super) const IMAGES_DROPPED: &str = "[The images can't be shown to you.]";

/// What a running turn tells the hub or asks of it.
pub enum TurnReport {
    Activity(Activity),
    /// The sandbox has denied something to one of the hub's own commands.
    Denied(Denial),
    /// A remark that stays with the step, and that a headless run prints too.
    Warning(String),
    /// What one more model call cost.
    Spent(Usage),
    /// This model is about to be called, and nothing says what it costs.
    Unpriced(String),
    /// A tool call needs the operator's permission. The sender takes the decision.
    Permission(PermissionRequest, oneshot::Sender<PermissionDecision>),
    /// A command is about to run, as soon as the sender is used or dropped.
    Command(String, oneshot::Sender<()>),
    /// Another model call is next. The usage is an estimate of what hasn't been reported yet. The
    /// sender is used to forbid the call, and dropped to allow it.
    BudgetCheck(Usage, oneshot::Sender<()>),
    /// The hub drops the sender once it has handled all earlier reports.
    Barrier(oneshot::Sender<()>),
}

/// A turn's connection to the hub. It carries reports to the hub, and the operator's messages and
/// cancellation to the turn.
#[derive(Clone)]
pub struct TurnContext {
    reports: mpsc::Sender<TurnReport>,
    messages: watch::Receiver<Vec<String>>,
    messages_taken: Arc<AtomicUsize>,
    fault: Arc<OnceLock<Failure>>,
    kept_conversation: Arc<OnceLock<String>>,
    cancel: CancellationToken,
}

impl TurnContext {
    /// `messages` holds everything that the operator has said to this turn so far.
    pub fn new(
        reports: mpsc::Sender<TurnReport>,
        messages: watch::Receiver<Vec<String>>,
        cancel: CancellationToken,
    ) -> Self {
        Self {
            reports,
            messages,
            messages_taken: Arc::default(),
            fault: Arc::default(),
            kept_conversation: Arc::default(),
            cancel,
        }
    }

    /// Shows an activity to the operator. For the start of a tool call, this returns once the hub
    /// is ready for the tool to run. For the end of an edit, it returns once the hub has noted the
    /// file.
    pub async fn show(&self, activity: Activity) {
        let must_wait = matches!(
            activity,
            Activity::ToolStarted { .. } | Activity::ToolEnded { edit: Some(_), .. }
        );
        self.report(TurnReport::Activity(activity)).await;
        if must_wait {
            let (reached, wait) = oneshot::channel();
            self.report(TurnReport::Barrier(reached)).await;
            let _ = wait.await;
        }
    }

    pub async fn notice(&self, text: impl Into<String>) {
        self.show(Activity::Notice { text: text.into() }).await;
    }

    /// The text of a prompt for `recipient`, which can't take pictures. If the prompt has any, both
    /// the operator and the agent are told that they were left out.
    pub async fn without_images(
        &self,
        Content { text, images }: Content,
        recipient: &str,
    ) -> String {
        if images.is_empty() {
            return text;
        }
        self.report_dropped_images(recipient).await;
        format!("{text}\n\n{IMAGES_DROPPED}")
    }

    pub async fn report_dropped_images(&self, recipient: &str) {
        self.report(TurnReport::Warning(format!(
            "`{recipient}` can't take pictures, so it gets only the text"
        )))
        .await;
    }

    pub async fn report_denial(&self, denial: Denial) {
        self.report(TurnReport::Denied(denial)).await;
    }

    pub async fn report_usage(&self, usage: Usage) {
        self.report(TurnReport::Spent(usage)).await;
    }

    pub async fn report_unpriced(&self, model: &str) {
        self.report(TurnReport::Unpriced(model.to_owned())).await;
    }

    /// Keeps the conversation of a turn that is about to fail, so that its paid work can go on later.
    pub fn keep_conversation(&self, conversation: &str) {
        self.kept_conversation.get_or_init(|| conversation.to_owned());
    }

    /// The conversation that [`TurnContext::keep_conversation`] was given, if any.
    pub fn kept_conversation(&self) -> Option<String> {
        self.kept_conversation.get().cloned()
    }

    /// Whether a budget leaves no room for another model call, counting `unreported` as well.
    pub async fn is_out_of_budget(&self, unreported: Usage) -> bool {
        let (forbid, forbidden) = oneshot::channel();
        self.report(TurnReport::BudgetCheck(unreported, forbid)).await;
        forbidden.await.is_ok()
    }

    /// Cancels the turn because of a fault that we have found and the agent's program hasn't
    /// reported.
    pub fn halt(&self, fault: Failure) {
        self.fault.get_or_init(|| fault);
        self.cancel.cancel();
    }

    /// The failure that [`TurnContext::halt`] was first given, if any.
    pub fn fault(&self) -> Option<Failure> {
        self.fault.get().cloned()
    }

    /// Asks the operator for permission, and waits. If the turn ends without an answer, that is a
    /// denial.
    pub async fn ask(&self, permission: PermissionRequest) -> PermissionDecision {
        let (answer, answered) = oneshot::channel();
        self.report(TurnReport::Permission(permission, answer)).await;
        match self.cancel.run_until_cancelled(answered).await {
            Some(Ok(verdict)) => verdict,
            _ => PermissionDecision::Deny { reason: "the step was stopped".to_owned() },
        }
    }

    /// Reports a command whose effects a rewind or a rerun can't undo, and returns once the journal
    /// has recorded it.
    pub async fn record_command(&self, command: &str) {
        let (stored, wait) = oneshot::channel();
        self.report(TurnReport::Command(command.to_owned(), stored)).await;
        let _ = wait.await;
    }

    /// The operator's messages that this turn hasn't taken yet.
    ///
    /// A backend needn't call this: the hub sends what was never taken as a turn of its own.
    pub fn take_messages(&self) -> Vec<String> {
        let messages = self.messages.borrow();
        let taken = self.messages_taken.swap(messages.len(), Ordering::Relaxed);
        messages.iter().skip(taken).cloned().collect()
    }

    /// How many of the operator's messages this turn has taken.
    pub fn messages_taken(&self) -> usize {
        self.messages_taken.load(Ordering::Relaxed)
    }

    pub fn cancel(&self) -> &CancellationToken {
        &self.cancel
    }

    async fn report(&self, report: TurnReport) {
        // If the hub is gone, nothing would record further spending, so the turn ends.
        if self.reports.send(report).await.is_err() {
            self.cancel.cancel();
        }
    }
}
