//! `relay`: stands in for one command of an agent program, while the hub runs it in the sandbox.

use std::io::{self, BufRead as _, BufReader, Write as _};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use super::{Error, Result};
use crate::backend::{RelayRequest, RelayResponse};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The hub's socket for this turn
    socket: PathBuf,
    /// The number under which the hub has cleared the command
    #[arg(long, conflicts_with = "script", required_unless_present = "script")]
    cleared: Option<u64>,
    /// What the program passed to its shell
    #[arg(long)]
    script: Option<String>,
}

pub(super) fn run(args: Args) -> Result {
    let RelayResponse { output, exit_code } = ask_hub(args).map_err(|cause| {
        Error::failed(format!("the hub did not run this command: {cause}"))
            .hint("a relay works only during the turn that it was made for")
    })?;
    // If the program has stopped reading, the exit code is all that is left to report.
    let _ = writeln!(io::stdout(), "{output}");
    std::process::exit(exit_code.into())
}

fn ask_hub(Args { socket, cleared, script }: Args) -> io::Result<RelayResponse> {
    let request = match cleared {
        Some(number) => RelayRequest::Cleared(number),
        None => RelayRequest::Script {
            text: script.unwrap_or_default(),
            folder: std::env::current_dir()?,
        },
    };
    // The connection stays open in both directions, because closing it cancels the command.
    let mut hub = UnixStream::connect(socket)?;
    writeln!(hub, "{}", serde_json::to_string(&request)?)?;
    let mut response = String::new();
    if BufReader::new(hub).read_line(&mut response)? == 0 {
        return Err(io::Error::other("it closed the connection"));
    }
    Ok(serde_json::from_str(&response)?)
}
