//! The trait that holds what differs between agent programs.

use futures::future::BoxFuture;

use super::AgentProgram;
use super::program_turn::ProgramTurn;
use super::version::SupportedVersions;
use crate::backend::TurnContext;
use crate::backend::descriptor::OpenRequest;
use crate::environment::Variable;
use crate::turn::{Failure, Reply};

/// Speaks the protocol of one agent program. [`AgentProgram`] does what all programs share.
pub(super) trait Driver: Sync {
    /// Starts the program, and runs one turn to its end.
    fn turn<'a>(
        &self,
        program: &'a AgentProgram,
        program_turn: &'a ProgramTurn,
        ctx: &'a TurnContext,
    ) -> BoxFuture<'a, Result<Reply, Failure>>;

    /// Starts the program only as far as its login, and describes what was found.
    fn check<'a>(
        &self,
        program: &'a AgentProgram,
        ctx: &'a TurnContext,
    ) -> BoxFuture<'a, Result<String, Failure>>;

    /// The versions that are known to work, or `None` if we don't know the program.
    fn supported_versions(&self) -> Option<SupportedVersions>;

    /// Tells the user how to log the program in, as a clause for an error message.
    fn how_to_log_in(&self, program: &AgentProgram) -> String;

    /// The variables that the program needs besides its kind's credentials. They are set after the
    /// keys of other backends have been removed.
    fn extra_environment(&self, _request: &OpenRequest<'_>) -> Vec<Variable> {
        Vec::new()
    }

    /// Whether the program itself understands aliases such as `sonnet`.
    fn understands_aliases(&self) -> bool {
        false
    }
}
