//! `trust`: shows what the project's config wants, and records the operator's consent.

use std::io::{self, IsTerminal};

use super::{Error, Global, Result, note, print};
use crate::catalog::Catalog;

#[derive(clap::Args)]
pub struct Args {
    /// Trust the settings without asking
    #[arg(long, short)]
    yes: bool,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let catalog = Catalog::load(global.places()?, global.config.as_deref())?;
    let Some(untrusted) = catalog.untrusted() else {
        return print("Nothing in this project waits for trust.");
    };
    let since = if untrusted.changed { " has changed since you trusted it, and" } else { "" };
    print(format_args!("{}{since} asks for:\n\n{untrusted}\n", untrusted.file.display()))?;
    if !args.yes {
        confirm()?;
    }
    untrusted.accept(&catalog.places)?;
    print("Trusted. A change to these settings will ask again.")
}

fn confirm() -> Result {
    if !io::stdin().is_terminal() {
        return Err(Error::usage("nothing was trusted, as there is no terminal to ask on")
            .hint("if you agree to these settings, run `harness-tui trust --yes`"));
    }
    note("They can run commands, spend money and send your keys elsewhere. Trust them? [y/N]");
    let answer = io::stdin().lines().next().and_then(io::Result::ok).unwrap_or_default();
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(Error::failed("nothing was trusted")),
    }
}
