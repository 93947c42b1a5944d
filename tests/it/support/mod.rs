//! What the tests share.

#[cfg(target_os = "linux")]
pub mod disk;
pub mod model;
pub mod sandbox;
#[cfg(target_os = "linux")]
mod seccomp;
pub mod terminal;

use std::time::{Duration, Instant};

/// Waits for something that gives no signal, such as a file.
#[track_caller]
pub fn until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never came true");
        std::thread::sleep(Duration::from_millis(10));
    }
}
