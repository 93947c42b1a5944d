//! The environment that a sandboxed command starts with.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Privilege, secrets};
use crate::environment::Variable;

const BUILD_FOLDER: &str = "CARGO_TARGET_DIR";

/// Extends `changes` so that they keep secrets from a command. `passed` names the variables that an
/// allowed command gets even if they are secret.
pub(super) fn for_command(
    mut changes: Vec<Variable>,
    privilege: Privilege,
    passed: &[String],
) -> Vec<Variable> {
    if privilege == Privilege::Logins {
        // Cargo's target folder lies outside the worktree, and may hold build scripts that an agent
        // has written.
        changes.push((BUILD_FOLDER.to_owned(), None));
    } else {
        let mut all: BTreeMap<_, _> =
            inherited().map(|(name, value)| (name, Some(value))).collect();
        all.extend(changes.iter().cloned());
        let set = all.into_iter().filter_map(|(name, value)| Some((name, value?)));
        changes.extend(secrets::remove_from_variables(set));
    }
    for name in passed {
        let value = if privilege >= Privilege::Granted { env::var(name).ok() } else { None };
        changes.push((name.clone(), value));
    }
    changes
}

/// Returns the user's original `PATH`, if it has entries in the checkout. With the worktree mounted
/// at the checkout's path, those entries need no rewriting.
pub(super) fn original_path_variable(checkout: &Path) -> Option<Variable> {
    let path = env::var("PATH").ok().filter(|path| path.contains(&*checkout.to_string_lossy()))?;
    Some(("PATH".to_owned(), Some(path)))
}

/// Returns the absolute `CARGO_TARGET_DIR` that a command gets, if any. Each worktree has its own.
pub(super) fn build_folder(changes: &[Variable]) -> Option<PathBuf> {
    let changed = changes.iter().rfind(|(name, _)| name == BUILD_FOLDER);
    let folder = changed.map_or_else(|| env::var(BUILD_FOLDER).ok(), |(_, value)| value.clone());
    folder.map(PathBuf::from).filter(|folder| folder.is_absolute())
}

/// Whether any variable of this process holds a secret.
pub(super) fn has_secrets() -> bool {
    !secrets::remove_from_variables(inherited()).is_empty()
}

fn inherited() -> impl Iterator<Item = (String, String)> {
    let text = |value: OsString| value.to_string_lossy().into_owned();
    env::vars_os().map(move |(name, value)| (text(name), text(value)))
}
