//! The async runtime of a command that needs one, and the signals that end it.

use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::{Error, ErrorKind, Result};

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

/// Runs blocking `work`, and gives up on it at the first signal.
pub fn run_until_signal<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    run_until(work, async |signals| signals.next().await)
}

/// Runs blocking `work`. The first signal cancels its token, and the second gives up on it.
pub fn run_cancellable<T: Send + 'static>(
    work: impl FnOnce(&CancellationToken) -> T + Send + 'static,
) -> Result<T> {
    let cancel = CancellationToken::new();
    let token = cancel.clone();
    run_until(
        move || work(&token),
        async |signals| {
            signals.next().await;
            cancel.cancel();
            signals.next().await;
        },
    )
}

fn run_until<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
    give_up: impl AsyncFnOnce(&mut Signals),
) -> Result<T> {
    block_on(async {
        let mut signals = Signals::new()?;
        tokio::select! {
            biased;
            done = tokio::task::spawn_blocking(work) => done.map_err(|cause| Error::failed(cause.to_string())),
            () = give_up(&mut signals) => Err(Error::new(ErrorKind::Interrupted, "the command was cut off")),
        }
    })
}
