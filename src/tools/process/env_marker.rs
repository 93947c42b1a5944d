//! An environment variable that all processes of a tree inherit. It identifies them even after they
//! have left the session or lost their parent.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use sha2::{Digest as _, Sha256};
use tokio::process::Command;

use super::{MARKER_VARIABLE, Process};

static TREES: AtomicU64 = AtomicU64::new(0);
static THIS_HUB: LazyLock<Option<HubProcess>> = LazyLock::new(|| {
    let Process { id, started, .. } = Process::find(std::process::id().cast_signed())?;
    let namespace = std::fs::read_link("/proc/self/ns/pid").ok()?;
    let digest = Sha256::digest(format!("{namespace:?} {:?}", etcetera::home_dir().ok()));
    Some(HubProcess { namespace_hash: u64::from_le_bytes(*digest.first_chunk()?), id, started })
});

/// The process that started a tree.
#[derive(Clone, Copy, PartialEq)]
struct HubProcess {
    /// A hash of the hub's PID namespace and its user's home folder. The process id has a meaning
    /// only in that namespace.
    namespace_hash: u64,
    id: i32,
    /// The start time, which tells the hub from a later process with the same id.
    started: u64,
}

/// The value of the variable, which names one tree of one hub.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct EnvMarker {
    hub: HubProcess,
    tree: u64,
}

impl EnvMarker {
    pub fn put_on(command: &mut Command) -> Option<Self> {
        let hub = (*THIS_HUB)?;
        let tree = TREES.fetch_add(1, Ordering::Relaxed);
        command.env(
            MARKER_VARIABLE,
            format!("{}-{}-{}-{tree}", hub.namespace_hash, hub.id, hub.started),
        );
        Some(Self { hub, tree })
    }

    pub fn is_on(self, process: &Process) -> bool {
        process.started >= self.hub.started && Self::of(process) == Some(self)
    }

    fn of(process: &Process) -> Option<Self> {
        let environment = std::fs::read(format!("/proc/{}/environ", process.id)).ok()?;
        let mut entries = environment.split(|byte| *byte == 0).flat_map(str::from_utf8);
        let value =
            entries.find_map(|entry| entry.strip_prefix(MARKER_VARIABLE)?.strip_prefix('='))?;
        let numbers: Vec<u64> = value.split('-').flat_map(str::parse).collect();
        let [namespace_hash, id, started, tree] = numbers[..] else { return None };
        Some(Self { hub: HubProcess { namespace_hash, id: id.try_into().ok()?, started }, tree })
    }
}

/// Whether a process has the marker of a hub that is no longer running.
pub(super) fn is_orphan(process: &Process) -> bool {
    let (Some(EnvMarker { hub, .. }), Some(this_hub)) = (EnvMarker::of(process), *THIS_HUB) else {
        return false;
    };
    hub.namespace_hash == this_hub.namespace_hash
        && Process::find(hub.id).is_none_or(|found| found.started != hub.started)
}
