//! `serve`: the background process of a run. The app and `--detach` start it.

use tokio_util::sync::CancellationToken;

use super::runtime::{Signals, runtime};
use super::{Error, ErrorKind, Global, Result};
use crate::hub::background;
use crate::project;
use crate::project::Relayed;

#[derive(clap::Args)]
pub struct Args {}

pub(super) fn run(_: &Global, _: Args) -> Result {
    let runtime = runtime()?;
    let _inside = runtime.enter();
    let mut signals = Signals::new()?;
    let shutdown = CancellationToken::new();
    let trigger = shutdown.clone();
    runtime.spawn(async move {
        signals.next().await;
        trigger.cancel();
    });
    background::serve(shutdown, relayed).map_err(|cause| {
        Error::usage(format!("can't serve a run: {cause}"))
            .hint("`harness-tui run --detach` starts this command; it isn't for use by hand")
    })
}

pub(super) fn relayed(error: project::Error) -> Relayed {
    let Error { kind, cause, hint } = error.into();
    Relayed { is_usage: kind == ErrorKind::Usage, cause, hint }
}
