//! One agent does the stage, with whatever help it may ask for.

use std::slice;

use super::{Ending, Move};

pub fn next<'a>(agent: &'a String, rounds: &[Vec<Ending>]) -> Move<'a> {
    match rounds {
        [] => Move::Assign(slice::from_ref(agent)),
        [.., last] if last.iter().all(Ending::lets_pass) => Move::Done,
        _ => Move::GiveUp,
    }
}
