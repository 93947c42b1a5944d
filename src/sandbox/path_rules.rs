//! Finds the files that the operator's path rules keep from commands.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::SandboxSpec;
use super::policy::FilePolicy;
use super::policy_builder::FilePolicyBuilder;
use crate::permissions::{Rule, RuleRoots, Tool};

/// How a rule restricts a file or a whole folder. The strictest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Restriction {
    /// A deny rule for reading covers it, so no command can read it.
    Unreadable,
    /// An ask rule for reading covers it, so only a command that was allowed can read it.
    ReadableIfAllowed,
    /// A deny or ask rule for editing covers it, so only a command that was allowed can change it.
    WritableIfAllowed,
}

/// Finds the restricted paths in the workspace, and in any other visible folder that a rule could
/// cover. `visible` gives the policy that says which folders are visible.
pub(super) fn find(
    policy_builder: &FilePolicyBuilder,
    visible: impl FnOnce() -> FilePolicy,
) -> Vec<(PathBuf, Restriction)> {
    let spec = &policy_builder.spec;
    let rules = path_rules(spec);
    if rules.is_empty() {
        return Vec::new();
    }
    let SandboxSpec { workspace, cwd, checkout, writable, .. } = spec;
    let roots = RuleRoots::new(workspace, cwd, checkout);
    let files = visible();
    let restriction_of = |path: &Path| {
        rules
            .iter()
            .find(|(rule, _)| rule.covers_path(path, &roots))
            .map(|(_, restriction)| *restriction)
    };

    let mut found = Vec::new();
    let folders: BTreeSet<_> = [workspace, checkout].into_iter().chain(writable).collect();
    for folder in folders {
        if files.is_visible(folder) {
            search(folder, Restriction::Unreadable, &restriction_of, &mut found);
        }
    }
    // A rule with an absolute path can only match at or below the part before its first wildcard.
    let starts: Vec<_> = rules
        .iter()
        .flat_map(|(rule, restriction)| {
            rule.fixed_folders().into_iter().map(|start| (start, *restriction))
        })
        .collect();
    for (start, restriction) in &starts {
        if checkout.starts_with(start) && start != checkout {
            // Such a rule reaches the system's and the toolchains' folders too. Those are too large
            // to search, and hiding their files would break builds.
            for opened in policy_builder.opened_paths(*restriction) {
                if opened.starts_with(start) || start.starts_with(opened) {
                    // Of two paths of which one holds the other, the inner one sorts last.
                    search(opened.max(start), Restriction::Unreadable, &restriction_of, &mut found);
                }
            }
        } else if !start.starts_with(checkout) {
            let inside =
                files.entries().map(|(path, _)| path).filter(|path| path.starts_with(start));
            for path in inside.chain([start.as_path()]).filter(|path| files.is_visible(path)) {
                // A stricter rule that starts further down gets a search of its own.
                let strictest = starts
                    .iter()
                    .filter(|(start, _)| path.starts_with(start))
                    .fold(*restriction, |strictest, (_, other)| strictest.min(*other));
                search(path, strictest, &restriction_of, &mut found);
            }
        }
    }
    found
}

/// The rules for paths with their effects on commands, the strictest first.
fn path_rules(spec: &SandboxSpec) -> Vec<(&Rule, Restriction)> {
    let deny_rules = spec.deny.iter().map(|rule| (rule, Restriction::Unreadable));
    let ask_rules = spec.ask.iter().map(|rule| (rule, Restriction::ReadableIfAllowed));
    let mut rules = Vec::new();
    for (rule, if_for_reading) in
        deny_rules.chain(ask_rules).filter(|(rule, _)| rule.is_about_paths())
    {
        if rule.is_for(Tool::Read) {
            rules.push((rule, if_for_reading));
        } else if rule.is_for(Tool::Edit) || rule.is_for(Tool::Write) {
            rules.push((rule, Restriction::WritableIfAllowed));
        }
    }
    rules.sort_by_key(|(_, restriction)| *restriction);
    rules
}

/// Adds the outermost paths at or below `start` that have each restriction. It doesn't look
/// inside a folder that is already restricted at least as much as `strictest`, and it follows a
/// link only if a rule covers the link. It skips dependencies and build output.
///
/// The number of entries has no limit, because a file that the search missed would be unprotected.
fn search(
    start: &Path,
    strictest: Restriction,
    restriction_of: &dyn Fn(&Path) -> Option<Restriction>,
    found: &mut Vec<(PathBuf, Restriction)>,
) {
    let mut pending = vec![(start.to_owned(), None)];
    while let Some((path, inherited)) = pending.pop() {
        if is_installed_or_built(&path) {
            continue;
        }
        let mut restriction = restriction_of(&path);
        if restriction.is_none_or(|restriction| restriction > strictest)
            && is_searchable_folder(&path)
        {
            match path.read_dir() {
                Ok(entries) => {
                    pending.extend(entries.flatten().map(|entry| (entry.path(), restriction)))
                }
                // A command could change the folder's permissions and read what this search
                // couldn't.
                Err(_) => restriction = Some(Restriction::Unreadable),
            }
        }
        if restriction != inherited
            && let Some(restriction) = restriction
            && let Ok(real) = path.canonicalize()
        {
            found.push((real, restriction));
        }
    }
}

/// Whether a path is a real folder other than `.git`.
fn is_searchable_folder(path: &Path) -> bool {
    !path.ends_with(".git") && path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// Whether a folder holds dependencies or build output. Those are large, and a rule such as
/// `Read(*.pem)` or `Read(node_modules/**)` would break every build. A marker file such as
/// `CACHEDIR.TAG` only counts in a folder with the matching name, because a command could put one
/// into any folder.
fn is_installed_or_built(path: &Path) -> bool {
    match path.file_name().and_then(|name| name.to_str()) {
        Some("node_modules" | ".tox") => path.is_dir(),
        Some(".venv" | "venv") => path.join("pyvenv.cfg").exists(),
        Some("target") => path.join("CACHEDIR.TAG").exists(),
        _ => false,
    }
}
