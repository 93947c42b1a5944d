//! The async runtime of a command that needs one, and the signals that end it.

use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Error, Result};

pub fn runtime() -> Result<Runtime> {
    Runtime::new().map_err(|cause| Error::failed(format!("can't start a runtime: {cause}")))
}

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = runtime()?;
    let outcome = runtime.block_on(work);
    // After a second Ctrl-C, whatever still runs is not waited for.
    runtime.shutdown_timeout(std::time::Duration::from_millis(500));
    outcome
}

/// Catches SIGINT, SIGTERM and SIGHUP. Create it before the run begins, so that no signal is
/// missed.
pub struct Signals([Signal; 3]);

impl Signals {
    pub fn new() -> Result<Self> {
        let catch = |kind| {
            signal(kind).map_err(|cause| Error::failed(format!("can't catch signals: {cause}")))
        };
        Ok(Self([
            catch(SignalKind::interrupt())?,
            catch(SignalKind::terminate())?,
            catch(SignalKind::hangup())?,
        ]))
    }

    pub async fn next(&mut self) {
        futures::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}
