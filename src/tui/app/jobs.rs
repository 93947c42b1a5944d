//! Work that runs in the background while the event loop keeps drawing.

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt as _, StreamExt as _};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{App, Continuation};

/// Background work that the event loop polls. It yields the function that handles its result.
pub type Job = LocalBoxFuture<'static, Continuation>;

/// The app's background jobs. At most one of them is *blocking*: until that job ends, the app is
/// busy, shows the job's label and ignores most input.
#[derive(Default)]
pub struct Jobs {
    running: FuturesUnordered<Job>,
    blocking: Option<BlockingJob>,
}

struct BlockingJob {
    label: watch::Receiver<String>,
    /// Cancels the job, or is `None` if the job can't be cancelled.
    cancel: Option<CancellationToken>,
}

impl Jobs {
    /// Starts `work`, and passes its result to `then`. The app stays usable meanwhile.
    pub fn start<T: 'static>(
        &mut self,
        work: impl Future<Output = T> + 'static,
        then: impl FnOnce(&mut App, T) + 'static,
    ) {
        self.running.push(job(work, then));
    }

    /// Like [`Jobs::start`], but the app is busy until the work is done.
    pub fn start_blocking<T: 'static>(
        &mut self,
        label: &str,
        cancel: Option<CancellationToken>,
        work: impl Future<Output = T> + 'static,
        then: impl FnOnce(&mut App, T) + 'static,
    ) {
        self.start_labelled(watch::channel(label.to_owned()).1, cancel, work, then);
    }

    fn start_labelled<T: 'static>(
        &mut self,
        label: watch::Receiver<String>,
        cancel: Option<CancellationToken>,
        work: impl Future<Output = T> + 'static,
        then: impl FnOnce(&mut App, T) + 'static,
    ) {
        self.blocking = Some(BlockingJob { label, cancel });
        self.start(work, |app, outcome| {
            app.jobs.blocking = None;
            then(app, outcome);
        });
    }

    pub fn is_busy(&self) -> bool {
        self.blocking.is_some()
    }

    /// The label of the blocking job, if there is one.
    pub fn busy_label(&self) -> Option<String> {
        self.blocking.as_ref().map(|job| job.label.borrow().clone())
    }

    /// Whether there is a blocking job that can be cancelled.
    pub fn can_cancel(&self) -> bool {
        self.cancel_token().is_some()
    }

    /// Asks the blocking job to end early, if it can be cancelled.
    pub fn cancel(&self) {
        if let Some(token) = self.cancel_token() {
            token.cancel();
        }
    }

    fn cancel_token(&self) -> Option<&CancellationToken> {
        self.blocking.as_ref()?.cancel.as_ref()
    }

    /// Waits for a job to end, and returns the function that handles its result. If no job is
    /// running, it returns `None` at once.
    pub async fn next_finished(&mut self) -> Option<Continuation> {
        self.running.next().await
    }
}

impl App {
    /// Runs `work` on another thread and passes its result to `then`. The app stays usable
    /// meanwhile.
    pub fn spawn<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> T + Send + 'static,
        then: impl FnOnce(&mut Self, T) + 'static,
    ) {
        self.jobs.start(on_worker_thread(work), then);
    }

    /// Like [`App::spawn`], but shows `label` and ignores most input until the work is done.
    pub fn wait_for<T: Send + 'static>(
        &mut self,
        label: &str,
        work: impl FnOnce() -> T + Send + 'static,
        then: impl FnOnce(&mut Self, T) + 'static,
    ) {
        self.jobs.start_blocking(label, None, on_worker_thread(work), then);
    }

    /// Like [`App::wait_for`], for work that the operator can cancel. It is given a function with
    /// which it can say how far it is.
    pub fn wait_cancellably<T: Send + 'static>(
        &mut self,
        label: &'static str,
        work: impl FnOnce(&CancellationToken, &(dyn Fn(String) + Sync)) -> T + Send + 'static,
        then: impl FnOnce(&mut Self, T) + 'static,
    ) {
        let (labels, shown) = watch::channel(label.to_owned());
        let cancel = CancellationToken::new();
        let token = cancel.clone();
        let work = move || work(&token, &|stage| drop(labels.send(format!("{label}: {stage}"))));
        self.jobs.start_labelled(shown, Some(cancel), on_worker_thread(work), then);
    }

    /// Like [`App::spawn`], for work that needs exclusive use of the terminal.
    pub fn lend_terminal<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> T + Send + 'static,
        then: impl FnOnce(&mut Self, T) + 'static,
    ) {
        self.terminal.lend(job(on_worker_thread(work), then));
    }
}

fn job<T: 'static>(
    work: impl Future<Output = T> + 'static,
    then: impl FnOnce(&mut App, T) + 'static,
) -> Job {
    work.map(|outcome| Box::new(|app: &mut App| then(app, outcome)) as Continuation).boxed_local()
}

/// Runs `work` on another thread when first polled. If the work panics, so does the app.
async fn on_worker_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(outcome) => outcome,
        Err(cause) => panic!("background work failed: {cause}"),
    }
}
