//! What a child process starts with.

use std::process::Command;

/// A variable to set, or with `None` to remove.
pub type Variable = (String, Option<String>);

/// A later change wins over an earlier one.
pub fn change(command: &mut Command, variables: &[Variable]) {
    for (name, value) in variables {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
}

/// On Linux, the child is asked to end when the thread that started it has ended.
pub fn end_with_this_thread(command: &mut Command) {
    // SAFETY: between fork and exec this makes one async-signal-safe call and allocates nothing.
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    unsafe {
        use rustix::process::{Signal, set_parent_process_death_signal};
        let arm = || Ok(set_parent_process_death_signal(Some(Signal::TERM))?);
        std::os::unix::process::CommandExt::pre_exec(command, arm);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = command;
}
