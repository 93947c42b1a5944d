//! The patterns by which a stage's agents work together. Each one has a folder here.
//!
//! A pattern implements [`Pattern`], and is listed below. Its folder holds everything that is
//! particular to it, except for its drawing in `tui`.

pub mod ballots;
pub mod blackboard;
pub mod command;
pub mod consensus_loop;
pub mod debate;
pub mod expert_pool;
pub mod fan_out;
mod interface;
pub mod race;
mod registry;
pub mod single;
pub mod vote;

pub use interface::job_policy::{Delegation, JobPolicy, JobPurpose, ReplyUse, StagePrompt};
pub use interface::planning::{JobAction, NextAction, Parents, PlannedJob};
use interface::syntax::{AGENTS, JUDGES};
pub use interface::syntax::{PatternSyntax, RoundLimit, StageReader};
pub use interface::{MAX_RESULT_BYTES, Participant, Pattern, PromptSources, TextSource};

registry::register! {
    // A team file chooses these with `pattern = "NAME"`.
    named {
        fan_out::FanOut,
        race::Race,
        expert_pool::ExpertPool,
        vote::Vote,
        debate::Debate,
        blackboard::Blackboard,
        consensus_loop::ConsensusLoop,
    }
    // A team file implies these by its other keys.
    implied {
        single::Single,
        command::Command,
        fan_out::Each,
    }
}
