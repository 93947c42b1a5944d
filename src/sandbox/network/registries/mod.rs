//! The package registries that a project uses, which its commands reach without an ask.

mod contacted;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tokio::task::spawn_blocking;

use super::destination::Destination;
use super::upstream::Upstream;
use super::{Machine, lock};
use crate::catalog::Places;

#[derive(Debug)]
pub struct Registries {
    contacted_file: PathBuf,
    /// What has been read from that file, and what this run's set-up has contacted.
    contacted: Mutex<BTreeSet<String>>,
}

impl Registries {
    pub fn new(_: Machine, _: &Places, _: Arc<Upstream>, contacted_file: PathBuf) -> Self {
        Self { contacted_file, contacted: Mutex::default() }
    }

    pub fn local_ports(&self) -> Vec<u16> {
        Vec::new()
    }

    pub fn is_named_by_user(&self, _: &Destination) -> bool {
        false
    }

    pub async fn contains(&self, to: &Destination) -> bool {
        let (host, file) = (to.to_string(), self.contacted_file.clone());
        if lock(&self.contacted).contains(&host) {
            return true;
        }
        let stored = spawn_blocking(move || contacted::read(&file)).await.unwrap_or_default();
        let mut contacted = lock(&self.contacted);
        contacted.extend(stored);
        contacted.contains(&host)
    }

    /// Notes that the set-up has contacted a host, which counts as a registry from now on.
    pub async fn record_contact(&self, to: &Destination) {
        let (host, file) = (to.to_string(), self.contacted_file.clone());
        if lock(&self.contacted).insert(host.clone()) {
            // If the file can't be written, a later run asks about the host.
            let _ = spawn_blocking(move || contacted::add(&file, host)).await;
        }
    }
}
