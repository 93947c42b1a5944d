//! Asks an agent one question, without adding a step to any run.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::request::{AgentRequest, CheckoutSpec, StepAction, StepRequest};
use super::{Attempt, Result};
use crate::backend::{TurnContext, TurnReport};
use crate::engine::{AttemptResult, Route, Run, StepId, Take};
use crate::permissions::ToolLimit;
use crate::project::run_context::RunContext;
use crate::prompt::PromptTemplate;
use crate::store::memory::AgentIdentity;
use crate::turn::{Access, Commit, Failure, Usage};

/// An agent without tools needs one model call. An agent program may try its own tools first.
const MAX_MODEL_CALLS: usize = 5;

/// A question for an agent that has no tools and no earlier conversation.
pub(crate) struct Question {
    pub route: Route,
    pub system: String,
    pub prompt: String,
    /// The files that an agent program is started in. It can't change them.
    pub files: Commit,
}

/// Returns the agent's reply, and what was spent whether or not there is one. `run` is the run that
/// the question is about, if it is about one.
pub(crate) async fn ask_outside_run(
    context: Arc<RunContext>,
    run: Option<&Run>,
    question: Question,
    cancel: CancellationToken,
) -> (Result<String>, Usage) {
    let (reports, mut report_queue) = mpsc::channel(64);
    let (_, no_messages) = watch::channel(Vec::new());
    // There is no hub, so these messages are dropped.
    let (hub_sender, _) = mpsc::channel(1);
    let attempt = Attempt {
        request: Arc::new(question.into_request(&context, run)),
        context,
        workspace: Arc::default(),
        hub_sender,
        turn_context: TurnContext::new(reports, no_messages, cancel),
    };
    let mut usage = Usage::default();
    // Dropping any other report allows a model call, and denies a permission.
    let mut count = |report| {
        if let TurnReport::Spent(spent) = report {
            usage += spent;
        }
    };
    let mut answering = std::pin::pin!(attempt.execute());
    let outcome = loop {
        tokio::select! {
            biased;
            Some(report) = report_queue.recv() => count(report),
            outcome = &mut answering => break outcome,
        }
    };
    std::iter::from_fn(|| report_queue.try_recv().ok()).for_each(count);
    let reply = outcome.and_then(|(result, _)| match result {
        AttemptResult::Replied { reply, .. } => Ok(reply.text),
        AttemptResult::Failed(failure) | AttemptResult::Suspended { failure, .. } => Err(failure),
        AttemptResult::Checked { .. }
        | AttemptResult::Merged
        | AttemptResult::Conflict { .. }
        | AttemptResult::NeedsSide { .. } => Err(Failure::Fault("there was no reply".to_owned())),
    });
    (reply, usage)
}

impl Question {
    fn into_request(self, context: &RunContext, run: Option<&Run>) -> StepRequest {
        let Self { route, system, prompt, files } = self;
        let backend = context.project.catalog.config.backends.get(&route.backend);
        let on_program = backend.is_some_and(|backend| backend.kind.is_program());
        let (access, checkout) = if on_program {
            let base = files.clone();
            let parents = vec![files];
            (
                Access::Read,
                CheckoutSpec::Worktree { parents, own: None, slot: None, base, untouched: false },
            )
        } else {
            (Access::None, CheckoutSpec::None)
        };
        let agent = AgentRequest {
            effort: None,
            identity: AgentIdentity {
                run: context.run.clone(),
                started: run.map_or_else(Timestamp::now, |run| run.started),
                team: run.map(|run| run.team.name.clone()).unwrap_or_default(),
                stage: 0,
                agent: route.agent.clone(),
            },
            tools: ToolLimit { allowed: Some(Vec::new()), denied: Vec::new(), read_only: true },
            may_write: false,
            on_program,
            skills: Vec::new(),
            system,
            shared_prefix: None,
            history: Vec::new(),
            template: PromptTemplate::plain(prompt),
            images: Vec::new(),
            last_seen: None,
            new_messages: Vec::new(),
            ordinal: run.map_or(0, |run| run.turns(&route.agent)),
            call_limit: MAX_MODEL_CALLS,
            check: None,
            diffstat: None,
            candidates: Vec::new(),
            diff_request: None,
            route,
        };
        StepRequest {
            // No step has this take, so its worktree is leased under a name of its own.
            take: Take { step: StepId::from_index(0), take: usize::MAX },
            access,
            checkout,
            action: StepAction::Agent(agent),
            commit_message: "Changes that are set aside".to_owned(),
            attempt_number: 1,
            is_retry: false,
            is_review: false,
            protected_files: Vec::new(),
            own_files: None,
        }
    }
}
