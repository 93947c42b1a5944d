//! Keeps a mirror's link open: it connects in the background, and tries again after a failure.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use crate::hub::remote::host_link::HostLink;
use crate::hub::remote::protocol::{ProjectName, Report};
use crate::project::run_context::RunContext;
use crate::project::{Error, Result};
use crate::remote::{Frame, Volume};
use crate::store::RemoteRun;

/// The wait before the next attempt doubles from the first of these to the second.
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(200);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);

pub(super) enum LinkEvent {
    /// It is time for the next attempt, which [`Connection::open`] makes.
    RetryDue,
    Waiting(String),
    /// The host has the pinned key, and waits to be told what to follow.
    Opened,
    Report(Frame<Report>),
    Failed(Error),
}

pub(super) struct Connection {
    phase: Phase,
    /// The failures since a link last caught up with the run.
    failures: u32,
    has_caught_up: bool,
}

enum Phase {
    Closed,
    RetryAt(Instant),
    Opening { attempt: AbortOnDropHandle<Result<HostLink>>, waits: mpsc::UnboundedReceiver<String> },
    Open(Box<HostLink>),
}

impl Connection {
    /// `link` is one that has caught up with the run already.
    pub fn new(link: Option<HostLink>) -> Self {
        let has_caught_up = link.is_some();
        Self {
            phase: link.map_or(Phase::Closed, |link| Phase::Open(link.into())),
            failures: 0,
            has_caught_up,
        }
    }

    pub fn link(&self) -> Option<&HostLink> {
        if let Phase::Open(link) = &self.phase { Some(link) } else { None }
    }

    /// Starts an attempt to connect, unless there is a link, an attempt, or a wait for the next.
    pub fn open(&mut self, context: &Arc<RunContext>, remote: &RemoteRun) {
        if !matches!(self.phase, Phase::Closed) {
            return;
        }
        let (context, host, key) = (context.clone(), remote.host.clone(), remote.key);
        let (waiting, waits) = mpsc::unbounded_channel();
        let attempt = tokio::spawn(async move {
            let project = super::current(&context.project);
            let on_wait = |reason| drop(waiting.send(reason));
            let mut link = HostLink::connect(
                &project.catalog,
                &host,
                &context.run,
                Volume::Existing,
                &on_wait,
            )
            .await?;
            link.open(ProjectName::of(&project)?, key).await?;
            Ok(link)
        });
        self.phase = Phase::Opening { attempt: AbortOnDropHandle::new(attempt), waits };
    }

    /// Ends the wait for the next attempt, because somebody needs the host now.
    pub fn retry_now(&mut self) {
        if let Phase::RetryAt(_) = self.phase {
            self.phase = Phase::Closed;
        }
    }

    /// Waits for the next event. It is safe to cancel.
    pub async fn next(&mut self) -> LinkEvent {
        match &mut self.phase {
            Phase::Closed => std::future::pending().await,
            Phase::RetryAt(at) => {
                sleep_until(*at).await;
                self.phase = Phase::Closed;
                LinkEvent::RetryDue
            }
            Phase::Opening { attempt, waits } => tokio::select! {
                Some(reason) = waits.recv() => LinkEvent::Waiting(reason),
                opened = attempt => match opened.unwrap_or_else(|panic| Err(Error::Thread(panic.into()))) {
                    Ok(link) => {
                        self.phase = Phase::Open(link.into());
                        LinkEvent::Opened
                    }
                    Err(error) => LinkEvent::Failed(error),
                },
            },
            Phase::Open(link) => {
                link.receive().await.map_or_else(LinkEvent::Failed, LinkEvent::Report)
            }
        }
    }

    pub fn on_caught_up(&mut self) {
        self.failures = 0;
        self.has_caught_up = true;
    }

    /// Drops the link, and schedules the next attempt. Returns whether the link had caught up.
    pub fn on_failure(&mut self) -> bool {
        let delay = FIRST_RETRY_DELAY.saturating_mul(2_u32.saturating_pow(self.failures));
        self.phase = Phase::RetryAt(Instant::now() + delay.min(MAX_RETRY_DELAY));
        self.failures = self.failures.saturating_add(1);
        std::mem::take(&mut self.has_caught_up)
    }

    /// Gives up the link or the attempt. The result says goodbye to the host, if there is a link.
    pub fn close(&mut self) -> impl Future<Output = ()> + use<> {
        let phase = std::mem::replace(self, Self::new(None)).phase;
        async {
            if let Phase::Open(link) = phase {
                link.close().await;
            }
        }
    }
}
