//! Restores the terminal when SIGQUIT or SIGABRT ends the process.
//!
//! The event loop handles the other signals, but it can't handle these two. SIGQUIT has to work
//! when the loop is stuck, and `abort` ends the process as soon as the handler returns.

use std::ffi::c_int;
use std::io;
use std::sync::OnceLock;

use rustix::process::{Signal, getpid, kill_process};
use rustix::stdio::{stdin, stdout};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};

use super::screen::{RESTORE_SEQUENCE, mark_restored};

/// The terminal's settings from before raw mode. crossterm keeps its own copy behind a lock, which
/// a signal handler must not take.
static ORIGINAL_SETTINGS: OnceLock<Termios> = OnceLock::new();

/// A signal handler, or `None` for the signal's default action.
type Handler = Option<extern "C" fn(c_int)>;

/// Installs the handlers. Call it before the terminal enters raw mode.
pub fn restore_terminal_on_fatal_signals() -> io::Result<()> {
    let settings = tcgetattr(stdin())?;
    ORIGINAL_SETTINGS.get_or_init(|| settings);
    for signal in [Signal::QUIT, Signal::ABORT] {
        set_handler(signal, Some(restore_and_raise));
    }
    Ok(())
}

/// Restores the terminal, and then lets the signal end the process as it would have. This function
/// may use only atomics and system calls that are safe in a signal handler.
extern "C" fn restore_and_raise(number: c_int) {
    if mark_restored() {
        let _ = rustix::io::write(stdout(), RESTORE_SEQUENCE.as_bytes());
        if let Some(settings) = ORIGINAL_SETTINGS.get() {
            let _ = tcsetattr(stdin(), OptionalActions::Now, settings);
        }
    }
    if let Some(signal) = Signal::from_named_raw(number) {
        set_handler(signal, None);
        let _ = kill_process(getpid(), signal);
    }
}

#[allow(unsafe_code)]
fn set_handler(kind: Signal, handler: Handler) {
    unsafe extern "C" {
        fn signal(number: c_int, handler: Handler) -> usize;
    }
    // SAFETY: `None` is passed as a null pointer, which is `SIG_DFL`. The only other handler is
    // `restore_and_raise`, which neither allocates nor takes a lock.
    unsafe { signal(kind.as_raw(), handler) };
}
