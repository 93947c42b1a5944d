//! Lets the relative paths that work in the checkout work in a worktree too.

use std::path::Path;

use cap_std::ambient_authority;
use cap_std::fs::Dir;

use super::Workplace;
use super::cover::make_folder;
use super::policy::{Files, View};

/// Keeps those links beside the worktree whose folders commands can see. A folder that one of the
/// user's own commands names as `../name` becomes readable.
pub(super) fn show_siblings(files: &mut Files, worktree: &Path, own_commands: &[String]) {
    let entries = worktree.parent().and_then(|parent| parent.read_dir().ok());
    for entry in entries.into_iter().flatten().flatten() {
        let (link, named) = (entry.path(), format!("../{}", entry.file_name().display()));
        let Ok(folder) = link.read_link() else { continue };
        let is_named = |line: &String| {
            let mut ends = line.match_indices(&named).map(|(at, _)| &line[at + named.len()..]);
            ends.any(|rest| !rest.starts_with(|c: char| c.is_alphanumeric() || "-_.".contains(c)))
        };
        // The home folder lies beside a project that is kept next to it.
        let is_hidden_itself = files.entries().any(|it| it == (&folder, &View::Hidden));
        if own_commands.iter().any(is_named) && !is_hidden_itself {
            files.read(&folder);
        }
        let is_visible =
            |(path, view): (&Path, &View)| path.starts_with(&folder) && *view != View::Hidden;
        if files.shows(&folder) || files.entries().any(is_visible) {
            files.set(link, View::Link(folder));
        }
    }
}

/// Links the agents' folders of the live `.agents/` to the same relative paths in the worktree.
/// With a link, unlike a mount, `git clean` can't reach the files behind it.
pub(super) fn link_agents_folders(live: &Path, Workplace { workspace, cwd, .. }: &Workplace) {
    let own = cwd.join(".agents");
    let Ok(inside) = own.strip_prefix(workspace) else { return };
    for entry in live.read_dir().into_iter().flatten().flatten() {
        let is_agents =
            entry.file_type().is_ok_and(|kind| kind.is_dir()) && entry.file_name() != "skills";
        if is_agents && make_folder(workspace, inside) {
            // Whatever the worktree has there already stays.
            let _ = Dir::open_ambient_dir(workspace, ambient_authority())
                .and_then(|top| top.symlink_contents(entry.path(), inside.join(entry.file_name())));
        }
    }
}
