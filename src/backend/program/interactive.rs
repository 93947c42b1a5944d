//! Opens an agent's conversation in its program's own interface, for the operator to continue.
//!
//! The program gets a fork of the stored session, so that a rewind can still return to the original.
//! It reports the fork's id through a hook of its own, which writes to a file.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;

use super::AgentProgram;
use super::program_turn::{SessionRef, temp_file_failure};
use crate::backend::Backend as _;
use crate::environment;
use crate::turn::Failure;

/// The conversation that the operator wants to continue, and where.
pub struct SessionRequest<'a> {
    /// The backend's handle, from [`crate::turn::Reply::conversation`].
    pub conversation: &'a str,
    pub model: Option<&'a str>,
    /// The top of the worktree, and the folder in it in which the program starts.
    pub root: &'a Path,
    pub folder: &'a Path,
}

/// What a driver needs to build the arguments of its interactive program.
pub(super) struct InteractiveLaunch<'a> {
    pub request: &'a SessionRequest<'a>,
    pub earlier: &'a SessionRef,
    pub model: Option<String>,
    /// The file to which the program's hook must write its JSON.
    pub report: &'a Path,
}

impl InteractiveLaunch<'_> {
    /// Tells the model about the take-over, since its conversation may name another worktree.
    pub fn instructions(&self) -> String {
        format!(
            "The user has taken over this session, and talks to you directly. All your work so far is in {}. \
             Work there, even if earlier messages name another folder.",
            self.request.folder.display()
        )
    }
}

/// Builds the arguments that open a fork of a session. As for a turn, they must keep out the
/// project's own config, which an agent may have written.
pub(super) type InteractiveArguments =
    fn(&AgentProgram, &InteractiveLaunch<'_>) -> Result<Vec<OsString>, Failure>;

/// An agent program whose sessions the operator can open.
pub struct InteractiveProgram<'a> {
    pub(super) program: &'a AgentProgram,
    pub(super) arguments: InteractiveArguments,
}

/// The part of a hook's JSON that names the session.
#[derive(Deserialize)]
struct HookReport {
    #[serde(alias = "thread-id")]
    session_id: String,
    /// Claude Code writes this file only once the session has a message of its own.
    transcript_path: Option<PathBuf>,
}

impl InteractiveProgram<'_> {
    /// Runs the program on the terminal until the operator leaves it. Returns the handle of the
    /// conversation as it is then, or `None` if they added nothing to it. Blocks.
    pub fn run(&self, request: &SessionRequest<'_>) -> Result<Option<String>, Failure> {
        let Self { program, arguments } = self;
        let name = &program.label.program;
        let earlier: SessionRef = serde_json::from_str(request.conversation).map_err(|_| {
            Failure::Setup(format!(
                "this conversation is no session of `{name}`; send a message instead"
            ))
        })?;
        let report = tempfile::NamedTempFile::new().map_err(temp_file_failure)?;
        let launch = InteractiveLaunch {
            request,
            earlier: &earlier,
            model: program.model(request.model),
            report: report.path(),
        };
        let mut command = Command::new(name);
        command.args(program.config.command.iter().skip(1)).args(arguments(program, &launch)?);
        command.current_dir(request.folder).env("PWD", request.folder);
        environment::apply_variables(&mut command, &program.env);
        let status = command.status().map_err(|cause| {
            Failure::Setup(format!(
                "can't start `{name}`: {cause}; run `harness-tui doctor` to check it"
            ))
        })?;

        let written = std::fs::read(report.path()).map_err(temp_file_failure)?;
        let report = serde_json::from_slice::<HookReport>(&written).ok();
        match report.filter(|report| report.transcript_path.as_deref().is_none_or(Path::exists)) {
            Some(HookReport { session_id: session, .. }) => {
                let continued = SessionRef { session, cwd: request.folder.to_owned(), ..earlier };
                Ok(serde_json::to_string(&continued).ok())
            }
            None if status.success() => Ok(None),
            None => Err(Failure::Fault(format!(
                "`{name}` ended ({status}) before it had a session to go on from; try again, or send a message"
            ))),
        }
    }
}
