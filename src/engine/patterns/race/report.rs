//! The account of a race that the operator and later stages are given.

use super::{Contestant, Standings, WinReason};
use crate::markdown::{Sections, bullets, quote};

pub(super) fn write(standings: &Standings) -> String {
    let mut text = Sections::default();
    let outcome = standings.outcome();
    text.plain(&match outcome {
        Some((winner, reason)) => format!("**The race goes to {}.** {reason}", winner.letter),
        None => "**The race is not decided.**".to_owned(),
    });
    text.plain(&bullets(standings.contestants.iter().map(|it| describe(standings, it))));
    if let Some((_, WinReason::Judged(reason) | WinReason::AllRejected(reason))) = outcome {
        text.under("The judge's reason:", &quote(reason));
    }
    text.0
}

fn describe(standings: &Standings, contestant: &Contestant) -> String {
    let mut facts = vec![contestant.summary()];
    let tests = contestant.check_report().and_then(|report| report.summary.as_ref());
    if let Some(diff) = contestant.diff().filter(|diff| !diff.files.is_empty()) {
        facts.extend(tests.cloned());
        facts.push(format!("+{} -{}", diff.added, diff.removed));
    }
    if !contestant.changed_tests().is_empty() {
        facts.push("changed existing tests".to_owned());
    }
    let failed = standings.failed_tests_of(contestant);
    facts.extend(failed.iter().map(|letter| format!("fails the tests of {letter}")));
    facts.push(contestant.usage().to_string());
    let number = standings.candidate_number(contestant);
    facts.extend(number.map(|number| format!("the judge's candidate {number}")));
    let (letter, agent) = (contestant.letter, contestant.first.name());
    format!("**{letter}**, {agent} on {}: {}", contestant.route(), facts.join("; "))
}
