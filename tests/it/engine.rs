//! The engine on a pretend clock, with the test in the hub's place.

mod asks;
mod bench;
mod blackboard;
mod budgets;
mod consensus;
mod conversation;
mod debugger;
mod delegation;
mod dice;
mod failures;
mod patterns;
mod properties;
mod race;
mod rewind;
mod safeguards;
mod verdicts;
pub mod world;
