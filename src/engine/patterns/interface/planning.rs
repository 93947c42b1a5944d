//! What a pattern answers when the engine asks what happens next.

use crate::engine::patterns::consensus_loop::{Decision, ModeChange};
use crate::engine::{AskKind, Reroute, StepId, StepRole};

/// What a stage does next.
pub enum NextAction {
    /// Begin a round with these jobs.
    Assign(Vec<PlannedJob>),
    Done,
    /// The stage is over without having settled its question, for this reason. That counts as a
    /// failure if the stage can send work back.
    Unsettled(String),
    /// A job that the stage needs has failed, so it has no result to pass on.
    Fail,
    /// No job has failed, and still the stage has no result, for this reason.
    NoOutput(String),
    /// Record a consensus loop's change of mode, and then ask again.
    ChangeMode(ModeChange),
    /// Record a consensus loop's decision, and then ask again.
    Decide(Decision),
    /// Wait for the operator's answer.
    Ask(AskKind),
}

/// One job of a round, before the engine has made a step of it.
pub struct PlannedJob {
    pub action: JobAction,
    pub role: StepRole,
    pub parents: Parents,
    /// The last step of an earlier job, whose conversation this job continues.
    pub resumes: Option<StepId>,
    /// The backend and the model, where they differ from those of the stage.
    pub route: Reroute,
}

/// Who or what carries out a job.
pub enum JobAction {
    /// `prompt` is what the agent is told beyond the task and its role.
    Agent {
        agent: String,
        prompt: Option<String>,
    },
    Command(String),
    /// Capture what has changed, and then run the project's check.
    Gate,
    /// Run the project's check with the test files that the gate `tests_of` has captured.
    CrossCheck {
        tests_of: StepId,
    },
    /// A command that stands in for an agent.
    Script {
        name: String,
        run: String,
    },
    /// Join the work of the parents.
    Merge,
}

/// The jobs whose files a job starts from, and whose replies it is given.
pub enum Parents {
    /// Every job of the previous round, including those that the operator added.
    PreviousRound,
    Jobs(Vec<StepId>),
    /// The job with this index in the same round. It must come before the job that waits for it.
    SameRound(usize),
}

impl PlannedJob {
    /// A job that starts from the previous round, in a new conversation.
    pub fn new(action: JobAction, role: impl Into<StepRole>) -> Self {
        let parents = Parents::PreviousRound;
        Self { action, role: role.into(), parents, resumes: None, route: Reroute::default() }
    }

    /// The same for an agent that needs no prompt of its own.
    pub fn agent(agent: &str, role: impl Into<StepRole>) -> Self {
        Self::new(JobAction::Agent { agent: agent.to_owned(), prompt: None }, role)
    }
}

impl NextAction {
    /// A round in which each of these agents has a job in the same role.
    pub fn assign_all<'a>(
        agents: impl IntoIterator<Item = &'a String>,
        role: impl Into<StepRole>,
    ) -> Self {
        let role = role.into();
        Self::Assign(agents.into_iter().map(|agent| PlannedJob::agent(agent, role)).collect())
    }
}
