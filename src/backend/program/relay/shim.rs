//! A script named `bash` that starts the relay, for programs that let us choose only their shell.

use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::io::{self, Write as _};
use std::os::unix::fs::OpenOptionsExt as _;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

/// Gemini CLI starts every command of its shell tool with this, and then sets a trap.
const GEMINI_START: &str = "shopt -u ";
const GEMINI_TRAP: &str = "\n(\n  trap 'jobs -p > \"$_bgpids_file\"' EXIT\n";
const GEMINI_END: &str = "\n)\n__code=$?\nexit $__code";

/// Writes a shim that relays every command, and returns its path. `relay` is the line that starts
/// the relay.
pub(super) fn write(folder: &Path, relay: &str) -> io::Result<PathBuf> {
    install(folder, &relay_last_argument(relay))
}

/// Writes a shim for the start of Gemini CLI's PATH, and returns its path.
///
/// The user's hooks, MCP servers and launcher scripts find it there too. It hands those to the
/// `bash` on `path`, and relays only the commands of the shell tool.
pub(super) fn write_for_gemini(folder: &Path, relay: &str, path: &OsStr) -> io::Result<PathBuf> {
    let relay = relay_last_argument(relay);
    let path = quote(path)?;
    let script = format!(
        "case \"$GEMINI_CLI_IN_SHELL:$2\" in 1:* | *:'{GEMINI_START}'*)\n{relay}\nesac\n\
         bash=$(PATH={path}; command -v bash) && exec \"$bash\" \"$@\""
    );
    install(folder, &script)
}

/// The model's own command line inside what a program passed to the shim. A script in any other
/// form is returned whole, so that all of it is judged.
pub(super) fn command_line(script: &str) -> &str {
    let wrapped = script.strip_prefix(GEMINI_START).and_then(|rest| rest.strip_suffix(GEMINI_END));
    wrapped.and_then(|rest| rest.split_once(GEMINI_TRAP)).map_or(script, |(_, line)| line)
}

pub(super) fn quote(word: &OsStr) -> io::Result<String> {
    let quoted = word.to_str().and_then(|word| shlex::try_quote(word).ok());
    let unfit = || io::Error::other(format!("{} is not valid text", word.display()));
    quoted.map(String::from).ok_or_else(unfit)
}

fn relay_last_argument(relay: &str) -> String {
    format!("for script do :; done\nexec {relay} --script=\"$script\"")
}

fn install(folder: &Path, script: &str) -> io::Result<PathBuf> {
    let path = folder.join("bash");
    let mut file = OpenOptions::new().write(true).create_new(true).mode(0o700).open(&path)?;
    writeln!(file, "#!/bin/sh\n{script}")?;
    // On a file system that is mounted `noexec`, a program would fall back to the real shell.
    access(&path, Access::EXEC_OK)?;
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_known_wrapper_is_taken_off() {
        let wrapped = format!("shopt -u extglob; _bgpids_file=/t{GEMINI_TRAP}ls\npwd{GEMINI_END}");
        assert_eq!(command_line(&wrapped), "ls\npwd");
        let longer = format!("{wrapped}; rm x");
        assert_eq!(command_line(&longer), longer);
    }
}
