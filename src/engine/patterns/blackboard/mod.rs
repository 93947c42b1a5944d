//! Members work through files on the blackboard. Each wakes when a file that it reads has changed,
//! and the stage ends when nobody wakes.

mod plan;
mod syntax;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use self::plan::last_turn;
pub use self::plan::{changed_inputs, latest_rounds};
pub(super) use self::syntax::SYNTAX;
use super::{
    JobPolicy, JobPurpose, NextAction, Participant, Pattern, PlannedJob, ReplyUse, RoundLimit,
    TextSource,
};
use crate::engine::{RequiredOutput, Run, Stage, StageRun, Step, StepId};
use crate::markdown::bullets;
use crate::protocol::{OutputSchema, Review, StructuredOutput};
use crate::text::count;

/// The most rounds that a blackboard stage takes, unless its `max_rounds` says otherwise.
const DEFAULT_MAX_ROUNDS: usize = 12;

/// The settings of a `blackboard` stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blackboard {
    pub members: Vec<Member>,
    /// By file, the headings that it must have.
    pub headings: BTreeMap<String, Vec<String>>,
}

/// An agent at a blackboard, and its files there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub agent: String,
    pub reads: Vec<String>,
    pub writes: Vec<String>,
}

/// The role of a step at a blackboard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// A turn of the member with this index.
    Member(usize),
}

impl Role {
    pub fn title(self) -> &'static str {
        "work at the blackboard"
    }
}

impl Blackboard {
    /// The step's member with its index, if the step is a member's own turn.
    fn member(&self, step: &Step) -> Option<(usize, &Member)> {
        let Role::Member(index) = Role::of(step)?;
        Some((index, self.members.get(index)?))
    }

    /// The index of the member that gives the verdict, in a stage that can send work back.
    fn judge(&self, stage: &Stage) -> Option<usize> {
        if stage.on_fail.is_some() { self.members.len().checked_sub(1) } else { None }
    }

    /// The files that members write, in the members' order.
    fn written_files(&self) -> impl DoubleEndedIterator<Item = &String> {
        self.members.iter().flat_map(|member| &member.writes)
    }

    fn required_headings(&self, file: &str) -> &[String] {
        self.headings.get(file).map_or(&[], Vec::as_slice)
    }
}

impl Pattern for Blackboard {
    fn name(&self) -> &'static str {
        "blackboard"
    }

    fn participants(&self) -> Vec<Participant<'_>> {
        Participant::all(self.members.iter().map(|member| &member.agent), "at the board")
    }

    fn outline(&self, stage: &Stage) -> String {
        let mut text = format!("blackboard, up to {}", count(stage.max_rounds, "round"));
        for member in &self.members {
            let mut flow =
                vec![member.reads.join(", "), member.agent.clone(), member.writes.join(", ")];
            flow.retain(|part| !part.is_empty());
            text += &format!("\n   {}", flow.join(" → "));
        }
        text
    }

    fn next(&self, stage_run: StageRun) -> NextAction {
        plan::next(self, stage_run)
    }

    fn triggered_jobs(&self, stage_run: StageRun) -> Vec<PlannedJob> {
        plan::triggered(self, stage_run)
    }

    fn round_limit(&self) -> Option<RoundLimit> {
        Some(RoundLimit { default: DEFAULT_MAX_ROUNDS, max: None })
    }

    fn output_for_sending_back(&self) -> Option<RequiredOutput> {
        Some(RequiredOutput::Verdict)
    }

    fn blackboard_files(&self) -> Vec<&str> {
        let files =
            self.members.iter().flat_map(|member| member.reads.iter().chain(&member.writes));
        files.map(String::as_str).collect()
    }

    fn job_policy<'a>(&'a self, run: &'a Run, step: &'a Step) -> JobPolicy<'a> {
        let Some((index, member)) = self.member(step) else { return JobPolicy::worker(run, step) };
        let gives_verdict = run.stage(step).and_then(|stage| self.judge(stage)) == Some(index);
        JobPolicy {
            purpose: JobPurpose::Build,
            own_files: Some(&member.writes),
            reply: ReplyUse::Private,
            ..JobPolicy::discussion(gives_verdict.then_some(OutputSchema::Verdict))
        }
    }

    fn check_reply(
        &self,
        run: &Run,
        step: &Step,
        _: Option<&mut StructuredOutput>,
    ) -> Result<(), String> {
        let Some((_, member)) = self.member(step) else { return Ok(()) };
        for file in &member.writes {
            let is_missing = |heading: &&String| {
                !run.blackboard.get(file).is_some_and(|file| file.has_heading(heading))
            };
            let missing: Vec<_> =
                self.required_headings(file).iter().filter(is_missing).cloned().collect();
            if !missing.is_empty() {
                return Err(format!(
                    "{file} on the blackboard lacks these headings: {}",
                    missing.join(", ")
                ));
            }
        }
        Ok(())
    }

    fn instructions(&self, stage_run: StageRun, job: &Step, blackboard: &Path) -> String {
        let Some((index, member)) = self.member(job) else { return String::new() };
        let changed = changed_inputs(stage_run, member, index);
        let has_worked = last_turn(stage_run, index).is_some();
        let mut text =
            "You work through files on the blackboard, and no other member sees your reply. \
            Write only the files that are yours.\n"
                .to_owned();
        for file in &member.reads {
            let change_note = if !stage_run.run.blackboard.contains_key(file) {
                ", if it exists: nobody has written anything in it yet"
            } else if has_worked && changed.contains(&file.as_str()) {
                ", which has changed since your last turn"
            } else {
                ""
            };
            text += &format!("\n- Read {}{change_note}", blackboard.join(file).display());
        }
        for file in &member.writes {
            text += &format!("\n- Write {}", blackboard.join(file).display());
            if let Some(headings) = self.headings.get(file) {
                text += &format!(", with the headings: {}", headings.join(", "));
            }
        }
        if member.writes.iter().any(|file| stage_run.run.blackboard.contains_key(file)) {
            text += "\n\nWhat you are to write already holds earlier work, which the operator may \
                have edited. Read it first, and change only what needs to change.";
        }
        text
    }

    fn dry_run_files(&self, step: &Step) -> Vec<(String, String)> {
        let sample = |file: &String| {
            let headings: String = self
                .required_headings(file)
                .iter()
                .map(|heading| format!("# {heading}\n"))
                .collect();
            (file.clone(), format!("{headings}[What {} wrote]", step.name()))
        };
        self.member(step).into_iter().flat_map(|(_, member)| &member.writes).map(sample).collect()
    }

    /// The turn that gave the verdict, or else the last round.
    fn outputs(&self, stage_run: StageRun) -> Vec<StepId> {
        let verdict = self.judge(stage_run.stage).and_then(|judge| last_turn(stage_run, judge));
        verdict.map_or_else(|| stage_run.last_round_jobs(), |job| vec![job])
    }

    /// The last of the members' files that exists, and then the verdict if the work fails.
    fn report(&self, stage_run: StageRun, texts: &dyn TextSource) -> String {
        let run = stage_run.run;
        let file = self.written_files().rev().find_map(|file| run.blackboard.get(file));
        let mut text = file.map(|file| texts.text(&file.text)).unwrap_or_default();
        if let Some(why) = stage_run.objection() {
            let reviews = stage_run.outputs().into_iter().filter_map(|job| run.review(job));
            text += &format!("\n\n**Fail:** {why}\n\n{}", bullets(reviews.flat_map(Review::high)));
        }
        text
    }

    fn gaps(&self, stage_run: StageRun) -> Vec<String> {
        let unwritten: BTreeSet<_> = self
            .written_files()
            .filter(|file| !stage_run.run.blackboard.contains_key(*file))
            .collect();
        unwritten.into_iter().map(|file| format!("{file} is missing or blank")).collect()
    }

    /// Only the last turn of the member that gives the verdict is the review.
    fn is_reviewer(&self, stage_run: StageRun, job: StepId) -> bool {
        self.judge(stage_run.stage).is_none_or(|judge| last_turn(stage_run, judge) == Some(job))
    }

    fn objection(&self, stage_run: StageRun) -> Option<String> {
        let judge = self.judge(stage_run.stage)?;
        last_turn(stage_run, judge)
            .is_none()
            .then(|| "the blackboard's last member never woke to give its verdict".to_owned())
    }
}
