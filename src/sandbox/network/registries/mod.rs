//! The package registries that a project uses, which its commands reach without an ask.
//!
//! The registries are found in the user's checkout, the user's package manager settings, the
//! installed package managers themselves, and the hosts that the set-up has contacted. A registry
//! is only a name that needs no ask: whether its address may be reached is checked as for any other
//! host.

mod checkout;
mod contacted;
mod ecosystems;
mod fields;
mod probe;
mod settings;

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use futures::future::join_all;
use jiff::Timestamp;
use tokio::sync::{OnceCell, watch};
use tokio::task::spawn_blocking;
use tokio_util::task::AbortOnDropHandle;

use self::checkout::CheckoutScan;
use self::ecosystems::{ECOSYSTEMS, Ecosystem};
pub use self::settings::proxy as configured_proxy;
use super::destination::Destination;
use super::policy::NetworkPolicy;
use super::upstream::Upstream;
use super::{UserEnvironment, lock};
use crate::config::Locations;

/// The registries of one run. Each source is read when it is first needed, and then kept.
pub struct Registries {
    discovery: Arc<Discovery>,
    started: Timestamp,
    /// What the user's own settings name, for all ecosystems.
    named_by_user: OnceLock<BTreeSet<Destination>>,
    checkout: OnceCell<CheckoutScan>,
    probes: OnceLock<AbortOnDropHandle<()>>,
    contacted_file: PathBuf,
    /// The hosts that were read from `contacted_file`, and those that this run's set-up has
    /// contacted.
    contacted: Mutex<BTreeSet<String>>,
}

/// The inputs and the results of the search for registries, which the probes' task shares.
struct Discovery {
    user_env: UserEnvironment,
    locations: Locations,
    policy: Arc<NetworkPolicy>,
    upstream: Arc<Upstream>,
    found: watch::Sender<DiscoveredHosts>,
}

#[derive(Default)]
struct DiscoveredHosts {
    /// The hosts as `Destination` displays them, so that a registry is the same on the ports 80 and
    /// 443.
    hosts: BTreeSet<String>,
    is_complete: bool,
}

impl Discovery {
    fn add(&self, registries: impl IntoIterator<Item = Destination>) {
        let hosts = registries.into_iter().map(|registry| registry.to_string());
        self.found.send_modify(|found| found.hosts.extend(hosts));
    }
}

impl Registries {
    pub fn new(
        user_env: UserEnvironment,
        locations: Locations,
        policy: Arc<NetworkPolicy>,
        upstream: Arc<Upstream>,
        contacted_file: PathBuf,
    ) -> Self {
        let found = watch::Sender::default();
        Self {
            discovery: Arc::new(Discovery { user_env, locations, policy, upstream, found }),
            started: Timestamp::now(),
            named_by_user: OnceLock::new(),
            checkout: OnceCell::new(),
            probes: OnceLock::new(),
            contacted_file,
            contacted: Mutex::default(),
        }
    }

    /// The ports of the registries on this machine's loopback that the user's own settings name.
    pub fn local_ports(&self) -> impl Iterator<Item = u16> {
        let is_local = |registry: &&Destination| {
            let addresses = registry.known_addresses().unwrap_or_default();
            addresses.iter().any(|address| address.is_loopback() || address.is_unspecified())
        };
        self.named_by_user().iter().filter(is_local).map(|registry| registry.port)
    }

    /// Whether the user's own settings name this registry. Only then may it be on this machine.
    pub fn is_named_by_user(&self, to: &Destination) -> bool {
        self.named_by_user().contains(to)
    }

    /// Whether a destination is one of the project's registries. The cheapest sources are tried
    /// first, so that no program runs if a file has the answer.
    pub async fn contains(&self, to: &Destination) -> bool {
        let host = to.to_string();
        let mut found = self.discovery.found.subscribe();
        if found.borrow().hosts.contains(&host) || self.was_contacted(&host).await {
            return true;
        }
        let checkout = self.checkout.get_or_init(|| self.read_files()).await;
        if found.borrow().hosts.contains(&host) {
            return true;
        }
        self.probes.get_or_init(|| self.start_probes(checkout));
        let settled =
            found.wait_for(|found| found.is_complete || found.hosts.contains(&host)).await;
        settled.is_ok_and(|found| found.hosts.contains(&host))
    }

    /// Notes that the set-up has contacted a host, which counts as a registry from now on.
    pub async fn record_contact(&self, to: &Destination) {
        let host = to.to_string();
        let file = self.contacted_file.clone();
        if lock(&self.contacted).insert(host.clone()) {
            // If the file can't be written, a later run asks about the host.
            let _ = spawn_blocking(move || contacted::add(&file, host)).await;
        }
    }

    fn named_by_user(&self) -> &BTreeSet<Destination> {
        let Discovery { user_env, locations, .. } = &*self.discovery;
        self.named_by_user.get_or_init(|| {
            ECOSYSTEMS
                .iter()
                .flat_map(|ecosystem| settings::registries(ecosystem, user_env, &locations.home))
                .collect()
        })
    }

    async fn was_contacted(&self, host: &str) -> bool {
        if lock(&self.contacted).contains(host) {
            return true;
        }
        let file = self.contacted_file.clone();
        let stored = spawn_blocking(move || contacted::read(&file)).await.unwrap_or_default();
        let mut contacted = lock(&self.contacted);
        contacted.extend(stored);
        contacted.contains(host)
    }

    async fn read_files(&self) -> CheckoutScan {
        let discovery = self.discovery.clone();
        let started = self.started;
        let read = move || {
            let Discovery { user_env, locations, .. } = &*discovery;
            let checkout = CheckoutScan::read(locations, started);
            discovery.add(checkout.registries.iter().cloned());
            for ecosystem in used_by(&checkout) {
                discovery.add(settings::registries(ecosystem, user_env, &locations.home));
            }
            checkout
        };
        spawn_blocking(read).await.unwrap_or_default()
    }

    /// Starts the probes in a task of their own, so that they outlast the command that needed them
    /// first.
    fn start_probes(&self, checkout: &CheckoutScan) -> AbortOnDropHandle<()> {
        let probes: Vec<_> = used_by(checkout)
            .flat_map(|ecosystem| ecosystem.probes)
            .filter(|probe| probe.only_with.is_empty() || checkout.has_any(probe.only_with))
            .collect();
        let discovery = self.discovery.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            // If a probe fails, the operator is simply asked about its hosts.
            join_all(probes.into_iter().map(|probe| probe::run(probe, &discovery))).await;
            discovery.found.send_modify(|found| found.is_complete = true);
        }))
    }
}

impl fmt::Debug for Registries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registries").finish_non_exhaustive()
    }
}

fn used_by(checkout: &CheckoutScan) -> impl Iterator<Item = &'static Ecosystem> {
    ECOSYSTEMS.into_iter().filter(|ecosystem| checkout.has_any(ecosystem.markers))
}
