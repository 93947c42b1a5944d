//! How long to wait between two looks at a pull request.

use std::time::Duration;

const LONGEST_WAIT: Duration = Duration::from_secs(5 * 60);

/// A wait that grows while nothing changes, up to five minutes.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    first: Duration,
    next: Duration,
}

impl Backoff {
    pub fn new(first: Duration) -> Self {
        Self { first, next: first }
    }

    /// Returns the time to wait now, and makes the next wait half as long again.
    pub fn next_wait(&mut self) -> Duration {
        let wait = self.next;
        self.next = wait.saturating_add(wait / 2).min(LONGEST_WAIT).max(self.first);
        wait
    }

    /// Goes back to the first wait, because something has changed.
    pub fn reset(&mut self) {
        self.next = self.first;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_grows_to_its_limit_until_it_is_reset() {
        let mut backoff = Backoff::new(Duration::from_secs(100));
        let waits = [(); 5].map(|()| backoff.next_wait().as_secs());
        assert_eq!(waits, [100, 150, 225, 300, 300]);
        backoff.reset();
        assert_eq!(backoff.next_wait().as_secs(), 100);
    }
}
