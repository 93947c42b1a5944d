//! A stage run: the rounds of one stage, from when it begins until the run moves on or goes back.

use serde::{Deserialize, Serialize};

use crate::engine::{Round, RoundPhase, Run, Stage, StepId, StepResult, StoredText};

/// Why a stage begins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StageEntryReason {
    /// The run has reached the stage in the normal order.
    Onward,
    /// The stage with the index `by` has sent the work back.
    SentBack { by: usize },
    /// The operator refused the stage's result, with this feedback.
    Refused(StoredText),
    /// A follow-up has changed the work that the stage had judged.
    Revised,
}

/// The operator's answer to a request to approve a stage's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Approval {
    Granted,
    Refused(StoredText),
}

/// A view of one execution of a stage. A stage runs again each time that work is sent back to it.
#[derive(Clone, Copy)]
pub struct StageRun<'a> {
    pub run: &'a Run,
    /// The index of the stage in the team.
    pub index: usize,
    pub stage: &'a Stage,
    /// The index of the first of `rounds` among the rounds of the whole run.
    pub(in crate::engine) start: usize,
    pub rounds: &'a [Round],
}

impl Run {
    /// The stage run that this round belongs to, cut off after the round.
    fn stage_run_ending_at(&self, round: usize) -> Option<StageRun<'_>> {
        let RoundPhase::Stage(index) = self.rounds.get(round)?.phase else { return None };
        let start = self.rounds[..=round].iter().rposition(|round| round.entry.is_some())?;
        Some(StageRun {
            run: self,
            index,
            stage: self.team.stages.get(index)?,
            start,
            rounds: &self.rounds[start..=round],
        })
    }

    /// The stage run that a job belongs to, cut off after the job's round.
    pub fn stage_run_of(&self, job: StepId) -> Option<StageRun<'_>> {
        // Jobs are numbered as they are planned, so the rounds and the jobs of each are in order.
        let began_before = |round: &Round| round.jobs.first().is_some_and(|first| *first <= job);
        let round = self.rounds.partition_point(began_before).checked_sub(1)?;
        self.rounds[round].jobs.binary_search(&job).ok()?;
        self.stage_run_ending_at(round)
    }

    pub fn latest_stage_run(&self) -> Option<StageRun<'_>> {
        self.last_stage_run_before(self.rounds.len())
    }

    /// The last stage run before this round. It skips rounds that check or repair the work, which
    /// belong to no stage run.
    fn last_stage_run_before(&self, round: usize) -> Option<StageRun<'_>> {
        let is_of_stage = |round: &Round| matches!(round.phase, RoundPhase::Stage(_));
        self.stage_run_ending_at(self.rounds[..round].iter().rposition(is_of_stage)?)
    }

    /// The latest run of each stage that has begun, in the team's order.
    pub fn current_stage_runs(&self) -> Vec<StageRun<'_>> {
        let mut stage_runs: Vec<_> =
            self.latest_stage_run().into_iter().flat_map(StageRun::and_earlier).collect();
        stage_runs.sort_by_key(|stage_run| stage_run.index);
        stage_runs.dedup_by_key(|stage_run| stage_run.index);
        stage_runs
    }

    /// How many times this stage has sent work back, since a follow-up last changed the work.
    pub fn send_backs(&self, by: usize) -> usize {
        self.rounds_since_revision()
            .iter()
            .filter(|round| round.entry == Some(StageEntryReason::SentBack { by }))
            .count()
    }
}

impl<'a> StageRun<'a> {
    pub fn entry(self) -> Option<&'a StageEntryReason> {
        self.rounds.first()?.entry.as_ref()
    }

    pub fn previous(self) -> Option<Self> {
        self.run.last_stage_run_before(self.start)
    }

    /// This stage run and those before it, the latest first.
    pub fn and_earlier(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |stage_run| stage_run.previous())
    }

    pub fn is_review(self) -> bool {
        self.stage.is_review()
    }

    pub fn jobs(self) -> impl DoubleEndedIterator<Item = StepId> {
        self.rounds.iter().flat_map(|round| round.jobs.iter().copied())
    }

    /// Whether all the jobs that it has so far have ended.
    pub fn has_ended(self) -> bool {
        self.jobs().all(|job| self.run.job_result(job).is_some())
    }

    /// The jobs that ended without a result.
    pub fn jobs_without_result(self) -> impl Iterator<Item = StepId> {
        self.jobs().filter(move |job| {
            self.run.job_result(*job).is_some_and(|end| *end != StepResult::Completed)
        })
    }

    /// The delegates that ended without a result, and whose agent gave none when asked again.
    pub fn missing_delegates(self) -> Vec<StepId> {
        let run = self.run;
        let jobs = self.jobs().filter(|job| run.is_part_of_result(&run[*job]));
        let steps = jobs.flat_map(|job| run.job(job));
        let asked: Vec<_> = steps.flat_map(|step| step.history.delegates.iter().copied()).collect();
        let made_up_for = |job: StepId| {
            let is_again = |again: &StepId| {
                run[*again].requester() > run[job].requester()
                    && run[*again].name() == run[job].name()
            };
            asked.iter().any(|again| is_again(again) && run.last_of(*again).is_completed())
        };
        let gave_none =
            |job: &StepId| run.job_result(*job).is_some_and(|end| *end != StepResult::Completed);
        asked.iter().copied().filter(gave_none).filter(|job| !made_up_for(*job)).collect()
    }

    /// The jobs whose replies are the stage's result.
    pub fn outputs(self) -> Vec<StepId> {
        self.stage.pattern.outputs(self)
    }

    pub fn last_round_jobs(self) -> Vec<StepId> {
        self.rounds.last().map(|round| round.jobs.clone()).unwrap_or_default()
    }

    /// The stage runs whose results this one starts from, in order. A command stage forwards its
    /// own inputs. A stage that begins again also gets its first input and its own last result.
    pub fn inputs(self) -> Vec<Self> {
        let mut runs_of_stage =
            self.and_earlier().filter(|stage_run| stage_run.index == self.index);
        let first = runs_of_stage
            .find(|stage_run| stage_run.entry() == Some(&StageEntryReason::Onward))
            .unwrap_or(self);
        let mut inputs = Vec::new();
        for stage_run in first.and_earlier().skip(1) {
            inputs.push(stage_run);
            if stage_run.stage.pattern.command().is_none() {
                break;
            }
        }
        if first.start != self.start {
            inputs
                .extend(self.and_earlier().skip(1).find(|stage_run| stage_run.index == self.index));
            inputs.extend(self.previous());
        }
        inputs.sort_by_key(|stage_run| stage_run.start);
        inputs.dedup_by_key(|stage_run| stage_run.start);
        inputs
    }

    /// Whether the job has completed or was skipped, so that what waits for it may go on.
    fn has_succeeded(self, job: StepId) -> bool {
        self.run.job_result(job).is_some_and(StepResult::unblocks_dependents)
    }

    /// Whether at least one job of the round has completed or was skipped.
    pub fn any_job_succeeded(self, round: &Round) -> bool {
        round.jobs.iter().any(|job| self.has_succeeded(*job))
    }

    /// Whether every job of the last round has completed or was skipped. True if there is no round.
    pub fn last_round_succeeded(self) -> bool {
        self.rounds.last().is_none_or(|round| round.jobs.iter().all(|job| self.has_succeeded(*job)))
    }
}
