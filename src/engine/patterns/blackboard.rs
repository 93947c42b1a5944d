//! Members wake when a file that they read has changed, until all is quiet.

use std::collections::BTreeSet;

use super::{NextAction, PlannedJob, StageRun, StepRole};
use crate::engine::BlackboardMember;
use crate::text::count;

pub fn next(pass: StageRun, members: &[BlackboardMember]) -> NextAction {
    if !pass.last_round_passed() {
        return NextAction::Fail;
    }
    let awake: Vec<_> =
        members.iter().zip(0..).filter(|(member, index)| is_awake(pass, member, *index)).collect();
    if awake.is_empty() {
        return quiet(pass, members);
    }
    if pass.rounds.len() >= pass.stage.max_rounds {
        let rounds = count(pass.rounds.len(), "round");
        return NextAction::Unsettled(format!("the blackboard still isn't quiet after {rounds}"));
    }
    // A member waits for any before it that shares a file with it, unless both only read it.
    let writes_for = |a: &BlackboardMember, b: &BlackboardMember| {
        a.writes.iter().any(|file| b.reads.contains(file) || b.writes.contains(file))
    };
    let free = awake.iter().enumerate().filter(|(place, (member, _))| {
        !awake[..*place]
            .iter()
            .any(|(earlier, _)| writes_for(earlier, member) || writes_for(member, earlier))
    });
    NextAction::Assign(
        free.map(|(_, (member, index))| PlannedJob::of(&member.agent, StepRole::Member(*index)))
            .collect(),
    )
}

fn quiet(pass: StageRun, members: &[BlackboardMember]) -> NextAction {
    let files: BTreeSet<_> =
        members.iter().flat_map(|member| &member.writes).map(String::as_str).collect();
    let is_written = files.iter().any(|file| pass.run.blackboard.contains_key(*file));
    // An operator who skips a member knows that it wrote nothing.
    if is_written || files.is_empty() || pass.missing().next().is_some() {
        return NextAction::Done;
    }
    let files = Vec::from_iter(files).join(", ");
    NextAction::NoOutput(format!(
        "no member wrote any of {files} on the blackboard; check that they have the tool Write"
    ))
}

fn is_awake(pass: StageRun, member: &BlackboardMember, index: usize) -> bool {
    let opens = index == 0 || member.reads.is_empty();
    (opens && pass.last_turn(index).is_none()) || !pass.news_for(index).is_empty()
}
