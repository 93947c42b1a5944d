//! Finds the files that the operator's path rules keep from commands.

use std::path::{Path, PathBuf};

use super::Workplace;
use super::policy::Files;
use crate::rules::{Roots, Rule, Tool};

/// How many entries are looked at below the fixed start of a rule for a path outside the project.
const OUTSIDE_LIMIT: usize = 50_000;

/// How a rule restricts a file or a whole folder. The strictest comes first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Restriction {
    /// A deny rule for reading covers it, so no command can read it.
    Unreadable,
    /// An ask rule for reading covers it, so only a command that was allowed can read it.
    ReadableIfAllowed,
    /// A deny or ask rule for editing covers it, so only a command that was allowed can change it.
    WritableIfAllowed,
}

/// Looks in the workspace, and wherever else commands can see something that a rule could cover.
pub(super) fn find(
    workplace: &Workplace,
    visible: impl FnOnce() -> Files,
) -> Vec<(PathBuf, Restriction)> {
    let is_for_reading = |rule: &Rule| rule.is_for(Tool::Read);
    let is_for_writing = |rule: &Rule| rule.is_for(Tool::Edit) || rule.is_for(Tool::Write);
    let (deny, ask) = (workplace.deny.iter(), workplace.ask.iter());
    let mut rules: Vec<(&Rule, Restriction)> = Vec::new();
    rules.extend(
        deny.clone().filter(|it| is_for_reading(it)).map(|it| (it, Restriction::Unreadable)),
    );
    rules.extend(
        ask.clone().filter(|it| is_for_reading(it)).map(|it| (it, Restriction::ReadableIfAllowed)),
    );
    rules.extend(
        deny.chain(ask)
            .filter(|it| is_for_writing(it))
            .map(|it| (it, Restriction::WritableIfAllowed)),
    );
    rules.retain(|(rule, _)| rule.is_about_paths());
    if rules.is_empty() {
        return Vec::new();
    }

    let Workplace { workspace, cwd, checkout, writable, .. } = workplace;
    let (roots, files) = (Roots::new(workspace, cwd, checkout), visible());
    let restriction = |path: &Path| {
        rules.iter().find(|(rule, _)| rule.covers_path(path, &roots)).map(|(_, it)| *it)
    };
    let mut folders: Vec<_> = [workspace, checkout].into_iter().chain(writable).collect();
    folders.dedup();
    folders.retain(|folder| files.shows(folder));
    let mut starts: Vec<_> = folders.into_iter().map(|it| (it.clone(), usize::MAX)).collect();
    for start in rules.iter().flat_map(|(rule, _)| rule.fixed_folders()) {
        if !start.starts_with(checkout) && !checkout.starts_with(&start) {
            let inside = files.entries().map(|(path, _)| path).filter(|it| it.starts_with(&start));
            let visible = inside.chain([start.as_path()]).filter(|path| files.shows(path));
            starts.extend(visible.map(|path| (path.to_owned(), OUTSIDE_LIMIT)));
        }
    }

    let mut found = Vec::new();
    for (start, limit) in starts {
        let mut pending = vec![start];
        for _ in 0..limit {
            let Some(path) = pending.pop() else { break };
            let restriction = restriction(&path);
            let hides_all = restriction == Some(Restriction::Unreadable);
            let is_new = |new| {
                found.iter().rev().all(|(outer, old)| *old != new || !path.starts_with(outer))
            };
            if let Some(restriction) = restriction.filter(|new| is_new(*new)) {
                found.extend(path.canonicalize().ok().map(|real| (real, restriction)));
            }
            if !hides_all && holds_project_files(&path) {
                pending.extend(path.read_dir().into_iter().flatten().flatten().map(|it| it.path()));
            }
        }
    }
    found
}

/// Whether a path is a real folder, and holds something else than history, dependencies or build
/// output. Those are large, and a rule such as `Read(*.pem)` would break them.
fn holds_project_files(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
        && !path.ends_with(".git")
        && !path.ends_with("node_modules")
        && !["pyvenv.cfg", "CACHEDIR.TAG"].iter().any(|marker| path.join(marker).exists())
}
