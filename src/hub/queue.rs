//! Starts hubs again for the queued runs that have lost theirs, as in a restart of the machine.
//!
//! A queued run normally waits in its own hub, which has the environment of the terminal that
//! started it. A new hub gets the environment of whichever process starts it, so it is started only
//! if that environment would bill the same accounts.

use std::collections::BTreeSet;
use std::path::{self, Path, PathBuf};

use sha2::{Digest, Sha256};

use super::background;
use crate::config::{Catalog, Config};
use crate::environment::{named_in, process_variable};
use crate::project::{Error, Project, Result, RunOptions};
use crate::store::{Journal, OrphanedRun, QueuePlace, RestartInfo, RunId};

/// The prefixes of the variables with which agent programs choose an account, a login or a server.
const ACCOUNT_VARIABLE_PREFIXES: &[&str] = &[
    "ANTHROPIC_",
    "AWS_",
    "AZURE_",
    "CLAUDE_CODE_USE_",
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "GEMINI_",
    "GOOGLE_",
    "OPENAI_",
    "OPENCODE_",
    "XDG_DATA_HOME",
];

/// Starts a background hub for each queued run, of any project, that has none. It blocks, and
/// returns a sentence for each run that it had to leave.
pub fn restart_lost_processes(project: &Project) -> Vec<String> {
    let orphans = match project.layout.orphaned_runs() {
        Ok(orphans) => orphans,
        Err(cause) => return vec![format!("can't start the queued runs: {cause}")],
    };
    let problem_of = |orphan: &OrphanedRun| {
        let OrphanedRun { layout, run, .. } = orphan;
        // Another process may have started the run meanwhile.
        let cause = restart(orphan).err().filter(|_| !layout.is_live(run))?;
        let folder = layout.locations().project.display();
        Some(format!(
            "the queued run {run} in {folder} wasn't started: {cause}; `harness-tui resume {run}` \
             there starts it, and `harness-tui stop {run}` takes it out of the queue"
        ))
    };
    orphans.iter().filter_map(problem_of).collect()
}

fn restart(OrphanedRun { layout, run, restart }: &OrphanedRun) -> Result<()> {
    {
        let _nobody_else = layout.lock(run)?;
        let summary = Journal::open(layout)?.stored_summary(run)?;
        if !summary.is_some_and(|summary| summary.is_only_queued) {
            QueuePlace::new(layout, run).leave();
            return Ok(());
        }
    }
    let config_file = restart.config_file.as_ref().map(Path::new);
    let project = Project::open(Catalog::load_unchecked(layout.locations().clone(), config_file))?;
    if billing_hash(&project.catalog.config, run) != restart.billing_hash {
        let cause = "it was queued with other keys or accounts than this terminal has";
        return Err(Error::Usage(cause.to_owned()));
    }
    let options = serde_json::from_value(restart.options.clone())
        .map_err(|cause| Error::Usage(format!("its options can't be read: {cause}")))?;
    background::restart_queued(&project, run, options)
}

/// What [`restart_lost_processes`] will need in order to give this run a new hub.
pub(super) fn restart_info(config: &Config, run: &RunId, options: &RunOptions) -> RestartInfo {
    // The mode and the notice are in the journal already.
    let options = RunOptions { mode: None, notice: None, ..options.clone() };
    let config_file = config.config_file.as_ref().and_then(|file| path::absolute(file).ok());
    RestartInfo {
        config_file: config_file.map(PathBuf::into_os_string),
        options: serde_json::json!(options),
        billing_hash: billing_hash(config, run),
    }
}

/// Hashes the variables of this process that can decide who pays for a backend's work. The run's
/// id is the salt.
fn billing_hash(config: &Config, run: &RunId) -> String {
    let mut names = BTreeSet::new();
    for backend in config.backends.values() {
        let in_settings = backend.headers.values().chain(backend.env.values());
        let of_backend = (backend.key_variables())
            .chain(backend.key_variable(&process_variable))
            .chain(backend.address_variable(&process_variable))
            .chain(in_settings.flat_map(|value| named_in(value)));
        names.extend(of_backend.map(str::to_owned));
    }
    let set_names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let is_of_account = |name: &String| {
        name.ends_with("_API_KEY")
            || ACCOUNT_VARIABLE_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    };
    names.extend(set_names.filter(is_of_account));
    let values = names.iter().filter_map(|name| Some((name, process_variable(name)?)));
    hex::encode(Sha256::digest(serde_json::json!([run, Vec::from_iter(values)]).to_string()))
}
