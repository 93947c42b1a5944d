//! The sandbox on macOS: a Seatbelt profile, which `sandbox-exec` applies.
//!
//! macOS has no private loopback. Commands share the machine's loopback, and the profile refuses
//! the ports on which a server was listening before the command started.

mod profile;

use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Range;
use std::path::Path;
use std::process::Command;

use self::profile::Profile;
use super::caches::Overlay;
use super::policy::{NetworkAccess, SandboxPolicy};
use super::{Endpoints, Mechanism};

pub const MECHANISMS: &[Mechanism] = &[Mechanism::Seatbelt];

/// The advice for the user if Seatbelt doesn't work.
pub const REMEDY: &str =
    "start harness-tui outside any other sandbox, because they can't be nested";

/// All proxies listen on these ports, and each command is refused all of them but its own. It could
/// otherwise use the proxy of a later command that has more rights.
const PROXY_PORTS: Range<u16> = 47_100..47_228;

/// There are no helper processes on this system.
pub fn run_if_helper() {}

/// The sandbox of a command that has been prepared but not yet spawned.
pub struct PendingSandbox {
    pub proxy_port: Option<u16>,
    proxy: Option<TcpListener>,
    network: SharedNetwork,
}

/// The ports that were in use when a background command started. All commands use the machine's
/// network on macOS. A later command that is refused only these ports can reach the background
/// command's servers.
#[derive(Clone, Debug, Default)]
pub struct SharedNetwork {
    ports_in_use: BTreeSet<u16>,
}

/// Returns a command that runs `argv` under `policy`.
pub fn confine(
    _: Mechanism,
    argv: &[String],
    policy: &SandboxPolicy,
    _: Option<&Overlays>,
    joined: Option<&SharedNetwork>,
    _: &Path,
) -> io::Result<(Command, PendingSandbox)> {
    let mut proxy = None;
    let mut refused = None;
    let mut network = SharedNetwork::default();
    if let NetworkAccess::Isolated { local_ports } = &policy.network {
        network = match joined {
            Some(joined) => joined.clone(),
            None => SharedNetwork { ports_in_use: ports_in_use(&["tcp", "udp"])? },
        };
        let mut ports = network.ports_in_use.clone();
        ports.extend(PROXY_PORTS);
        let listener = bind_proxy()?;
        let proxy_port = listener.local_addr()?.port();
        ports.retain(|port| !local_ports.contains(port) && *port != proxy_port);
        proxy = Some((proxy_port, listener));
        refused = Some(ports);
    }
    let Profile { text, parameters } = Profile::new(&policy.files, refused.as_ref());
    // The path is absolute, so that no `PATH` can substitute another program.
    let mut command = Command::new("/usr/bin/sandbox-exec");
    for parameter in parameters {
        command.arg("-D").arg(parameter);
    }
    command.args(["-p", &text, "--"]).args(argv);
    let (proxy_port, proxy) = proxy.unzip();
    Ok((command, PendingSandbox { proxy_port, proxy, network }))
}

impl PendingSandbox {
    pub fn wait(self) -> io::Result<Option<Endpoints>> {
        let Self { proxy, network, .. } = self;
        Ok(proxy.map(|proxy| Endpoints { proxy, forwarded: Vec::new(), refused: None, network }))
    }
}

pub fn bind_proxy() -> io::Result<TcpListener> {
    let addresses = PROXY_PORTS.map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    TcpListener::bind(addresses.collect::<Vec<_>>().as_slice())
}

/// The TCP ports on which a server of this machine is listening.
pub fn listening_ports() -> Vec<u16> {
    ports_in_use(&["tcp"]).into_iter().flatten().collect()
}

/// The ports on which servers wait for connections or packets of these protocols.
fn ports_in_use(protocols: &[&str]) -> io::Result<BTreeSet<u16>> {
    let mut ports = BTreeSet::new();
    for protocol in protocols {
        let listed = Command::new("/usr/sbin/netstat").args(["-an", "-p", protocol]).output()?;
        let port = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, _, _, local, "*.*"] | [_, _, _, local, _, "LISTEN"] => {
                local.rsplit('.').next()?.parse::<u16>().ok()
            }
            _ => None,
        };
        ports.extend(crate::text::decode(&listed.stdout).lines().filter_map(port));
    }
    Ok(ports)
}

/// macOS has no overlay file system, so there is no value of this type.
#[derive(Debug)]
pub enum Overlays {}

impl Overlays {
    pub fn mount(_: &[Overlay]) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn path_from_outside(&self, folder: &Path) -> std::path::PathBuf {
        folder.to_owned()
    }

    pub fn is_mounted(&self, _: &Path) -> bool {
        match *self {}
    }
}

/// Seatbelt doesn't tell which connections it refused, so there is no value of this type.
#[derive(Debug)]
pub enum RefusedPorts {}

impl RefusedPorts {
    pub fn collect(self) -> BTreeSet<u16> {
        match self {}
    }
}
