//! The `ssh` command that reaches a machine.

use tokio::process::Command;

use super::HOST_COMMAND;
use crate::config::SshHost;

/// These override the user's ssh config, which decides everything else.
const OPTIONS: &[&str] = &[
    // A link is opened in the background, where nobody could type a password.
    "BatchMode=yes",
    "ConnectTimeout=10",
    "Compression=yes",
    // Agents on the host must not be able to use the user's ssh keys, display or ports.
    "ForwardAgent=no",
    "ForwardX11=no",
    "ClearAllForwardings=yes",
    // A config that is meant for interactive logins would garble the messages.
    "RequestTTY=no",
    "RemoteCommand=none",
];

pub(super) fn command(SshHost { destination, program }: &SshHost) -> Command {
    let mut ssh = Command::new("ssh");
    ssh.args(OPTIONS.iter().flat_map(|option| ["-o", option]));
    // Only a login shell reads the profile in which people set their PATH and their keys.
    let remote = format!(r#"exec "$SHELL" -l -c 'exec {program} {HOST_COMMAND}'"#);
    ssh.args(["--", destination, &remote]);
    ssh
}
