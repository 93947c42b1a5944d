//! Runs the commands of a program's own shell tool in our sandbox.
//!
//! The program is made to start `harness-tui relay` in the place of each command. That process only
//! connects to a socket here. The hub runs the command with the built-in Bash tool, and the relay
//! prints the output and exits with the same code. Killing the relay cancels the command.
//!
//! The socket grants nothing by itself: a command that wasn't authorized before is judged on
//! arrival.

mod server;
mod shim;
pub mod wire;

use std::ffi::OsStr;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt as _;
use std::path::PathBuf;
use std::sync::Arc;

use tempfile::TempDir;
use tokio::net::UnixListener;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::server::{CommandState, Expected, Server};
use super::AgentProgram;
use super::permission_broker::AuthorizedCommand;
use super::program_turn::ProgramTurn;
use crate::backend::TurnContext;
use crate::turn::Failure;

/// The hub's end of the relay, for one turn.
pub(super) struct Relay {
    server: Arc<Server>,
    /// The command line that starts the relay, quoted for a shell.
    start: String,
    folder: TempDir,
    stop: CancellationToken,
    listener: AbortOnDropHandle<()>,
}

/// How a finished command reached the relay.
#[derive(PartialEq)]
pub(super) enum Arrival {
    /// It had been authorized before it arrived.
    Expected,
    /// The relay judged it, and has shown it to the operator.
    Unexpected,
}

impl Relay {
    /// Opens the relay's socket. Returns `None` if the program runs its commands itself.
    pub fn open(program_turn: &ProgramTurn, ctx: &TurnContext) -> Result<Option<Self>, Failure> {
        program_turn
            .is_sandboxed()
            .then(|| Self::bind(program_turn, ctx))
            .transpose()
            .map_err(unusable)
    }

    fn bind(program_turn: &ProgramTurn, ctx: &TurnContext) -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("harness-").permissions(private).tempdir()?;
        let socket = folder.path().join("relay");
        let listener = UnixListener::bind(&socket)?;
        let program = shim::quote(std::env::current_exe()?.as_os_str())?;
        let start = format!("{program} relay {}", shim::quote(socket.as_os_str())?);
        let server = Arc::new(Server {
            tools: program_turn.tools.clone(),
            ctx: ctx.clone(),
            cwd: program_turn.cwd().to_owned(),
            ordinal: program_turn.turn.ordinal,
            calls_shown: Default::default(),
            commands: Default::default(),
        });
        let stop = ctx.cancel().child_token();
        let listener = tokio::spawn(server.clone().listen(listener, stop.clone()));
        Ok(Self { server, start, folder, stop, listener: AbortOnDropHandle::new(listener) })
    }

    /// Returns the path of a shell that relays every command.
    pub fn shell(&self) -> Result<PathBuf, Failure> {
        shim::write(self.folder.path(), &self.start).map_err(unusable)
    }

    /// Puts a `bash` that relays the commands of Gemini CLI's shell tool first on its PATH.
    pub fn put_on_path(&self, gemini: &mut Command) -> Result<(), Failure> {
        let changed = gemini.as_std().get_envs().find(|(name, _)| *name == "PATH");
        let path = match changed {
            Some((_, value)) => value.map(OsStr::to_owned),
            None => std::env::var_os("PATH"),
        };
        let path = path.unwrap_or_else(|| "/usr/bin:/bin".into());
        shim::write_for_gemini(self.folder.path(), &self.start, &path).map_err(unusable)?;
        let entries =
            [self.folder.path().to_owned()].into_iter().chain(std::env::split_paths(&path));
        let path = std::env::join_paths(entries).map_err(|why| unusable(io::Error::other(why)))?;
        gemini.env("PATH", path);
        Ok(())
    }

    /// Keeps the authorized command of the tool call `id` until its relay connects. Returns a
    /// command line that runs it, for a program that lets us replace the line.
    pub fn expect(&self, id: &str, authorized: AuthorizedCommand) -> String {
        let mut number = 0;
        self.server.commands.send_modify(|commands| {
            commands.last_number += 1;
            number = commands.last_number;
            commands.expected.retain(|expected| expected.id != id);
            commands.expected.push(Expected {
                id: id.to_owned(),
                number,
                waiting: Some(authorized),
            });
        });
        format!("{} --cleared {number}", self.start)
    }

    /// Waits until no command is running, and lets none start until the tool call `id` has finished.
    ///
    /// The program's file tools work outside the sandbox. A command that ran at the same time could
    /// replace a path by a link after the path has been judged.
    pub async fn hold_commands(&self, id: &str) {
        let hold = |commands: &mut CommandState| {
            let is_idle = commands.running == 0;
            if is_idle {
                commands.holding.insert(id.to_owned());
            }
            is_idle
        };
        self.stop.run_until_cancelled(self.server.change_when_possible(hold)).await;
    }

    /// Accounts for a tool call that the program reports as finished.
    ///
    /// If the program says that the command `has_run`, and it never arrived, then it ran outside our
    /// sandbox. That stops the step.
    pub fn finish(&self, program: &AgentProgram, id: &str, mut has_run: bool) -> Option<Arrival> {
        let mut found = None;
        self.server.commands.send_modify(|commands| {
            let waiting = commands
                .expected
                .iter()
                .find(|expected| expected.id == id)
                .map(|expected| &expected.waiting);
            if let Some(Some(AuthorizedCommand { command, .. })) = waiting {
                // Gemini CLI reports a command as completed even if it couldn't enter its folder.
                has_run &= command.folder.join(".").is_dir();
            }
            if matches!(waiting, Some(None)) {
                found = Some(Arrival::Expected);
            } else if has_run && commands.unexpected > 0 {
                commands.unexpected -= 1;
                found = Some(Arrival::Unexpected);
            }
            commands.holding.remove(id);
            commands.expected.retain(|expected| expected.id != id);
        });
        if has_run && found.is_none() && !self.stop.is_cancelled() {
            self.server.ctx.halt(program.sandbox_bypass_failure());
        }
        found
    }

    /// Ends the commands that are still running, and waits until they are gone.
    pub async fn close(self) {
        self.stop.cancel();
        let _ = self.listener.await;
    }
}

fn unusable(error: io::Error) -> Failure {
    Failure::Setup(format!(
        "can't set up the relay that runs this program's commands in the sandbox: {error}; \
         set TMPDIR to a folder with a short path, in which files may be executed"
    ))
}
