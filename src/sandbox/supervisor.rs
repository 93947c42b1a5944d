//! The hub's side of one sandboxed command: serving its network, and reporting what was denied.

use std::collections::BTreeSet;
use std::io;
use std::net::TcpListener;

use tokio::sync::watch;

use super::network::{Blocked, Gateway, Traffic};
use super::policy::Files;
use super::{Denial, Privilege, system};

/// The sockets on which a command reaches the hub.
pub(super) struct Endpoints {
    pub proxy: TcpListener,
    /// Each stands for the port with the same number on this machine.
    pub forwarded: Vec<TcpListener>,
    pub refused: Option<system::RefusedPorts>,
}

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

pub(super) struct Pending {
    pub starting: system::Starting,
    pub gateway: Gateway,
    pub privilege: Privilege,
    /// The proxy of a command with an open network, which only notes the hosts that it contacts.
    pub open_proxy: Option<TcpListener>,
}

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
        let Some(Pending { starting, gateway, privilege, open_proxy }) = self.pending.take() else {
            return Ok(());
        };
        let endpoints = tokio::task::spawn_blocking(|| starting.wait()).await??;
        if let Some(Endpoints { proxy, forwarded, refused }) = endpoints {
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

    /// Waits for any open ask, and returns what the sandbox kept from the command.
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
