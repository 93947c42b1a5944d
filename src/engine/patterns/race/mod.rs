//! Several contestants do the same task, each alone and from the same commit. The check and a judge
//! choose one result, and only that one goes on.
//!
//! | Part | Its job |
//! |---|---|
//! | `syntax` | Reads the stage from a team file |
//! | `standings` | Works out from the run how each contestant stands |
//! | `decision` | Decides from the standings who wins, or what must happen first |
//! | `plan` | Turns that decision into the jobs of the next round |
//! | `prompt`, `report` | The words for the agents and for the operator |

mod decision;
mod plan;
mod prompt;
mod report;
mod standings;
mod syntax;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use self::decision::WinReason;
pub use self::standings::{Contestant, Standing, Standings};
pub(super) use self::syntax::SYNTAX;
use super::{
    JobPolicy, NextAction, Participant, Pattern, PatternConfig, PromptSources, ReplyUse,
    StagePrompt, TextSource,
};
use crate::engine::{MAX_ATTEMPTS, Reroute, Run, Stage, StageRun, Step, StepId};
use crate::protocol::OutputSchema;
use crate::turn::Commit;

/// The most contestants of one race. The check runs once for each ordered pair of them.
pub const MAX_CONTESTANTS: usize = 8;
/// The judge of a race that names none.
pub const DEFAULT_JUDGE: &str = "race-judge";

/// The settings of a `race` stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Race {
    pub contestants: Vec<ContestantConfig>,
    pub judge: String,
}

/// One contestant as a team file lists it. Its backend and model apply to its delegates too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ContestantConfig {
    pub agent: String,
    pub backend: Option<String>,
    pub model: Option<String>,
}

/// The role of a step in a race. A contestant's check has the general role `Gate`, and its fix for
/// a failing check has the role `Repair`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Compete,
    /// Runs the check on one contestant's code with another contestant's tests.
    CrossCheck,
    /// The judge.
    Compare,
    /// A contestant improves its work, after the judge has rejected every result.
    AnswerJudge,
    /// Makes the winner's work the run's. Whatever follows the race starts from this step.
    KeepWinner,
}

impl Role {
    pub fn title(self) -> &'static str {
        match self {
            Self::Compete => "compete",
            Self::CrossCheck => "try another's tests",
            Self::Compare => "compare the results",
            Self::AnswerJudge => "fix what the judge found",
            Self::KeepWinner => "keep the winner",
        }
    }
}

impl Race {
    /// The stage's settings, if it is a race.
    pub fn of(stage: &Stage) -> Option<&Self> {
        if let PatternConfig::Race(race) = &stage.pattern { Some(race) } else { None }
    }
}

impl ContestantConfig {
    fn route(&self) -> Reroute {
        Reroute { agent: None, backend: self.backend.clone(), model: self.model.clone() }
    }

    /// The agent's name, with the backend and the model if they are set.
    pub fn describe(&self) -> String {
        let backend = self.backend.as_ref().map(|backend| format!(" on {backend}"));
        let model = self.model.as_ref().map(|model| format!(" with {model}"));
        format!("{}{}{}", self.agent, backend.unwrap_or_default(), model.unwrap_or_default())
    }
}

impl Pattern for Race {
    fn name(&self) -> &'static str {
        "race"
    }

    fn participants(&self) -> Vec<Participant<'_>> {
        let contestants = self.contestants.iter().map(|contestant| &contestant.agent);
        [Participant::all(contestants, "competes"), Participant::all([&self.judge], "judges")]
            .concat()
    }

    fn outline(&self, _: &Stage) -> String {
        let contestants: Vec<_> = self.contestants.iter().map(ContestantConfig::describe).collect();
        format!("[{}] → check → {} picks one", contestants.join(" | "), self.judge)
    }

    fn next(&self, stage_run: StageRun) -> NextAction {
        self.plan_round(stage_run)
    }

    fn inapplicable_keys(&self, _: bool) -> &'static [&'static str] {
        &["owes", "on_fail", "max_rounds", "max_send_backs"]
    }

    fn backends(&self) -> Vec<&String> {
        self.contestants.iter().filter_map(|contestant| contestant.backend.as_ref()).collect()
    }

    fn needs_worktrees(&self) -> bool {
        true
    }

    fn job_policy<'a>(&'a self, run: &'a Run, step: &'a Step) -> JobPolicy<'a> {
        // A race goes on without an agent that keeps failing, so none of them asks for help.
        let max_attempts = Some(MAX_ATTEMPTS);
        if Role::of(step) == Some(Role::Compare) {
            // The last option is to reject them all.
            let options =
                Standings::seen_by(run, step.job).map_or(0, |it| it.candidates().len()) + 1;
            JobPolicy {
                max_attempts,
                prefers_own_model: true,
                is_isolated: true,
                stage_prompt: StagePrompt::Withheld,
                reply: ReplyUse::Private,
                ..JobPolicy::judge(OutputSchema::Vote { options })
            }
        } else if step.contestant.is_some() {
            JobPolicy { max_attempts, is_isolated: true, ..JobPolicy::worker(run, step) }
        } else {
            JobPolicy::worker(run, step)
        }
    }

    fn instructions(&self, stage_run: StageRun, job: &Step, _: &Path) -> String {
        prompt::instructions(stage_run.run, job)
    }

    fn describe_earlier_rounds(
        &self,
        stage_run: StageRun,
        job: &Step,
        sources: &dyn PromptSources,
    ) -> Option<String> {
        match Role::of(job) {
            Some(Role::Compare) => {
                Some(prompt::candidates(&Standings::seen_by(stage_run.run, job.id)?, sources))
            }
            // A contestant must not be given the replies of the others.
            _ => (stage_run.rounds.len() > 1).then(String::new),
        }
    }

    fn candidates(&self, stage_run: StageRun, job: &Step) -> Vec<Commit> {
        let is_judge = Role::of(job) == Some(Role::Compare);
        let Some(standings) = Standings::seen_by(stage_run.run, job.id).filter(|_| is_judge) else {
            return Vec::new();
        };
        let diffs = standings.candidates().into_iter().filter_map(Contestant::diff);
        diffs.map(|diff| diff.commit.clone()).collect()
    }

    /// The winner's latest reply.
    fn outputs(&self, stage_run: StageRun) -> Vec<StepId> {
        match Standings::of(stage_run) {
            Some(standings) => standings.winner().and_then(Contestant::reply).into_iter().collect(),
            None => stage_run.last_round_jobs(),
        }
    }

    fn report(&self, stage_run: StageRun, _: &dyn TextSource) -> String {
        let standings = stage_run.run.race_of_stage(stage_run.index);
        standings.map(|standings| report::write(&standings)).unwrap_or_default()
    }

    fn report_heading(&self) -> Option<&'static str> {
        Some("Race")
    }

    fn replies_heading(&self) -> Option<&'static str> {
        Some("The winner says:")
    }

    fn gives_verdict(&self) -> bool {
        true
    }

    fn objection(&self, stage_run: StageRun) -> Option<String> {
        Standings::of(stage_run)?.objection()
    }
}
