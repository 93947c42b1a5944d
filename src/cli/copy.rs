//! `copy`: puts a built-in team or agent into the project, to edit.

use super::{Global, Result, print, short_path};
use crate::config;

#[derive(clap::Args)]
pub struct Args {
    /// The built-in team or agent
    name: String,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let locations = global.locations()?;
    let path = config::copy_built_in(&locations, &args.name)?;
    print(format_args!(
        "Wrote {}, which now stands in for the built-in one.",
        short_path(&locations, path)
    ))
}
