//! Several agents get the same input and can't see each other; an aggregator may join their results.

use super::{Ending, Move, single};

pub fn next<'a>(
    agents: &'a [String],
    aggregator: Option<&'a String>,
    rounds: &[Vec<Ending>],
) -> Move<'a> {
    match (rounds, aggregator) {
        ([], _) => Move::Assign(agents),
        ([branches, ..], _) if !branches.iter().any(Ending::lets_pass) => Move::GiveUp,
        ([_, joining @ ..], Some(aggregator)) => single::next(aggregator, joining),
        (_, None) => Move::Done,
    }
}
