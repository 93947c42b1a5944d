//! `validate`: every problem of the catalog, or of some files, at once.

use std::path::PathBuf;

use super::{Error, Global, Result, note, print};
use crate::config::Catalog;
use crate::text::count;
use crate::{remote, sandbox};

#[derive(clap::Args)]
pub struct Args {
    /// Check only these files
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let catalog = Catalog::validate(global.locations()?, global.config.as_deref(), &args.files)?;
    if !args.files.is_empty() {
        return print(format_args!("No problems in {}.", count(args.files.len(), "file")));
    }
    crate::tui::check(&catalog)?;
    for (name, host) in &catalog.config.hosts {
        remote::check_files(&host.transport)
            .map_err(|cause| Error::usage(format!("hosts.{name}: {cause}")))?;
    }
    if let Some(untrusted) = catalog.untrusted() {
        note(format_args!(
            "note: these settings take effect only after `harness-tui trust`:\n{untrusted}"
        ));
    }
    for path in sandbox::missing_paths(&catalog.locations, &catalog.config) {
        let path = path.display();
        note(format_args!(
            "note: in `sandbox.write`, {path} doesn't exist, so it stays closed; make it first"
        ));
    }
    print(format_args!(
        "No problems in the config, {}, {} and {}.",
        count(catalog.agents().len(), "agent"),
        count(catalog.skills().len(), "skill"),
        count(catalog.teams().len(), "team"),
    ))
}
