//! What `doctor` finds out about a host.

use std::collections::BTreeMap;

use futures::future::join_all;
use serde::{Deserialize, Serialize};

use super::host_link::HostLink;
use super::protocol::{Report, Request};
use crate::backend::{self, sandbox_status};
use crate::config::{Catalog, Locations};
use crate::project::{Error, Result};
use crate::remote::{self, Volume};
use crate::store::RunId;
use crate::workspace::Repo;

/// The state of a host that can be reached, and has this program's version and git.
#[derive(Serialize, Deserialize)]
pub struct HostReport {
    /// For each backend there, what was found, or what is wrong and what to do.
    pub backends: BTreeMap<String, std::result::Result<String, String>>,
    pub default_backend: Option<String>,
    pub sandbox: sandbox_status::SandboxStatus,
}

/// Asks a host for its report. On a cluster, that takes a pod for a moment.
pub async fn check_host(
    catalog: &Catalog,
    host: &str,
    on_wait: &(dyn Fn(String) + Sync),
) -> Result<HostReport> {
    let transport = &catalog.host(host).map_err(Error::Usage)?.transport;
    let id = RunId::random();
    let report = async {
        let mut link = HostLink::connect(catalog, host, &id, Volume::Temporary, on_wait).await?;
        link.send(Request::Check);
        match link.receive().await?.message {
            Report::Checked(report) => Ok(report),
            _ => Err(link.unexpected()),
        }
    };
    let report = report.await;
    let removed = remote::remove_resources(transport, id.as_str()).await;
    let report = report?;
    removed.map_err(|cause| Error::Unreachable { host: host.to_owned(), cause })?;
    Ok(report)
}

impl HostReport {
    /// Checks the machine that this runs on.
    pub(super) async fn of_this_machine(locations: Locations) -> Result<Self> {
        Repo::check_git_version()?;
        let config = &Catalog::load(locations, None)?.config;
        let check = async |name: &String| {
            (
                name.clone(),
                backend::check(name, config).await.map_err(|failure| failure.to_string()),
            )
        };
        Ok(Self {
            backends: join_all(config.backends.keys().map(check)).await.into_iter().collect(),
            default_backend: config.backend.clone(),
            sandbox: sandbox_status::of_commands(config),
        })
    }
}
