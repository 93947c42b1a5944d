//! Decides whether a command may reach a destination, and asks the operator if no setting or rule
//! decides.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::destination::{AddressScope, Destination};
use super::proxy::{ConnectError, Connector};
use super::upstream::{Connection, Protocol};
use super::{AttemptNetwork, BlockedConnection, PermissionCallback, lock};
use crate::sandbox::Privilege;
use crate::turn::{PermissionDecision, PermissionRequest};

/// The most hosts that one command may ask about. A command that tries many, as a link checker
/// does, must not flood the operator's inbox.
const MAX_ASKS: usize = 16;
/// How many refusals are reported for one command.
const MAX_BLOCKED: usize = 64;

/// The operator's answer about a host, which any number of connections can await.
type SharedAnswer = Shared<BoxFuture<'static, PermissionDecision>>;

/// The asks of one attempt, by host. Its commands and their connections share them.
pub struct AttemptAsks {
    ask_operator: Option<PermissionCallback>,
    answers: Mutex<BTreeMap<String, SharedAnswer>>,
    pub(super) allows_every_host: AtomicBool,
}

impl AttemptAsks {
    pub fn new(ask_operator: Option<PermissionCallback>) -> Self {
        Self { ask_operator, answers: Mutex::default(), allows_every_host: AtomicBool::new(false) }
    }

    fn has_allowed(&self, host: &str) -> bool {
        lock(&self.answers).get(host).and_then(Shared::peek) == Some(&PermissionDecision::Allow)
    }

    /// Joins the ask that is open for the same host, or else opens one.
    fn answer(&self, permission: PermissionRequest) -> Option<SharedAnswer> {
        let ask_operator = self.ask_operator.clone()?;
        let mut answers = lock(&self.answers);
        let was_denied =
            |answer: &&SharedAnswer| matches!(answer.peek(), Some(PermissionDecision::Deny { .. }));
        if let Some(answer) = answers.get(&permission.subject).filter(|answer| !was_denied(answer))
        {
            return Some(answer.clone());
        }
        let host = permission.subject.clone();
        let answer = async move { ask_operator(permission).await }.boxed().shared();
        answers.insert(host, answer.clone());
        Some(answer)
    }
}

impl fmt::Debug for AttemptAsks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AttemptAsks").finish_non_exhaustive()
    }
}

/// Allows or refuses each connection of one command, and records the refusals.
pub struct ConnectionFilter {
    attempt: AttemptNetwork,
    privilege: Privilege,
    state: Mutex<FilterState>,
    open_asks: Arc<OpenAsks>,
}

#[derive(Default)]
struct FilterState {
    asks: BTreeMap<String, CommandAsk>,
    blocked: BTreeSet<BlockedConnection>,
}

/// One command's ask about one host.
struct CommandAsk {
    answer: SharedAnswer,
    /// Whether a connection has received the answer. If none has, the command gave up before the
    /// operator answered.
    was_used: bool,
    /// The task that waits for the answer, even when no connection is waiting any longer.
    _waiter: AbortOnDropHandle<()>,
}

/// Counts a command's open asks, and publishes whether there are any.
struct OpenAsks {
    count: Mutex<usize>,
    any: watch::Sender<bool>,
}

impl OpenAsks {
    fn add(&self, change: isize) {
        let mut count = lock(&self.count);
        *count = count.saturating_add_signed(change);
        let is_any_open = *count > 0;
        self.any.send_if_modified(|any| std::mem::replace(any, is_any_open) != is_any_open);
    }
}

impl ConnectionFilter {
    pub fn new(attempt: AttemptNetwork, privilege: Privilege) -> Self {
        let open_asks = OpenAsks { count: Mutex::new(0), any: watch::Sender::new(false) };
        Self { attempt, privilege, state: Mutex::default(), open_asks: Arc::new(open_asks) }
    }

    pub fn asking(&self) -> watch::Receiver<bool> {
        self.open_asks.any.subscribe()
    }

    /// Waits for the open asks, and returns all that was blocked, in order.
    pub async fn finish(&self) -> Vec<BlockedConnection> {
        let FilterState { asks, mut blocked } = std::mem::take(&mut *lock(&self.state));
        for (host, ask) in asks {
            match ask.answer.await {
                PermissionDecision::Allow if ask.was_used => {}
                PermissionDecision::Allow => {
                    blocked.insert(BlockedConnection::HostAllowedLate(host));
                }
                PermissionDecision::Deny { reason } => {
                    blocked.insert(BlockedConnection::Host { host, reason });
                }
            }
        }
        self.open_asks.add(isize::MIN);
        blocked.into_iter().collect()
    }

    async fn check_and_connect(
        &self,
        to: &Destination,
        protocol: Protocol,
    ) -> Result<Connection, ConnectError> {
        let network = &self.attempt.run;
        let refuse = |reason| {
            ConnectError::Blocked(BlockedConnection::Host { host: to.to_string(), reason })
        };
        if let Some(rule) = network.policy.deny_rule(to) {
            return Err(refuse(format!("the rule `{rule}` denies it")));
        }
        // A name is looked up only once it is allowed, because the lookup itself carries data out.
        if matches!(to.known_scope(), None | Some(AddressScope::Remote)) {
            self.check_host(to).await.map_err(refuse)?;
        }
        let route =
            network.upstream.route(to, protocol).await.map_err(ConnectError::Unreachable)?;
        let mut is_remote = true;
        for &address in &route.addresses {
            is_remote &= self.check_address(to, address).map_err(ConnectError::Blocked)?
                == AddressScope::Remote;
        }
        let route = if is_remote { route } else { route.without_proxy() };
        let connection = route.connect(to, protocol).await.map_err(ConnectError::Unreachable)?;
        if let Some(registries) = &network.registries
            && self.privilege == Privilege::Logins
            && is_remote
        {
            registries.record_contact(to).await;
        }
        Ok(connection)
    }

    /// Checks a host against the rules and settings, and asks the operator if necessary. The error
    /// is the reason for the refusal.
    async fn check_host(&self, to: &Destination) -> Result<(), String> {
        let network = &self.attempt.run;
        let host = to.to_string();
        if self.privilege == Privilege::Logins {
            return Ok(());
        }
        if self.attempt.asks.has_allowed(&host) {
            self.mark_used(&host);
            return Ok(());
        }
        let (reason, rules) = match network.policy.ask_rule(to) {
            // An ask rule beats an allow rule, so "always" would have no effect.
            Some(rule) => (format!("the rule `{rule}` asks about it"), Vec::new()),
            None if self.attempt.asks.allows_every_host.load(Ordering::Relaxed) => return Ok(()),
            None if network.policy.allows(to) || self.is_registry(to).await => return Ok(()),
            None => (
                "it is not in `sandbox.hosts`, and not a package registry of this project".into(),
                vec![PermissionRequest::network_rule(&host)],
            ),
        };
        let decision = self.ask(&host, reason, rules)?.await;
        self.mark_used(&host);
        match decision {
            PermissionDecision::Allow => Ok(()),
            PermissionDecision::Deny { reason } => Err(reason),
        }
    }

    async fn is_registry(&self, to: &Destination) -> bool {
        match self.attempt.registries() {
            Some(registries) => registries.contains(to).await,
            None => false,
        }
    }

    fn mark_used(&self, host: &str) {
        if let Some(ask) = lock(&self.state).asks.get_mut(host) {
            ask.was_used = true;
        }
    }

    /// Opens an ask about `host`, or returns the one that this command has already opened. The
    /// error says why the operator can't be asked.
    fn ask(&self, host: &str, reason: String, rules: Vec<String>) -> Result<SharedAnswer, String> {
        static NEXT_CALL: AtomicU64 = AtomicU64::new(1);
        let mut state = lock(&self.state);
        if let Some(ask) = state.asks.get(host) {
            return Ok(ask.answer.clone());
        }
        if state.asks.len() >= MAX_ASKS {
            return Err(format!("the command has already asked about {MAX_ASKS} other hosts"));
        }
        let permission = PermissionRequest {
            call: format!("network-{}", NEXT_CALL.fetch_add(1, Ordering::Relaxed)),
            tool: PermissionRequest::NETWORK.into(),
            subject: host.into(),
            reason: reason.clone(),
            rules,
            diff: None,
        };
        let answer = self.attempt.asks.answer(permission).ok_or(reason)?;
        let awaited = answer.clone();
        let open_asks = self.open_asks.clone();
        open_asks.add(1);
        let waiter = AbortOnDropHandle::new(tokio::spawn(async move {
            awaited.await;
            open_asks.add(-1);
        }));
        let ask = CommandAsk { answer: answer.clone(), was_used: false, _waiter: waiter };
        state.asks.insert(host.into(), ask);
        Ok(answer)
    }

    /// Checks one of the addresses of a destination whose name, if it has one, is allowed.
    fn check_address(
        &self,
        to: &Destination,
        address: IpAddr,
    ) -> Result<AddressScope, BlockedConnection> {
        let network = &self.attempt.run;
        let refuse = |reason| Err(BlockedConnection::Host { host: to.to_string(), reason });
        let is_open = || {
            self.privilege == Privilege::Logins
                || self.attempt.local_ports(self.privilege).contains(&to.port)
                || self
                    .attempt
                    .registries()
                    .is_some_and(|registries| registries.is_named_by_user(to))
        };
        if let Some(rule) = network.policy.deny_rule(&Destination::of_address(address, to.port)) {
            return refuse(format!("the rule `{rule}` denies its address"));
        }
        match AddressScope::of(address) {
            AddressScope::ThisMachine if !is_open() => Err(BlockedConnection::Port(to.port)),
            AddressScope::LinkLocal if !network.policy.lists_address(address, to.port) => {
                refuse(format!("the address {address} is link-local, and isn't listed by itself"))
            }
            scope
            @ (AddressScope::ThisMachine | AddressScope::LinkLocal | AddressScope::Remote) => {
                Ok(scope)
            }
        }
    }
}

impl Connector for ConnectionFilter {
    fn connect<'a>(
        &'a self,
        to: &'a Destination,
        protocol: Protocol,
    ) -> BoxFuture<'a, Result<Connection, ConnectError>> {
        Box::pin(async move {
            let connection = self.check_and_connect(to, protocol).await;
            if let Err(ConnectError::Blocked(blocked)) = &connection {
                let mut state = lock(&self.state);
                if state.blocked.len() < MAX_BLOCKED {
                    state.blocked.insert(blocked.clone());
                }
            }
            connection
        })
    }
}
