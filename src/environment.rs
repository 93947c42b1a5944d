//! What a child process starts with.

use std::env;
use std::path::{Path, PathBuf};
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

/// The folders in which package managers put a project's own programs, for a command that works in
/// `cwd` below `root`. They need not exist yet.
pub fn project_programs(root: &Path, cwd: &Path) -> Vec<PathBuf> {
    let folders = cwd.ancestors().take_while(|folder| folder.starts_with(root));
    folders.flat_map(|it| [it.join(".venv/bin"), it.join("node_modules/.bin")]).collect()
}

/// Puts these folders first on the `PATH` that `command` would have.
pub fn prepend_to_path(command: &mut Command, folders: &[PathBuf]) {
    let changed = command.get_envs().find(|(name, _)| *name == "PATH");
    let path = changed.map_or_else(|| env::var_os("PATH"), |(_, path)| path.map(Into::into));
    let Some(path) = path.filter(|_| !folders.is_empty()) else { return };
    // A folder whose name has a colon can't be on a `PATH`.
    if let Ok(path) = env::join_paths(folders.iter().cloned().chain(env::split_paths(&path))) {
        command.env("PATH", path);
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
