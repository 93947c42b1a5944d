//! `trust`: shows what the project's config wants, and records the operator's consent.

use super::{Error, Global, Result, confirm, print};
use crate::config::Catalog;

#[derive(clap::Args)]
pub struct Args {
    /// Trust the settings without asking
    #[arg(long, short)]
    yes: bool,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let catalog = Catalog::load(global.locations()?, global.config.as_deref())?;
    let Some(untrusted) = catalog.untrusted() else {
        return print("Nothing in this project waits for trust.");
    };
    let since = if untrusted.changed { " has changed since you trusted it, and" } else { "" };
    print(format_args!("{}{since} asks for:\n\n{untrusted}\n", untrusted.file.display()))?;
    if !args.yes
        && !confirm("They can run commands, spend money and send your keys elsewhere. Trust them?")
    {
        return Err(Error::usage("nothing was trusted")
            .hint("if you agree to these settings, run `harness-tui trust --yes`"));
    }
    untrusted.accept(&catalog.locations)?;
    print("Trusted. A change to these settings will ask again.")
}
