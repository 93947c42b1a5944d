//! `host`: this machine's end of a link from another one. `run --on` starts it, through ssh or
//! kubectl.

use std::path::Path;

use super::runtime::{Signals, block_on};
use super::{Error, ErrorKind, Result};
use crate::config::Locations;
use crate::hub::remote;

#[derive(clap::Args)]
pub struct Args {
    /// Be the main process of a run's pod
    #[arg(long)]
    pod: bool,
}

pub(super) fn run(args: Args) -> Result {
    let locations = Locations::find(Path::new("."))?;
    block_on(async {
        if !args.pod {
            remote::serve_link(locations, super::serve::relayed).await;
            return Ok(());
        }
        let mut signals = Signals::new()?;
        tokio::select! {
            kept = remote::keep_pod(&locations) => Ok(kept?),
            () = signals.next() => Err(Error::new(ErrorKind::Interrupted, "the next pod goes on with the run")),
        }
    })
}
