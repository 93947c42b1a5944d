//! Runs a program with a time limit, and without a terminal on which it could prompt.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group, setsid};

use super::{Error, Result};
use crate::{environment, text};

/// How much of a program's output an error quotes.
const QUOTED_BYTES: usize = 4000;
/// How long a program that is out of time has to remove its lock files.
const GRACE_PERIOD: Duration = Duration::from_secs(2);

/// How a program ended, and what it printed.
pub(super) struct Output {
    /// The program's name and its first argument, such as `git push`.
    pub command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The error for a failure whose cause isn't recognized.
    pub fn failure(&self) -> Error {
        let message = match self.stderr.trim() {
            "" => self.status.to_string(),
            stderr => excerpt(stderr),
        };
        Error::Failed { command: self.command.clone(), message }
    }
}

/// Shortens a program's output for an error message, and removes its colour codes.
pub(super) fn excerpt(output: &str) -> String {
    let plain = strip_ansi_escapes::strip_str(text::collapse_redrawn_lines(output));
    text::cut_middle(plain.trim(), QUOTED_BYTES).into_owned()
}

/// Runs `command` with `input` on its stdin. When `limit` has passed, it ends the program and its
/// children.
pub(super) fn run(mut command: Command, input: &[u8], limit: Duration) -> Result<Output> {
    let program = command.get_program().display().to_string();
    let subcommand = command.get_args().next().unwrap_or_default().display().to_string();
    let name = format!("{program} {subcommand}");
    match run_with_files(&mut command, input, limit) {
        Ok((Some(status), stdout, stderr)) => Ok(Output { command: name, status, stdout, stderr }),
        Ok((None, ..)) => Err(Error::TimedOut { command: name, limit }),
        Err(cause) => Err(Error::Io { program, cause }),
    }
}

/// Returns the exit status, unless the time ran out, and the text of stdout and stderr.
///
/// The streams are files, because a pipe would stay open for as long as a process that the program
/// leaves behind, such as ssh's shared connection.
fn run_with_files(
    command: &mut Command,
    input: &[u8],
    limit: Duration,
) -> io::Result<(Option<ExitStatus>, String, String)> {
    let mut stdin = tempfile::tempfile()?;
    stdin.write_all(input)?;
    stdin.rewind()?;
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    // A new session has no terminal, so ssh fails instead of asking for a passphrase.
    // SAFETY: between fork and exec this makes one async-signal-safe call and allocates nothing.
    #[allow(unsafe_code)]
    unsafe {
        command.pre_exec(|| Ok(setsid().map(drop)?));
    }
    environment::end_with_this_thread(command);

    let mut child = command.spawn()?;
    let group = Pid::from_child(&child);
    let (sender, ended) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(child.wait()))?;
    let status = ended.recv_timeout(limit).ok().transpose()?;
    if status.is_none() {
        let _ = kill_process_group(group, Signal::TERM);
        if ended.recv_timeout(GRACE_PERIOD).is_err() {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
    Ok((status, read_text(stdout)?, read_text(stderr)?))
}

fn read_text(mut file: File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(text::decode(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_never_ends_is_stopped() {
        let mut command = Command::new("sleep");
        command.arg("600");
        let outcome = run(command, b"", Duration::from_millis(10));
        assert!(matches!(outcome, Err(Error::TimedOut { .. })));
    }
}
