//! Decides which members of a blackboard work next, both between rounds and during one.

use std::collections::BTreeSet;

use super::{Blackboard, Member, Role};
use crate::engine::patterns::{NextAction, Parents, PlannedJob};
use crate::engine::{Run, StageRun, StepId};
use crate::text::count;

/// Plans what follows when no member is at work.
pub(super) fn next(blackboard: &Blackboard, stage_run: StageRun) -> NextAction {
    if !stage_run.last_round_succeeded() {
        return NextAction::Fail;
    }
    let mut members = blackboard.members.iter().enumerate();
    if !members.any(|(index, member)| is_awake(stage_run, member, index)) {
        return finish(blackboard, stage_run);
    }
    match ready_turns(blackboard, stage_run, &[]) {
        turns if turns.is_empty() => {
            let rounds = count(stage_run.stage.max_rounds, "round");
            NextAction::Unsettled(format!("the blackboard still isn't quiet after {rounds}"))
        }
        turns => NextAction::Assign(turns),
    }
}

/// Plans the turns that can begin while other members are still at work.
pub(super) fn triggered(blackboard: &Blackboard, stage_run: StageRun) -> Vec<PlannedJob> {
    let run = stage_run.run;
    let Some(round) = stage_run.rounds.last() else { return Vec::new() };
    let (ended, open): (Vec<_>, Vec<_>) =
        round.all().partition(|job| run.job_result(*job).is_some());
    let has_failed =
        |job: &StepId| run.job_result(*job).is_some_and(|it| !it.unblocks_dependents());
    let at_work: Option<Vec<_>> = open.iter().map(|job| member_of(run, *job)).collect();
    // A step that the operator has added may write any file, and a failed turn ends the stage.
    let Some(at_work) = at_work.filter(|_| !round.jobs.iter().any(has_failed)) else {
        return Vec::new();
    };
    // A turn starts from all work that has ended, which includes the turns that it had to wait for.
    let before_round = round.jobs.first().into_iter().flat_map(|job| &run[*job].spec.after);
    let parents: BTreeSet<_> = before_round.copied().chain(ended).collect();
    let mut turns = ready_turns(blackboard, stage_run, &at_work);
    for turn in &mut turns {
        turn.parents = Parents::Jobs(parents.iter().copied().collect());
    }
    turns
}

/// The turns of the members that are awake and needn't wait. `at_work` has the indexes of the
/// members that have a turn which hasn't ended.
fn ready_turns(blackboard: &Blackboard, stage_run: StageRun, at_work: &[usize]) -> Vec<PlannedJob> {
    let members = &blackboard.members;
    let rounds = latest_rounds(blackboard, stage_run);
    let is_due = |(index, member): &(usize, &Member)| {
        !at_work.contains(index)
            && next_round(blackboard, &rounds, *index) <= stage_run.stage.max_rounds
            && is_awake(stage_run, member, *index)
    };
    let due: Vec<_> = members.iter().enumerate().filter(is_due).collect();
    let mut turns = Vec::new();
    for (position, &(index, member)) in due.iter().enumerate() {
        // The operator's edit doesn't wait for a member that only reads this member's files. That
        // one wakes again if they change.
        let mut changed = changed_inputs(stage_run, member, index).into_iter();
        let waits_for_readers = !changed.any(|file| is_edited(blackboard, stage_run, file));
        let is_in_the_way = |other: &Member| {
            writes_for(other, member) || (waits_for_readers && writes_for(member, other))
        };
        let must_wait = at_work.iter().filter_map(|other| members.get(*other)).any(is_in_the_way)
            || due[..position].iter().any(|(_, earlier)| must_take_turns(earlier, member));
        if !must_wait {
            turns.push(PlannedJob::agent(&member.agent, Role::Member(index)));
        }
    }
    turns
}

/// The round of each member's latest turn, by the member's index, or 0 if it has had none.
///
/// These are the rounds that `max_rounds` limits. A turn's round is one more than that of the
/// latest turn by the same member or by one that it takes turns with. Members that have nothing to
/// do with each other thus don't use up each other's rounds.
pub fn latest_rounds(blackboard: &Blackboard, stage_run: StageRun) -> Vec<usize> {
    let mut rounds = vec![0; blackboard.members.len()];
    for job in stage_run.jobs() {
        if let Some((index, _)) = blackboard.member(&stage_run.run[job]) {
            rounds[index] = next_round(blackboard, &rounds, index);
        }
    }
    rounds
}

/// The round that a new turn of the member with this index would be in.
fn next_round(blackboard: &Blackboard, latest_rounds: &[usize], index: usize) -> usize {
    let member = &blackboard.members[index];
    let others = blackboard.members.iter().zip(latest_rounds);
    let related = others.filter(|(other, _)| must_take_turns(member, other));
    related.map(|(_, round)| *round).fold(latest_rounds[index], usize::max) + 1
}

/// Whether a file has changed since its writers' last turn ended, or else since the stage began.
/// If none of its writers is at work, only the operator can have done that.
fn is_edited(blackboard: &Blackboard, stage_run: StageRun, file: &str) -> bool {
    let run = stage_run.run;
    let has_written = |job: &StepId| {
        let member = blackboard.member(&run[*job]);
        member.is_some_and(|(_, member)| member.writes.iter().any(|own| own == file))
            && run.job_result(*job).is_some()
    };
    let known = match stage_run.jobs().rfind(has_written) {
        Some(job) => Some(&run.last_of(job).history.blackboard_at_end),
        None => stage_run.jobs().find_map(|job| run[job].history.blackboard_at_start.as_ref()),
    };
    known.is_some_and(|files| files.get(file) != run.blackboard.get(file))
}

/// The index of the member whose turn the job is.
fn member_of(run: &Run, job: StepId) -> Option<usize> {
    Role::of(&run[job]).map(|Role::Member(index)| index)
}

/// Whether two members share a file that at least one of them writes.
fn must_take_turns(one: &Member, other: &Member) -> bool {
    writes_for(one, other) || writes_for(other, one)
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
    stage_run
        .jobs()
        .rfind(|job| member_of(run, *job) == Some(index) && run.job_result(*job).is_some())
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
