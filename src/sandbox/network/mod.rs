//! The only way from a sandboxed command to the network: an HTTP proxy, and forwarded local ports.
//!
//! There are three lifetimes. A [`RunNetwork`] lasts for a run, and knows what the settings allow
//! and which package registries the project uses. An [`AttemptNetwork`] lasts for an attempt, and
//! remembers the hosts that the operator has allowed once. A [`CommandProxy`] lasts for a command,
//! and reports what was blocked.
//!
//! The proxy doesn't look inside TLS, so programs check certificates as they do outside the
//! sandbox.

mod destination;
mod filter;
mod listen;
mod policy;
mod proxy;
mod registries;
mod upstream;
mod user_environment;
mod variables;

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, io};

use futures::future::BoxFuture;
use tokio::sync::watch;
use tokio_util::sync::DropGuard;

use self::filter::{AttemptAsks, ConnectionFilter};
pub(super) use self::listen::forward_ports;
use self::policy::NetworkPolicy;
use self::registries::{Registries, configured_proxy};
use self::upstream::Upstream;
pub use self::user_environment::{Resolver, UserEnvironment};
pub use self::variables::proxy_variables;
use super::Privilege;
use crate::config::{Config, Locations};
use crate::permissions::Rules;
use crate::turn::{PermissionDecision, PermissionRequest};

/// A callback that asks the operator for permission, and resolves to the answer.
pub type PermissionCallback =
    Arc<dyn Fn(PermissionRequest) -> BoxFuture<'static, PermissionDecision> + Send + Sync>;

/// The hosts and ports that the commands of one run may reach.
#[derive(Debug)]
pub struct RunNetwork {
    policy: Arc<NetworkPolicy>,
    /// The project's package registries, or `None` for a network that allows nothing.
    registries: Option<Registries>,
    upstream: Arc<Upstream>,
    /// Whether the run is an evaluation's attempt, whose commands usually reach no registry.
    is_sealed: bool,
}

impl RunNetwork {
    /// Creates the network of a run. `contacted` is the file that lists the hosts which the user's
    /// set-up has contacted.
    pub fn new(
        locations: &Locations,
        config: &Config,
        rules: Arc<Rules>,
        contacted: PathBuf,
    ) -> Self {
        Self::with_environment(UserEnvironment::current(), locations, config, rules, contacted)
    }

    /// Like [`RunNetwork::new`], with the given environment and name service.
    pub fn with_environment(
        user_env: UserEnvironment,
        locations: &Locations,
        config: &Config,
        rules: Arc<Rules>,
        contacted: PathBuf,
    ) -> Self {
        let policy = Arc::new(NetworkPolicy::new(&config.sandbox, rules));
        let upstream =
            Arc::new(Upstream::new(&user_env, || configured_proxy(&user_env, locations)));
        let registries = Registries::new(
            user_env,
            locations.clone(),
            policy.clone(),
            upstream.clone(),
            contacted,
        );
        Self {
            policy,
            registries: Some(registries),
            upstream,
            is_sealed: config.sandbox.seal.is_some(),
        }
    }

    /// A network that allows no host and no port.
    pub fn closed() -> Self {
        let upstream = Arc::new(Upstream::new(&UserEnvironment::without_variables(), || None));
        Self { policy: Arc::default(), registries: None, upstream, is_sealed: false }
    }

    /// Returns the network for one attempt. Without `ask_operator`, a host that nothing allows is
    /// denied.
    pub fn for_attempt(
        self: &Arc<Self>,
        ask_operator: Option<PermissionCallback>,
    ) -> AttemptNetwork {
        AttemptNetwork {
            run: self.clone(),
            asks: Arc::new(AttemptAsks::new(ask_operator)),
            has_registries: !self.is_sealed,
        }
    }
}

/// The network access of one attempt's commands. Clones share the operator's answers.
#[derive(Clone, Debug)]
pub struct AttemptNetwork {
    run: Arc<RunNetwork>,
    asks: Arc<AttemptAsks>,
    has_registries: bool,
}

impl AttemptNetwork {
    /// Opens the project's package registries to the commands of a sealed attempt.
    pub fn with_registries(self) -> Self {
        Self { has_registries: true, ..self }
    }

    /// The package registries that commands may reach.
    fn registries(&self) -> Option<&Registries> {
        self.run.registries.as_ref().filter(|_| self.has_registries)
    }

    /// Stops asking about hosts that nothing else allows. Deny and ask rules still apply, and a
    /// sealed attempt stays as it is.
    pub fn allow_every_host(&self) {
        self.asks.allows_every_host.store(!self.run.is_sealed, Ordering::Relaxed);
    }

    /// The ports of this machine that a command may connect to, in ascending order.
    ///
    /// Every command gets the ports of the local registries that the user's own package manager
    /// settings name. `sandbox.ports` is only for commands that somebody has allowed.
    pub fn local_ports(&self, privilege: Privilege) -> Vec<u16> {
        let mut ports: Vec<_> =
            self.registries().into_iter().flat_map(Registries::local_ports).collect();
        if privilege > Privilege::Minimal {
            ports.extend(self.run.policy.ports());
        }
        ports.sort_unstable();
        ports.dedup();
        ports
    }

    /// Serves one command, on the current tokio runtime, until the result is finished or dropped.
    ///
    /// Each of the `forwarded` listeners leads to the same port on this machine's loopback.
    pub fn serve(
        &self,
        privilege: Privilege,
        proxy: TcpListener,
        forwarded: Vec<TcpListener>,
    ) -> io::Result<CommandProxy> {
        let filter = Arc::new(ConnectionFilter::new(self.clone(), privilege));
        let connections = listen::start(filter.clone(), proxy, forwarded)?;
        Ok(CommandProxy { filter, connections })
    }
}

/// The running proxy and port forwarding of one command. Dropping it closes their listeners and
/// connections.
pub struct CommandProxy {
    filter: Arc<ConnectionFilter>,
    connections: DropGuard,
}

impl CommandProxy {
    /// True while an ask of this command is open, so that the command's timeout can pause.
    pub fn asking(&self) -> watch::Receiver<bool> {
        self.filter.asking()
    }

    /// Closes the connections, waits for the command's open asks, and returns what was blocked.
    /// Call it after the command has ended.
    pub async fn finish(self) -> Vec<BlockedConnection> {
        drop(self.connections);
        self.filter.finish().await
    }
}

impl fmt::Debug for CommandProxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommandProxy").finish_non_exhaustive()
    }
}

/// A host or port that the sandbox kept a command from reaching. A host is written with its port,
/// unless that is 80 or 443.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BlockedConnection {
    /// A refused host. `reason` is a clause such as "the operator said no".
    Host { host: String, reason: String },
    /// The operator allowed the host after the command had given up. Running it again will work.
    HostAllowedLate(String),
    /// A port of this machine that isn't open to the command.
    Port(u16),
}

/// Says what happened and which setting changes it. This is also the text of the proxy's refusal.
impl fmt::Display for BlockedConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host { host, reason } => write!(
                f,
                "The sandbox blocked {host}: {}. The setting `sandbox.hosts` lists the hosts that \
                 commands may reach.",
                reason.trim_end_matches('.')
            ),
            Self::HostAllowedLate(host) => write!(
                f,
                "The operator allowed {host} after the command had stopped waiting. Run it again."
            ),
            Self::Port(port) => write!(
                f,
                "The sandbox blocked port {port} of this machine. The setting `sandbox.ports` opens \
                 a port to the check, and to commands that a rule or the operator has allowed."
            ),
        }
    }
}

/// Locks a mutex even if it is poisoned. That is safe because no update in this module can be left
/// half done.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
