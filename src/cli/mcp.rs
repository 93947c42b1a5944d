//! `mcp`: joins an agent program's stdio to the hub that started it. It has no rights of its own.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use super::{Error, Result};
use crate::backend::{MCP_SOCKET, MCP_TICKET};

pub(super) fn run() -> Result {
    let (Some(socket), Ok(ticket)) = (std::env::var_os(MCP_SOCKET), std::env::var(MCP_TICKET))
    else {
        return Err(Error::usage("only the hub can start this server, for one turn of one agent")
            .hint("to use the memory yourself, run `harness-tui memory`"));
    };
    let admitted = UnixStream::connect(socket).and_then(|mut hub| {
        writeln!(hub, "{ticket}")?;
        hub.read_exact(&mut [0])?;
        Ok((hub.try_clone()?, hub))
    });
    let (requests, responses) = admitted.map_err(|cause| {
        Error::failed(format!("no hub takes this ticket: {cause}"))
            .hint("a ticket ends with the turn that it was made for")
    })?;
    std::thread::spawn(move || {
        let _ = pass_on(io::stdin(), &requests);
        requests.shutdown(Shutdown::Write)
    });
    // Whichever side hangs up, the work is over.
    let _ = pass_on(responses, io::stdout());
    Ok(())
}

/// `io::copy` would splice, which on Linux can keep a pipe locked while it waits for the socket.
fn pass_on(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = [0; 8192];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            length => to.write_all(&buffer[..length])?,
        }
    }
}
