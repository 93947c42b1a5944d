//! Opens an agent's conversation in its program's own interface, for the operator to continue.
//!
//! The program gets a fork of the stored session, so that a rewind can still return to the original.
//! Each program has its own way to find that fork afterwards. None of them waits for the end of a
//! turn, because the operator may leave in the middle of one, or the program may be killed.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitStatus};

use super::AgentProgram;
use super::driver::Driver;
use super::program_turn::SessionRef;
use crate::backend::Backend as _;
use crate::backend::descriptor::OpenRequest;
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

/// An agent program that is about to open a fork of a session on the terminal.
pub(super) struct InteractiveLaunch<'a> {
    pub program: AgentProgram,
    pub request: &'a SessionRequest<'a>,
    /// The session to fork.
    pub earlier: SessionRef,
}

impl<'a> InteractiveLaunch<'a> {
    pub fn new(
        backend: &OpenRequest<'_>,
        driver: &'static dyn Driver,
        request: &'a SessionRequest<'a>,
    ) -> Result<Self, Failure> {
        let program = AgentProgram::new(backend, driver)?;
        let earlier = serde_json::from_str(request.conversation).map_err(|_| {
            Failure::Setup(format!(
                "this conversation is no session of `{}`; send a message instead",
                program.label.program
            ))
        })?;
        Ok(Self { program, request, earlier })
    }

    /// Tells the model about the take-over, since its conversation may name another worktree.
    pub fn instructions(&self) -> String {
        format!(
            "The user has taken over this session, and talks to you directly. All your work so far is in {}. \
             Work there, even if earlier messages name another folder.",
            self.request.folder.display()
        )
    }

    /// The argument that chooses the model, unless the program is to choose it.
    pub fn model_argument(&self) -> Option<OsString> {
        self.program.model(self.request.model).map(|model| format!("--model={model}").into())
    }

    /// Runs the program on the terminal until the operator leaves it. As for a turn, `arguments`
    /// must keep out the project's own config, which an agent may have written.
    pub fn run(&self, arguments: Vec<OsString>) -> Result<ExitStatus, Failure> {
        let Self { program, request, .. } = self;
        let name = &program.label.program;
        let mut command = Command::new(name);
        command.args(program.config.command.iter().skip(1)).args(arguments);
        command.current_dir(request.folder).env("PWD", request.folder);
        environment::apply_variables(&mut command, &program.env);
        command.status().map_err(|cause| {
            Failure::Setup(format!(
                "can't start `{name}`: {cause}; run `harness-tui doctor` to check it"
            ))
        })
    }

    /// Returns the handle of the conversation after the program has ended with `status`.
    /// `continued` is the id of the session in which the operator last sent a message. Without one
    /// there is no new handle, and it is an error if the program has failed.
    pub fn finish(
        self,
        status: ExitStatus,
        continued: Option<String>,
    ) -> Result<Option<String>, Failure> {
        match continued {
            Some(session) => {
                let cwd = self.request.folder.to_owned();
                Ok(serde_json::to_string(&SessionRef { session, cwd, ..self.earlier }).ok())
            }
            None if status.success() => Ok(None),
            None => Err(Failure::Fault(format!(
                "`{}` ended ({status}) before it had a session to go on from; try again, or send a message",
                self.program.label.program
            ))),
        }
    }
}
