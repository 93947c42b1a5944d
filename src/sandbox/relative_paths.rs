//! Lets the relative paths that work in the checkout work in a worktree too.

use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;

use super::SandboxSpec;
use super::checkout_mount::create_real_folder;
use super::policy::{FilePolicy, PathView};
use crate::paths::readable_entries;

/// Exposes each link next to the worktree in the sandbox, if its target is visible there.
/// If one of the user's
/// commands names such a folder as `../name`, the folder becomes readable first.
pub(super) fn show_siblings(files: &mut FilePolicy, worktree: &Path, user_commands: &[String]) {
    for entry in worktree.parent().into_iter().flat_map(readable_entries) {
        let link = entry.path();
        let named = format!("../{}", entry.file_name().display());
        let Ok(folder) = link.read_link() else { continue };
        let is_named = |line: &String| {
            let mut ends = line.match_indices(&named).map(|(at, _)| &line[at + named.len()..]);
            ends.any(|rest| !rest.starts_with(|c: char| c.is_alphanumeric() || "-_.".contains(c)))
        };
        // A sibling that is explicitly hidden stays so. It may be the home folder.
        let is_hidden_itself = files.entries().any(|entry| entry == (&folder, &PathView::Hidden));
        if user_commands.iter().any(is_named) && !is_hidden_itself {
            files.allow_read(&folder);
        }
        let is_visible = |(path, view): (&Path, &PathView)| {
            path.starts_with(&folder) && *view != PathView::Hidden
        };
        if files.is_visible(&folder) || files.entries().any(is_visible) {
            files.set(link, PathView::Link(folder));
        }
    }
}

/// Links the entries of the checkout's `.agents/` into the same folder of the worktree, and returns
/// the folder with those links. They are links and not mounts, so that `git clean` can't delete the
/// files behind them.
pub(super) fn link_agents_folders(
    checkout_folder: &Path,
    SandboxSpec { workspace, cwd, .. }: &SandboxSpec,
) -> Option<PathBuf> {
    let agents_folder = cwd.join(".agents");
    let inside = agents_folder
        .strip_prefix(workspace)
        .ok()
        .filter(|inside| checkout_folder.is_dir() && create_real_folder(workspace, inside))?;
    let top = Dir::open_ambient_dir(workspace, ambient_authority()).ok()?;
    // Skills and the ignore file are project files, so the worktree has its own.
    for entry in checkout_folder
        .read_dir()
        .ok()?
        .flatten()
        .filter(|entry| entry.file_name() != "skills" && entry.file_name() != ".gitignore")
    {
        // Whatever the worktree has there already stays.
        let _ = top.symlink_contents(entry.path(), inside.join(entry.file_name()));
    }
    Some(agents_folder)
}
