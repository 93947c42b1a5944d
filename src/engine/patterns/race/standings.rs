//! How each contestant of a race stands, worked out from the run's steps.

use std::cmp::Reverse;

use sha2::{Digest, Sha256};

use super::Role;
use crate::engine::patterns::consensus_loop::GateDiff;
use crate::engine::verdict::caveats::tests_passed;
use crate::engine::{
    CheckReport, Round, Run, StageRun, Step, StepId, StepKind, StepResult, StepStatus, is_test,
};
use crate::turn::{Commit, Usage};

/// The state of one race.
#[derive(Clone)]
pub struct Standings<'a> {
    pub run: &'a Run,
    pub contestants: Vec<Contestant<'a>>,
    /// The jobs of the race's rounds, oldest first, including those that the operator added.
    pub(super) jobs: Vec<&'a Step>,
    /// The first step of the contestant that the operator picked while the race was open.
    pub(super) picked: Option<StepId>,
}

/// One contestant, and what it has done so far.
#[derive(Clone)]
pub struct Contestant<'a> {
    run: &'a Run,
    /// What the operator calls the contestant: `A` for the first one, and so on.
    pub letter: char,
    /// The contestant's first step, which identifies it.
    pub first: &'a Step,
    /// Its agents' jobs and its checks, oldest first. Checks with others' tests are left out.
    pub(super) jobs: Vec<&'a Step>,
}

/// How far a contestant has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Working,
    /// Its work has ended, and the check of that work has yet to.
    Checking,
    /// Its work ended without a result, with this status.
    NoResult(StepStatus),
    Unchanged,
    /// The operator skipped or cancelled the check of its work.
    Unchecked,
    Failing,
    /// It changed files, and the check passes on them or the project has no check.
    Passing,
}

impl Standing {
    /// The standing as one word, for scripts.
    pub fn name(self) -> &'static str {
        match self {
            Self::Working => "working",
            Self::Checking => "checking",
            Self::NoResult(_) => "no_result",
            Self::Unchanged => "unchanged",
            Self::Unchecked => "unchecked",
            Self::Failing => "failing",
            Self::Passing => "passing",
        }
    }
}

impl<'a> Standings<'a> {
    /// The standings at the end of `stage_run`. Returns `None` if that is not a race, or is the
    /// stage running again with only the winner.
    pub fn of(stage_run: StageRun<'a>) -> Option<Self> {
        Self::of_rounds(stage_run.run, stage_run.rounds, None)
    }

    /// The standings as they were when this job of a race was planned.
    pub(super) fn seen_by(run: &'a Run, job: StepId) -> Option<Self> {
        Self::of_rounds(run, run.stage_run_of(job)?.rounds, Some(job))
    }

    fn of_rounds(run: &'a Run, rounds: &[Round], before: Option<StepId>) -> Option<Self> {
        let ids =
            rounds.iter().flat_map(Round::all).filter(|job| before.is_none_or(|end| *job < end));
        let jobs: Vec<_> = ids.map(|job| &run[job]).collect();
        let firsts = jobs.iter().filter(|job| Role::of(job) == Some(Role::Compete));
        let contestant = |(letter, first): (char, &&'a Step)| {
            let is_own = |job: &&Step| {
                job.contestant == Some(first.id) && Role::of(job) != Some(Role::CrossCheck)
            };
            Contestant { run, letter, first, jobs: jobs.iter().copied().filter(is_own).collect() }
        };
        let contestants: Vec<_> = ('A'..).zip(firsts).map(contestant).collect();
        let picked = rounds.iter().rev().find_map(|round| round.picked);
        (!contestants.is_empty()).then_some(Self { run, contestants, jobs, picked })
    }

    pub fn contestant(&self, first_step: StepId) -> Option<&Contestant<'a>> {
        self.contestants.iter().find(|contestant| contestant.first.id == first_step)
    }

    /// The step that makes the winner's work the run's, once the race is decided.
    pub fn keep_step(&self) -> Option<&'a Step> {
        self.latest(Role::KeepWinner)
    }

    pub fn winner(&self) -> Option<&Contestant<'a>> {
        let mut parents = self.keep_step()?.spec.after.iter();
        self.contestant(parents.find_map(|job| self.run[*job].contestant)?)
    }

    /// How far the contestants have got, such as "2 of 3 done, 1 passes".
    pub fn progress(&self) -> String {
        let open = [Standing::Working, Standing::Checking].map(|it| self.with_standing(it).count());
        let all = self.contestants.len();
        let done = format!("{} of {all} done", all - open.iter().sum::<usize>());
        match self.with_standing(Standing::Passing).filter(|it| it.check_report().is_some()).count()
        {
            0 => done,
            1 => format!("{done}, 1 passes"),
            passing => format!("{done}, {passing} pass"),
        }
    }

    /// The race's latest job with this role.
    pub fn latest(&self, role: Role) -> Option<&'a Step> {
        self.jobs.iter().copied().rfind(|job| Role::of(job) == Some(role))
    }

    pub(super) fn with_standing(&self, wanted: Standing) -> impl Iterator<Item = &Contestant<'a>> {
        self.contestants.iter().filter(move |contestant| contestant.standing() == wanted)
    }

    /// The passing contestants in the order in which the judge sees them. Of those with the same
    /// files, only the first is included.
    ///
    /// The order is a hash of the run's start and the files, so it says nothing about who wrote
    /// them, and a replay arrives at the same order.
    pub(super) fn candidates(&self) -> Vec<&Contestant<'a>> {
        let mut passing: Vec<_> = self.with_standing(Standing::Passing).collect();
        passing.sort_by_cached_key(|contestant| {
            Sha256::digest(format!("{} {}", self.run.started, contestant.tree())).to_vec()
        });
        passing.dedup_by_key(|contestant| contestant.tree());
        passing
    }

    /// The number under which the latest judge saw the contestant's files, from 1.
    pub fn candidate_number(&self, contestant: &Contestant) -> Option<usize> {
        let seen = Self::seen_by(self.run, self.latest(Role::Compare)?.id)?;
        let tree = seen.contestant(contestant.first.id)?.tree();
        Some(seen.candidates().iter().position(|candidate| candidate.tree() == tree)? + 1)
    }

    /// The check of `code`'s present files with `tests`' present tests, if one is planned.
    /// Contestants with the same files share these checks.
    pub fn cross_check(&self, code: &Contestant, tests: &Contestant) -> Option<&'a Step> {
        let gates_like = |wanted: &Contestant| -> Vec<_> {
            let same = self.contestants.iter().filter(|other| other.tree() == wanted.tree());
            same.filter_map(Contestant::gate).map(|gate| gate.id).collect()
        };
        let (code, tests) = (gates_like(code), gates_like(tests));
        self.jobs.iter().copied().rfind(|job| {
            matches!(job.spec.after[..], [gate] if code.contains(&gate))
                && matches!(job.spec.kind, StepKind::CrossCheck { tests_of, .. } if tests.contains(&tests_of))
        })
    }

    /// The letters of the contestants with whose tests the check fails on `code`'s files.
    pub fn failed_tests_of(&self, code: &Contestant) -> Vec<char> {
        let fails =
            |tests: &&Contestant| self.cross_check(code, tests).is_some_and(Step::has_failed);
        self.contestants.iter().filter(fails).map(|tests| tests.letter).collect()
    }

    /// A key by which the better of two results is the greater one, where no judge decides: the one
    /// that fails fewer of the others' tests, then leaves the existing tests alone, then passes more
    /// tests, then has the smaller diff.
    pub(super) fn merit(&self, contestant: &Contestant) -> impl Ord + use<> {
        let summary = contestant.check_report().and_then(|report| report.summary.as_deref());
        (
            Reverse(self.failed_tests_of(contestant).len()),
            contestant.changed_tests().is_empty(),
            summary.map_or(0, tests_passed),
            Reverse(contestant.diff().map(|diff| diff.added + diff.removed)),
            Reverse(contestant.letter),
        )
    }

    /// The jobs whose work the run keeps if this contestant wins: its own, and those that the
    /// operator added for no contestant in particular.
    pub(in crate::engine) fn jobs_to_keep(&self, winner: &Contestant) -> Vec<StepId> {
        let shared = self.jobs.iter().filter(|job| job.contestant.is_none() && !job.is_of_stage());
        let shared = shared.filter(|job| self.keep_step().is_none_or(|keep| job.id < keep.id));
        winner.job_ids().into_iter().chain(shared.map(|job| job.id)).collect()
    }
}

impl<'a> Contestant<'a> {
    pub fn standing(&self) -> Standing {
        let run = self.run;
        if self.work().any(|job| run.job_result(job.id).is_none()) {
            return Standing::Working;
        }
        if self.reply().is_none() {
            return Standing::NoResult(run.last_of(self.first.id).status());
        }
        match self.gate().and_then(Step::result) {
            None => Standing::Checking,
            Some(_) if !self.has_changes() => Standing::Unchanged,
            Some(StepResult::Completed) => Standing::Passing,
            Some(StepResult::Failed { .. }) => Standing::Failing,
            Some(_) => Standing::Unchecked,
        }
    }

    /// The jobs in which agents work for this contestant, oldest first.
    pub fn work(&self) -> impl DoubleEndedIterator<Item = &'a Step> {
        self.jobs.iter().copied().filter(|job| job.spec.kind.is_agent())
    }

    /// The latest job that completed, and whose reply is the contestant's whole result.
    pub(super) fn reply(&self) -> Option<StepId> {
        let completed = || {
            self.work().filter(|job| self.run.job_result(job.id) == Some(&StepResult::Completed))
        };
        completed().rfind(|job| job.is_of_stage()).or_else(|| completed().next()).map(|job| job.id)
    }

    /// The latest job that changed files, or else the first job.
    pub(super) fn last_change(&self) -> StepId {
        let changed = self.work().rfind(|job| !self.run.job_files(job.id).is_empty());
        changed.unwrap_or(self.first).id
    }

    /// The step that checks the contestant's present files, if one is planned.
    pub fn gate(&self) -> Option<&'a Step> {
        let gate = self.jobs.iter().rfind(|job| matches!(job.spec.kind, StepKind::Gate { .. }))?;
        (gate.id > self.last_change()).then_some(gate)
    }

    /// The contestant's changes since the race began, once its check has captured them.
    pub fn diff(&self) -> Option<&'a GateDiff> {
        self.gate()?.history.gate_diff.as_ref()
    }

    pub fn check_report(&self) -> Option<&'a CheckReport> {
        self.gate()?.history.check.as_ref()
    }

    fn has_changes(&self) -> bool {
        match self.diff() {
            Some(diff) => !diff.files.is_empty(),
            None => self.work().any(|job| !self.run.job_files(job.id).is_empty()),
        }
    }

    fn tree(&self) -> &'a str {
        self.diff().map_or("", |diff| &diff.tree)
    }

    /// The existing tests and the test settings that the contestant has changed.
    pub fn changed_tests(&self) -> Vec<&'a str> {
        // The check reports the changes of the whole run, including those of earlier stages.
        let is_own = |file: &&String| self.diff().is_some_and(|diff| diff.files.contains(*file));
        let reported = self.check_report().into_iter().flat_map(|report| &report.changed_tests);
        reported.filter(is_own).map(String::as_str).collect()
    }

    /// Whether the contestant has added or changed a file of tests, which the others can be given.
    pub(super) fn has_test_files(&self) -> bool {
        self.diff().is_some_and(|diff| diff.files.iter().any(|file| is_test(file)))
    }

    pub(in crate::engine) fn job_ids(&self) -> Vec<StepId> {
        self.jobs.iter().map(|job| job.id).collect()
    }

    /// Every step that works for this contestant, including its delegates' and its checks.
    pub fn steps(&self) -> impl Iterator<Item = &'a Step> {
        let first = self.first.id;
        self.run.live_steps().filter(move |step| step.contestant == Some(first))
    }

    pub fn usage(&self) -> Usage {
        let mut total = Usage::default();
        self.steps().for_each(|step| total += step.history.usage);
        total
    }

    /// The commits whose merge the contestant started from.
    pub fn start(&self) -> Vec<Commit> {
        self.run.parents(self.first)
    }

    /// The commits whose merge is the contestant's recorded work so far.
    pub fn heads(&self) -> Vec<Commit> {
        let is_kept = |step: &&Step| step.result().is_none() || step.is_completed();
        let commits = self.steps().filter(is_kept).filter_map(Step::commit).cloned();
        self.start().into_iter().chain(commits).collect()
    }

    /// The backend that the contestant runs on, and its model if that is known.
    pub fn backend_and_model(&self) -> Option<(String, Option<String>)> {
        let step = self.first;
        let route = step.history.route.clone().or_else(|| self.run.route(step))?;
        let sent = step.history.sent_prompt.as_ref().and_then(|sent| sent.model.clone());
        Some((route.backend, sent.or(route.model)))
    }

    /// The backend and the model as one name, such as `claude/opus`.
    pub fn route(&self) -> String {
        match self.backend_and_model() {
            Some((backend, Some(model))) => format!("{backend}/{model}"),
            Some((backend, None)) => backend,
            None => String::new(),
        }
    }

    /// The contestant's standing in a few words.
    pub fn summary(&self) -> String {
        match self.standing() {
            Standing::Working => "working".to_owned(),
            Standing::Checking => "being checked".to_owned(),
            Standing::NoResult(status) => format!("{status}, no result"),
            Standing::Unchanged => "changed nothing".to_owned(),
            Standing::Unchecked => "not checked".to_owned(),
            Standing::Failing => "fails".to_owned(),
            Standing::Passing if self.check_report().is_none() => "done, untested".to_owned(),
            Standing::Passing => "passes".to_owned(),
        }
    }
}
