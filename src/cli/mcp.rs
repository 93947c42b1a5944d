//! `mcp`: lists the MCP servers and logs in to them.
//!
//! With no subcommand, it joins an agent program's stdio to the memory server of the hub that
//! started it. It then has no rights of its own.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use futures::StreamExt as _;
use futures::stream::FuturesUnordered;

use super::console::print_entry;
use super::runtime::block_on;
use super::{Error, Global, Result, note, print};
use crate::backend::mcp::oauth::{self, Login};
use crate::backend::mcp::{SOCKET_VARIABLE, ServerLaunch, Servers, TOKEN_VARIABLE};
use crate::config::{BackendConfig, Catalog, McpSource, McpTransport, OAuthClient};
use crate::environment;
use crate::text::count;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Connect to each server, and say how many tools it has or what is wrong
    List,
    /// Log in to a server with OAuth, in a browser
    Login { server: String },
    /// Forget the login for a server
    Logout { server: String },
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let Some(command) = args.command else { return join_hub() };
    let catalog = global.catalog()?;
    let servers = Servers::new(&catalog.config, &environment::process_variable);
    match command {
        Command::List => block_on(list(&catalog, &servers)),
        Command::Login { server } => block_on(log_in(&catalog, &servers, &server)),
        Command::Logout { server } => {
            let (url, _) = address(&servers, &server)?;
            match oauth::log_out(url, &catalog.config.mcp_logins) {
                Ok(true) => print(format_args!("Logged out of {server}.")),
                Ok(false) => print(format_args!("There was no login for {server}.")),
                Err(cause) => Err(Error::failed(format!("can't remove the login: {cause}"))),
            }
        }
    }
}

async fn list(catalog: &Catalog, servers: &Servers) -> Result {
    if catalog.untrusted().is_some() {
        note("note: this project's settings are left out until `harness-tui trust`");
    }
    if let Some(file) = catalog.untrusted().and_then(|untrusted| untrusted.file_of_servers()) {
        print(format_args!(
            "The servers in {} are disabled until you run `harness-tui trust`.",
            file.display()
        ))?;
    } else if catalog.config.mcp.is_empty() {
        return print(
            "No MCP server is set up. Add one under [mcp] in the config, or to .mcp.json.",
        );
    }
    let keys = catalog.config.backends.values().flat_map(BackendConfig::key_variables);
    let env: Vec<_> = keys.map(|key| (key.to_owned(), None)).collect();
    let project = &catalog.locations.project;
    let launch = ServerLaunch { cwd: project, root: project, env: &env };
    let mut checks =
        FuturesUnordered::from_iter(catalog.config.mcp.iter().map(async |(name, server)| {
            (name, server.source, servers.connect_in(name, &launch).await)
        }));
    let mut failures = 0;
    while let Some((name, source, outcome)) = checks.next().await {
        let source = match source {
            McpSource::Config => "from the config",
            McpSource::Claude => "from Claude Code",
            McpSource::Project => "from .mcp.json",
            McpSource::Plugin => "from a plugin",
        };
        match outcome {
            Ok(connection) => {
                print(format_args!(
                    "{name}: ready, {}, {source}",
                    count(connection.tools().len(), "tool")
                ))?;
                connection.close().await;
            }
            Err(error) => {
                failures += 1;
                print_entry(&format!("{name}: not ready, {source}"), [&error.cause])?;
            }
        }
    }
    match failures {
        0 => Ok(()),
        _ => Err(Error::failed(format!("{} can't be used", count(failures, "server")))),
    }
}

async fn log_in(catalog: &Catalog, servers: &Servers, name: &str) -> Result {
    let failed = |cause| Error::failed(format!("can't log in to the MCP server `{name}`: {cause}"));
    let (url, client) = address(servers, name)?;
    let login = Login::begin(url, client, &catalog.config.mcp_logins).await.map_err(failed)?;
    print(format_args!("Open this page to log in:\n\n{}\n", login.page()))?;
    note("If your browser is on another machine, paste the address that it ends up at.");
    open_browser(login.page());
    let (paste, pasted) = tokio::sync::oneshot::channel();
    // A thread of its own, because a read of stdin can't be cancelled.
    std::thread::spawn(|| {
        let line =
            io::stdin().lines().map_while(io::Result::ok).find(|line| !line.trim().is_empty());
        line.map(|line| paste.send(line))
    });
    let callback = tokio::select! {
        callback = login.callback() => callback.map_err(|cause| failed(cause.to_string()))?,
        Ok(line) = pasted => line,
    };
    login.finish(&callback).await.map_err(failed)?;
    print(format_args!("Logged in to {name}."))
}

/// The page has been printed too, so it doesn't matter if this fails.
fn open_browser(page: &str) {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let mut command = std::process::Command::new(
        environment::process_variable("BROWSER").unwrap_or(usual.to_owned()),
    );
    // The server chose the address, and these programs would open a local file as readily.
    if page.starts_with("https://") || page.starts_with("http://") {
        let _ = command
            .arg(page)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
    }
}

fn address<'a>(servers: &'a Servers, name: &str) -> Result<(&'a str, &'a OAuthClient)> {
    match servers.transport(name).map_err(|error| Error::usage(error.to_string()))? {
        McpTransport::Http { url, oauth, .. } => Ok((url, oauth)),
        McpTransport::Stdio { .. } => {
            Err(Error::usage(format!("the MCP server `{name}` is a program, so it has no login"))
                .hint("give it its key in `env`"))
        }
    }
}

fn join_hub() -> Result {
    let (Some(socket), Ok(token)) =
        (std::env::var_os(SOCKET_VARIABLE), std::env::var(TOKEN_VARIABLE))
    else {
        return Err(Error::usage(
            "only the hub can start the memory server, for one turn of one agent",
        )
        .hint("to see your MCP servers, run `harness-tui mcp list`"));
    };
    let admitted = UnixStream::connect(socket).and_then(|mut hub| {
        writeln!(hub, "{token}")?;
        hub.read_exact(&mut [0])?;
        Ok((hub.try_clone()?, hub))
    });
    let (requests, responses) = admitted.map_err(|cause| {
        Error::failed(format!("no hub takes this ticket: {cause}"))
            .hint("a ticket ends with the turn that it was made for")
    })?;
    std::thread::spawn(move || {
        let _ = copy_stream(io::stdin(), &requests);
        requests.shutdown(Shutdown::Write)
    });
    // Whichever side hangs up, the work is over.
    let _ = copy_stream(responses, io::stdout());
    Ok(())
}

/// Copies a stream until it ends. `io::copy` would use splice, which on Linux can keep a pipe
/// locked while it waits for the socket.
fn copy_stream(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = [0; 8192];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            length => to.write_all(&buffer[..length])?,
        }
    }
}
