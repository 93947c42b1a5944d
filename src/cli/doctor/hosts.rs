//! What `doctor` says about the machines and clusters under `[hosts]`.

use futures::future::join_all;
use serde_json::{Value, json};

use crate::backend::sandbox_status::description;
use crate::cli::console::print_entry;
use crate::cli::{Result, note};
use crate::config::{Catalog, HostConfig};
use crate::hub::remote::{HostReport, check_host};
use crate::text::list;

/// The result of checking one host.
pub(super) struct HostFinding<'a> {
    pub name: &'a str,
    source_of_keys: String,
    /// The host's report, or why there is none.
    outcome: std::result::Result<HostReport, String>,
}

/// Checks the hosts side by side.
pub(super) async fn check_all<'a>(
    catalog: &Catalog,
    hosts: impl Iterator<Item = (&'a String, &'a HostConfig)>,
) -> Vec<HostFinding<'a>> {
    join_all(hosts.map(|(name, host)| async move {
        let outcome = check_host(catalog, name, &note).await.map_err(|error| error.to_string());
        HostFinding { name, source_of_keys: host.transport.source_of_keys(), outcome }
    }))
    .await
}

impl HostFinding<'_> {
    /// Whether the host can be reached, and has its default backend ready, or else any.
    pub fn is_ready(&self) -> bool {
        self.outcome.as_ref().is_ok_and(|report| match &report.default_backend {
            Some(name) => self.has_ready(name),
            None => !ready_backends(report).is_empty(),
        })
    }

    pub fn has_ready(&self, backend: &str) -> bool {
        self.outcome
            .as_ref()
            .is_ok_and(|report| matches!(report.backends.get(backend), Some(Ok(_))))
    }

    pub fn print(&self) -> Result {
        let state = if self.is_ready() { "ready" } else { "not ready" };
        print_entry(&format!("host {}: {state}", self.name), self.details())
    }

    pub fn to_json(&self) -> Value {
        let report = self.outcome.as_ref().ok();
        let sandbox = report
            .map(|it| json!({"holds": it.sandbox.is_ok(), "detail": description(&it.sandbox)}));
        json!({
            "name": self.name,
            "host": true,
            "ready": self.is_ready(),
            "detail": self.details().join(" "),
            "backends": report.map(ready_backends),
            "sandbox": sandbox,
        })
    }

    fn details(&self) -> Vec<String> {
        let report = match &self.outcome {
            Ok(report) => report,
            Err(cause) => return vec![cause.clone()],
        };
        let mut details = vec![format!("It has harness-tui {}.", env!("CARGO_PKG_VERSION"))];
        details.push(match &ready_backends(report)[..] {
            [] => format!(
                "No backend is ready there. Log in to an agent program there, or put a key into {}.",
                self.source_of_keys
            ),
            ready => format!("Backends that are ready there: {}.", list(ready)),
        });
        let default =
            report.default_backend.as_ref().and_then(|name| report.backends.get_key_value(name));
        details.extend(default.map(|(name, outcome)| match outcome {
            Ok(_) => format!("Its default is {name}."),
            Err(remedy) => format!("Its default, {name}, isn't ready: {remedy}"),
        }));
        details.push(format!("Sandbox: {}.", description(&report.sandbox)));
        details
    }
}

fn ready_backends(report: &HostReport) -> Vec<&String> {
    report.backends.iter().filter(|(_, outcome)| outcome.is_ok()).map(|(name, _)| name).collect()
}
