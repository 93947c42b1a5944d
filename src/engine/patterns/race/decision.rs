//! Decides who wins a race, or what has to happen before that is known.

use std::fmt;

use super::{Contestant, Role, Standing, Standings};
use crate::engine::Step;
use crate::text::headline;

/// How much of the judge's reason an objection quotes.
const REASON_CHARS: usize = 300;

/// What the standings call for, once every job of the race's latest round has ended.
pub(super) enum Decision<'s, 'a> {
    /// The check has to run on the new work of these contestants.
    Check(Vec<&'s Contestant<'a>>),
    /// No contestant passes, so the best one is sent its failing check.
    Repair(&'s Contestant<'a>),
    /// The check has to run on the code of the first of each pair, with the tests of the second.
    CrossCheck(Vec<(&'s Contestant<'a>, &'s Contestant<'a>)>),
    Judge,
    /// The judge has rejected every result, so the best contestant is sent this reason.
    Revise(&'s Contestant<'a>, &'a str),
    Win(&'s Contestant<'a>, WinReason<'a>),
    /// No contestant has a result.
    NoResult,
}

/// Why a contestant's work is the one that goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WinReason<'a> {
    PickedByOperator,
    /// It is the only result that passes, or all that pass have the same files.
    OnlyResult,
    /// The judge chose it, for this reason.
    Judged(&'a str),
    /// The judge accepts no result, for this reason.
    AllRejected(&'a str),
    /// The judge gave no answer.
    Unjudged,
    NonePasses,
    NoneChanged,
}

impl<'a> Standings<'a> {
    pub(super) fn decide(&self) -> Decision<'_, 'a> {
        let picked = self.picked.and_then(|first| self.contestant(first));
        match picked.map(|contestant| (contestant, contestant.standing())) {
            None | Some((_, Standing::NoResult(_))) => self.decide_by_evidence(),
            Some((contestant, Standing::Checking)) => Decision::Check(vec![contestant]),
            Some((contestant, _)) => Decision::Win(contestant, WinReason::PickedByOperator),
        }
    }

    fn decide_by_evidence(&self) -> Decision<'_, 'a> {
        let unchecked: Vec<_> = self.with_standing(Standing::Checking).collect();
        if !unchecked.is_empty() {
            return Decision::Check(unchecked);
        }
        let candidates = self.candidates();
        let Some(best) = self.best(Standing::Passing) else { return self.decide_without_pass() };
        let needs_judge = candidates.len() > 1
            || !best.changed_tests().is_empty()
            || self.latest(Role::Compare).is_some();
        if !needs_judge {
            return Decision::Win(best, WinReason::OnlyResult);
        }
        let Some(judge) = self.current_judge() else {
            let pairs = self.missing_cross_checks(&candidates);
            return if pairs.is_empty() { Decision::Judge } else { Decision::CrossCheck(pairs) };
        };
        let Some(vote) = self.run.vote(judge.id) else {
            return Decision::Win(best, WinReason::Unjudged);
        };
        match vote.option.and_then(|option| candidates.get(option)) {
            Some(chosen) => Decision::Win(chosen, WinReason::Judged(&vote.reason)),
            None if self.latest(Role::AnswerJudge).is_none() => {
                Decision::Revise(best, &vote.reason)
            }
            None => Decision::Win(best, WinReason::AllRejected(&vote.reason)),
        }
    }

    fn decide_without_pass(&self) -> Decision<'_, 'a> {
        if let Some(best) = self.best(Standing::Failing) {
            // A contestant that has been sent back stays the choice, even if it has got worse.
            let sent_back = self.with_standing(Standing::Failing).find(|it| it.work().count() > 1);
            let best = sent_back.unwrap_or(best);
            let can_repair = best.gate().is_some_and(|gate| self.run.can_send_back(gate));
            return if can_repair {
                Decision::Repair(best)
            } else {
                Decision::Win(best, WinReason::NonePasses)
            };
        }
        match (self.best(Standing::Unchecked), self.best(Standing::Unchanged)) {
            (Some(best), _) => Decision::Win(best, WinReason::NonePasses),
            (None, Some(first)) => Decision::Win(first, WinReason::NoneChanged),
            (None, None) => Decision::NoResult,
        }
    }

    fn best(&self, standing: Standing) -> Option<&Contestant<'a>> {
        self.with_standing(standing).max_by_key(|contestant| self.merit(contestant))
    }

    /// The latest judge, unless the candidates are no longer those that it saw.
    fn current_judge(&self) -> Option<&'a Step> {
        let judge = self.latest(Role::Compare)?;
        let trees = |standings: &Self| -> Vec<_> {
            let diffs = standings.candidates().into_iter().filter_map(Contestant::diff);
            diffs.map(|diff| diff.tree.clone()).collect()
        };
        (trees(&Self::seen_by(self.run, judge.id)?) == trees(self)).then_some(judge)
    }

    fn missing_cross_checks<'s>(
        &self,
        candidates: &[&'s Contestant<'a>],
    ) -> Vec<(&'s Contestant<'a>, &'s Contestant<'a>)> {
        let pairs =
            candidates.iter().flat_map(|code| candidates.iter().map(|tests| (*code, *tests)));
        let is_missing = |(code, tests): &(&Contestant, &Contestant)| {
            code.letter != tests.letter
                && tests.has_test_files()
                && self.cross_check(code, tests).is_none()
        };
        let mut missing: Vec<_> =
            pairs.filter(|_| self.run.settings.check.is_some()).filter(is_missing).collect();
        missing.sort_by_key(|(code, tests)| (code.letter, tests.letter));
        missing
    }

    /// The winner, and why it won.
    pub fn outcome(&self) -> Option<(&Contestant<'a>, WinReason<'a>)> {
        let winner = self.winner()?;
        Some(match self.decide() {
            Decision::Win(chosen, reason) if chosen.letter == winner.letter => (winner, reason),
            // A follow-up after the race renews the tries that the winner had used up.
            Decision::Repair(chosen) if chosen.letter == winner.letter => {
                (winner, WinReason::NonePasses)
            }
            _ => (winner, WinReason::PickedByOperator),
        })
    }

    /// Why the winner's work must not count as passed, although its check may pass.
    pub(super) fn objection(&self) -> Option<String> {
        match self.outcome()? {
            (_, WinReason::AllRejected(reason)) => Some(format!(
                "the race's judge accepts no result: {}",
                headline(reason, REASON_CHARS)
            )),
            (winner, WinReason::Unjudged) if !winner.changed_tests().is_empty() => {
                Some("the race's winner changed existing tests, and no judge has seen that".into())
            }
            (winner, WinReason::Unjudged) if !self.failed_tests_of(winner).is_empty() => Some(
                "the race's winner fails another contestant's tests, and no judge has seen that"
                    .into(),
            ),
            _ => None,
        }
    }
}

/// A sentence that follows the winner's name.
impl fmt::Display for WinReason<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PickedByOperator => "You picked it.",
            Self::OnlyResult => "No different result was left to compare it with.",
            Self::Judged(_) => "The judge chose it.",
            Self::AllRejected(_) => "The judge accepts none of the results.",
            Self::Unjudged => "The judge gave no answer, so the tests and the diff's size decided.",
            Self::NonePasses => "No contestant passed the check, and this one came closest.",
            Self::NoneChanged => "No contestant changed a file, so this is the first reply.",
        })
    }
}
