//! The hub's side of one sandboxed command: serving its network, and reporting what was denied.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::TcpListener;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::watch;
use tokio_util::sync::DropGuard;

use super::network::{Blocked, Gateway, Traffic, forward_ports};
use super::policy::Files;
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
pub(super) struct SharedNetworks(Arc<Mutex<BTreeMap<Vec<u16>, Shared>>>);

#[derive(Debug)]
struct Shared {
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
        let shared = Shared { network: Arc::new(network), _forwarding: forwarding };
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(local_ports, shared);
    }
}

/// Serves the network of one sandboxed command, and reports what the sandbox denied it.
///
/// Call [`Supervisor::connect`] once the command is spawned, and [`Supervisor::finish`] once it has
/// ended. The default value is for a command without a sandbox.
#[derive(Default)]
pub struct Supervisor {
    pub(super) pending: Option<Pending>,
    pub(super) files: Option<Files>,
    traffic: Option<Traffic>,
    /// Set if the command has no way to the network but the proxy.
    isolated: Option<Isolated>,
}

/// What a [`Supervisor`] needs in order to serve a command once it is spawned.
pub(super) struct Pending {
    pub starting: system::Starting,
    pub gateway: Gateway,
    pub privilege: Privilege,
    /// The proxy of a command with an open network, which only notes the hosts that it contacts.
    pub open_proxy: Option<TcpListener>,
    /// Where the command's network is kept, if later commands are to join it.
    pub share_in: Option<SharedNetworks>,
}

/// What is needed to tell which local ports an isolated command tried to reach in vain.
struct Isolated {
    open_ports: Vec<u16>,
    refused: Option<system::RefusedPorts>,
}

impl Supervisor {
    pub(super) fn new(pending: Pending, files: Files) -> Self {
        Self { pending: Some(pending), files: Some(files), traffic: None, isolated: None }
    }

    /// Waits until the sandbox is in force, and starts to serve the command's connections.
    pub async fn connect(&mut self) -> io::Result<()> {
        let Some(Pending { starting, gateway, privilege, open_proxy, share_in }) =
            self.pending.take()
        else {
            return Ok(());
        };
        let endpoints = tokio::task::spawn_blocking(|| starting.wait()).await??;
        if let Some(Endpoints { proxy, mut forwarded, refused, network }) = endpoints {
            if let Some(networks) = share_in {
                let forwarding = forward_ports(std::mem::take(&mut forwarded))?;
                networks.add(gateway.local_ports(privilege), network, forwarding);
            }
            self.traffic = Some(gateway.serve(privilege, proxy, forwarded)?);
            self.isolated = Some(Isolated { open_ports: gateway.local_ports(privilege), refused });
        } else if let Some(proxy) = open_proxy {
            self.traffic = Some(gateway.serve(privilege, proxy, Vec::new())?);
        }
        Ok(())
    }

    /// True while the command waits for the operator to allow a host.
    pub fn asking(&self) -> Option<watch::Receiver<bool>> {
        self.traffic.as_ref().map(Traffic::asking)
    }

    /// Waits for any open ask, and returns what the sandbox denied the command.
    pub async fn finish(self, output: &str, succeeded: bool) -> Vec<Denial> {
        let mut blocked = BTreeSet::new();
        if let Some(traffic) = self.traffic {
            blocked.extend(traffic.finish().await);
        }
        let mut direct = None;
        if let Some(Isolated { open_ports, refused }) = self.isolated {
            let tried = match refused {
                Some(refused) => refused.collect(),
                None if succeeded => BTreeSet::new(),
                None => output.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).collect(),
            };
            if !tried.is_empty() {
                let closed = system::listening_ports().into_iter();
                let closed =
                    closed.filter(|port| tried.contains(port) && !open_ports.contains(port));
                blocked.extend(closed.map(Blocked::Port));
            }
            direct = Denial::of_direct_connection(output).filter(|_| !succeeded);
        }
        let file = self.files.and_then(|files| Denial::of_file(output, succeeded, &files));
        blocked.into_iter().map(Denial::Connection).chain(direct).chain(file).collect()
    }
}
