//! Keeps the board's pull requests up to date, by asking GitHub less and less often.

use std::sync::Arc;
use std::time::Duration;

use crate::board::{self, Row};
use crate::forge;
use crate::project::Project;
use crate::ship::pull_request::{self, Backoff, Tracker};
use crate::store::PullRequestState;
use crate::tui::app::App;

const FIRST_WAIT: Duration = Duration::from_secs(15);

/// The most requests that are followed, so that a long list can't use up the rate limit.
const MAX_REQUESTS: usize = 20;

/// The state of the one background job that looks at the open pull requests.
pub struct PullRequestPolling {
    backoff: Backoff,
    /// Identifies the job that is to go on. Any other ends when its wait is over.
    job: u64,
    is_active: bool,
    has_warned: bool,
}

impl Default for PullRequestPolling {
    fn default() -> Self {
        Self { backoff: Backoff::new(FIRST_WAIT), job: 0, is_active: false, has_warned: false }
    }
}

impl App {
    /// Starts to follow the board's open pull requests, if it has any and that isn't under way.
    pub fn ensure_polling(&mut self) {
        if !self.polling.is_active && !self.open_requests().is_empty() {
            self.restart_polling();
        }
    }

    /// Looks at the requests now, and then often again, as is useful after a push.
    pub(super) fn restart_polling(&mut self) {
        self.polling.job += 1;
        self.polling.is_active = true;
        self.polling.backoff.reset();
        self.poll(self.polling.job);
    }

    fn open_requests(&self) -> Vec<Arc<Row>> {
        let is_open = |row: &&Arc<Row>| {
            let request = row.pull_request.as_ref().filter(|_| !row.is_archived);
            request.is_some_and(|request| {
                request.number.is_some() && request.state == PullRequestState::Open
            })
        };
        self.page.home.board.rows().iter().filter(is_open).take(MAX_REQUESTS).cloned().collect()
    }

    fn poll(&mut self, job: u64) {
        if job != self.polling.job {
            return;
        }
        let rows = self.open_requests();
        if rows.is_empty() {
            self.polling.is_active = false;
            return;
        }
        let home = self.home_project().clone();
        self.spawn(
            move || refresh_all(&home, &rows),
            move |app, outcome| {
                let mut wait = app.polling.backoff.next_wait();
                match outcome {
                    Err(pull_request::Error::Forge(forge::Error::RateLimited {
                        retry_after,
                        ..
                    })) => {
                        wait = wait.max(retry_after.unwrap_or_default());
                    }
                    Err(error) if !std::mem::replace(&mut app.polling.has_warned, true) => {
                        app.toast.warning(format!(
                            "The state of a pull request may be out of date: {error}"
                        ));
                    }
                    Ok(()) | Err(_) => {}
                }
                app.jobs.start(tokio::time::sleep(wait), move |app, ()| app.poll(job));
            },
        );
    }
}

/// Stores the state of each row's request, and returns the last error. An error that would hit the
/// other requests too ends it early.
fn refresh_all(home: &Project, rows: &[Arc<Row>]) -> pull_request::Result<()> {
    let refresh =
        |row: &Row| Tracker::open(&board::open_project(home, row)?, &row.key.run)?.refresh();
    let mut outcome = Ok(());
    for row in rows {
        match refresh(row) {
            Ok(_) => {}
            Err(pull_request::Error::Forge(error)) if error.is_temporary() => {
                return Err(error.into());
            }
            Err(error) => outcome = Err(error),
        }
    }
    outcome
}
