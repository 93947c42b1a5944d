//! The hub's side of one sandboxed command: serving its network, and reporting what was denied.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::TcpListener;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::watch;
use tokio_util::sync::DropGuard;

use super::network::{AttemptNetwork, BlockedConnection, CommandProxy, forward_ports};
use super::policy::FilePolicy;
use super::{Denial, Privilege, system};

/// The sockets on which a command reaches the hub.
pub(super) struct Endpoints {
    pub proxy: TcpListener,
    /// The listeners to forward, each to the port with the same number on this machine.
    pub forwarded: Vec<TcpListener>,
    pub refused: Option<system::RefusedPorts>,
    /// The handle with which other commands can join the command's network.
    pub network: system::SharedNetwork,
}

/// The networks of an attempt's background commands, which its later commands join.
///
/// There is one for each set of this machine's ports that commands may reach. If commands with
/// different rights shared a network, one in the background could use the ports of a later one.
#[derive(Clone, Debug, Default)]
pub(super) struct SharedNetworks(Arc<Mutex<BTreeMap<Vec<u16>, SharedNetworkEntry>>>);

#[derive(Debug)]
struct SharedNetworkEntry {
    network: Arc<system::SharedNetwork>,
    /// Keeps this machine's ports forwarded, also after the command that made the network has
    /// ended.
    _forwarding: DropGuard,
}

impl SharedNetworks {
    pub fn find(&self, local_ports: &[u16]) -> Option<Arc<system::SharedNetwork>> {
        let networks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        networks.get(local_ports).map(|shared| shared.network.clone())
    }

    fn add(&self, local_ports: Vec<u16>, network: system::SharedNetwork, forwarding: DropGuard) {
        let shared = SharedNetworkEntry { network: Arc::new(network), _forwarding: forwarding };
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(local_ports, shared);
    }
}

/// Serves the network of one sandboxed command, and reports what the sandbox denied it.
///
/// Call [`Supervisor::connect`] once the command is spawned, and [`Supervisor::finish`] once it has
/// ended. The default value is for a command without a sandbox.
#[derive(Default)]
pub struct Supervisor {
    pub(super) pending: Option<PendingCommand>,
    pub(super) files: Option<FilePolicy>,
    proxy: Option<CommandProxy>,
    /// The ports to report on, if the command has no way to the network but the proxy.
    isolated: Option<IsolatedPorts>,
}

/// What a [`Supervisor`] needs in order to serve a command once it is spawned.
pub(super) struct PendingCommand {
    pub sandbox: system::PendingSandbox,
    pub attempt_network: AttemptNetwork,
    pub privilege: Privilege,
    /// The proxy of a command with an open network, which only notes the hosts that it contacts.
    pub open_proxy: Option<TcpListener>,
    /// Where the command's network is kept, if later commands are to join it.
    pub share_in: Option<SharedNetworks>,
}

/// What is needed to tell which local ports an isolated command tried to reach in vain.
struct IsolatedPorts {
    open_ports: Vec<u16>,
    refused: Option<system::RefusedPorts>,
}

impl Supervisor {
    pub(super) fn new(pending: PendingCommand, files: FilePolicy) -> Self {
        Self { pending: Some(pending), files: Some(files), proxy: None, isolated: None }
    }

    /// Waits until the sandbox is in force, and starts to serve the command's connections.
    pub async fn connect(&mut self) -> io::Result<()> {
        let Some(PendingCommand { sandbox, attempt_network, privilege, open_proxy, share_in }) =
            self.pending.take()
        else {
            return Ok(());
        };
        let wait_result = tokio::task::spawn_blocking(|| sandbox.wait()).await?;
        let endpoints = wait_result?;
        if let Some(Endpoints { proxy, mut forwarded, refused, network }) = endpoints {
            if let Some(networks) = share_in {
                let forwarding = forward_ports(std::mem::take(&mut forwarded))?;
                networks.add(attempt_network.local_ports(privilege), network, forwarding);
            }
            self.proxy = Some(attempt_network.serve(privilege, proxy, forwarded)?);
            self.isolated =
                Some(IsolatedPorts { open_ports: attempt_network.local_ports(privilege), refused });
        } else if let Some(proxy) = open_proxy {
            self.proxy = Some(attempt_network.serve(privilege, proxy, Vec::new())?);
        }
        Ok(())
    }

    /// True while the command waits for the operator to allow a host.
    pub fn asking(&self) -> Option<watch::Receiver<bool>> {
        self.proxy.as_ref().map(CommandProxy::asking)
    }

    /// Waits for any open ask, and returns what the sandbox denied the command.
    pub async fn finish(self, output: &str, succeeded: bool) -> Vec<Denial> {
        let mut blocked = BTreeSet::new();
        if let Some(command_proxy) = self.proxy {
            blocked.extend(command_proxy.finish().await);
        }
        let mut direct = None;
        if let Some(IsolatedPorts { open_ports, refused }) = self.isolated {
            let tried = match refused {
                Some(refused) => refused.collect(),
                None if succeeded => BTreeSet::new(),
                None => output.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).collect(),
            };
            if !tried.is_empty() {
                let closed = system::listening_ports().into_iter();
                let closed =
                    closed.filter(|port| tried.contains(port) && !open_ports.contains(port));
                blocked.extend(closed.map(BlockedConnection::Port));
            }
            if !succeeded {
                direct = Denial::find_direct_connection(output);
            }
        }
        let file = self.files.and_then(|files| Denial::find_file(output, succeeded, &files));
        blocked.into_iter().map(Denial::Connection).chain(direct).chain(file).collect()
    }
}
