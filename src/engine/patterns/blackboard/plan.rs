//! Decides which members of a blackboard work next.

use std::collections::BTreeSet;

use super::{Blackboard, Member, Role};
use crate::engine::patterns::{NextAction, PlannedJob};
use crate::engine::{StageRun, StepId};
use crate::text::count;

pub(super) fn next(blackboard: &Blackboard, stage_run: StageRun) -> NextAction {
    if !stage_run.last_round_succeeded() {
        return NextAction::Fail;
    }
    let members = blackboard.members.iter().enumerate();
    let awake: Vec<_> =
        members.filter(|(index, member)| is_awake(stage_run, member, *index)).collect();
    if awake.is_empty() {
        return finish(blackboard, stage_run);
    }
    if stage_run.rounds.len() >= stage_run.stage.max_rounds {
        let rounds = count(stage_run.rounds.len(), "round");
        return NextAction::Unsettled(format!("the blackboard still isn't quiet after {rounds}"));
    }
    // A member waits for any earlier one that shares a file with it, unless both only read it.
    let mut jobs = Vec::new();
    for (position, &(index, member)) in awake.iter().enumerate() {
        let must_wait = awake[..position]
            .iter()
            .any(|(_, earlier)| writes_for(earlier, member) || writes_for(member, earlier));
        if !must_wait {
            jobs.push(PlannedJob::agent(&member.agent, Role::Member(index)));
        }
    }
    NextAction::Assign(jobs)
}

/// Whether `writer` writes a file that `other` reads or writes.
fn writes_for(writer: &Member, other: &Member) -> bool {
    writer.writes.iter().any(|file| other.reads.contains(file) || other.writes.contains(file))
}

/// Ends a stage in which nobody is awake.
fn finish(blackboard: &Blackboard, stage_run: StageRun) -> NextAction {
    let files: BTreeSet<_> = blackboard.written_files().map(String::as_str).collect();
    let is_any_written = files.iter().any(|file| stage_run.run.blackboard.contains_key(*file));
    // An operator who skips a member knows that it wrote nothing.
    if is_any_written || files.is_empty() || stage_run.jobs_without_result().next().is_some() {
        return NextAction::Done;
    }
    let files = files.into_iter().collect::<Vec<_>>().join(", ");
    NextAction::NoOutput(format!(
        "no member wrote any of {files} on the blackboard; check that they have the tool Write"
    ))
}

/// The first member, and one that reads nothing, each get one turn without being woken.
fn is_awake(stage_run: StageRun, member: &Member, index: usize) -> bool {
    let starts_unprompted = index == 0 || member.reads.is_empty();
    (starts_unprompted && last_turn(stage_run, index).is_none())
        || !changed_inputs(stage_run, member, index).is_empty()
}

/// The latest job that has ended of the member with this index.
pub(super) fn last_turn(stage_run: StageRun, index: usize) -> Option<StepId> {
    let run = stage_run.run;
    stage_run.jobs().rfind(|job| {
        Role::of(&run[*job]) == Some(Role::Member(index)) && run.job_result(*job).is_some()
    })
}

/// The files that a member reads and that others have changed since its last turn.
pub fn changed_inputs<'a>(stage_run: StageRun, member: &'a Member, index: usize) -> Vec<&'a str> {
    let run = stage_run.run;
    let last_seen = |file: &String| {
        let job = last_turn(stage_run, index)?;
        let at_end = &run.last_of(job).history.blackboard_at_end;
        let at_start = run[job].history.blackboard_at_start.as_ref().unwrap_or(at_end);
        if member.writes.contains(file) { at_end.get(file) } else { at_start.get(file) }
    };
    let changed = member.reads.iter().filter(|file| run.blackboard.get(*file) != last_seen(file));
    changed.map(String::as_str).collect()
}
