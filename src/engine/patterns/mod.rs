//! Planners: each says what its stage does next, from how the stage's rounds have ended so far.
//!
//! A planner keeps no state of its own, so stepping, retries, limits, resume and rewind all work
//! on it without its knowing. Each round is given the results of the round before.

mod fan_out;
mod single;

use super::Ending;
use crate::catalog::Pattern;

#[derive(Debug, PartialEq)]
pub enum Move<'a> {
    /// A round with one job for each of these agents.
    Assign(&'a [String]),
    Done,
    /// The stage has no result to pass on.
    GiveUp,
}

pub fn next<'a>(pattern: &'a Pattern, rounds: &[Vec<Ending>]) -> Move<'a> {
    match pattern {
        Pattern::Single { agent } => single::next(agent, rounds),
        Pattern::FanOut { agents, aggregator } => {
            fan_out::next(agents, aggregator.as_ref(), rounds)
        }
    }
}
