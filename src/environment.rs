//! Reads this process's environment variables, and sets those that a child process starts with.
//!
//! This module never changes this process's own environment, and depends on no other module.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use regex::Regex;

/// The name and new value of an environment variable. A value of `None` removes the variable.
pub type Variable = (String, Option<String>);

/// Gives the value of a variable, or `None` if it is unset or empty.
pub type Lookup<'a> = &'a (dyn Fn(&str) -> Option<String> + Sync);

/// The [`Lookup`] for this process's own environment.
pub fn process_variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// Matches `${NAME}` and `${NAME:-default}`.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}").expect("the pattern is valid")
});

/// A text refers to a variable that isn't set, and gives no default for it.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the variable {0} isn't set")]
pub struct Unset(pub String);

/// Replaces each `${NAME}` and `${NAME:-default}` in a text.
pub fn expand(text: &str, env: Lookup<'_>) -> Result<String, Unset> {
    let mut unset = None;
    let expanded = REFERENCE.replace_all(text, |found: &regex::Captures<'_>| {
        let default = found.get(2).map(|default| default.as_str().to_owned());
        env(&found[1]).or(default).unwrap_or_else(|| {
            unset.get_or_insert_with(|| Unset(found[1].to_owned()));
            String::new()
        })
    });
    match unset {
        Some(unset) => Err(unset),
        None => Ok(expanded.into_owned()),
    }
}

/// The names of the variables that [`expand`] would look up.
pub fn named_in(text: &str) -> impl Iterator<Item = &str> {
    REFERENCE.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str()))
}

/// Sets and removes variables for `command`. A later entry overrides an earlier one.
pub fn apply_variables(command: &mut Command, variables: &[Variable]) {
    for (name, value) in variables {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
}

/// The folders in which package managers put a project's own programs, for a command that works in
/// `cwd` below `root`. They need not exist yet.
pub fn project_bin_folders(root: &Path, cwd: &Path) -> Vec<PathBuf> {
    let folders = cwd.ancestors().take_while(|folder| folder.starts_with(root));
    folders
        .flat_map(|folder| [folder.join(".venv/bin"), folder.join("node_modules/.bin")])
        .collect()
}

/// Puts these folders first on the `PATH` that `command` would have.
pub fn prepend_to_path(command: &mut Command, folders: &[PathBuf]) {
    let changed = command.get_envs().find(|(name, _)| *name == "PATH");
    let path = changed.map_or_else(|| env::var_os("PATH"), |(_, path)| path.map(Into::into));
    let Some(path) = path else { return };
    if folders.is_empty() {
        return;
    }
    // A folder whose name has a colon can't be on a `PATH`.
    if let Ok(path) = env::join_paths(folders.iter().cloned().chain(env::split_paths(&path))) {
        command.env("PATH", path);
    }
}

/// On Linux, makes the child get SIGTERM when the thread that started it ends.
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

/// The operator's own shell.
pub fn shell() -> std::ffi::OsString {
    std::env::var_os("SHELL").unwrap_or_else(|| "sh".into())
}
