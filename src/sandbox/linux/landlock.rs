//! Restricts file access with Landlock. It needs no privilege and no namespace, but its rules can
//! only allow paths, never deny them.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::Command;

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible as _, Ruleset, RulesetAttr as _,
    RulesetCreated, RulesetCreatedAttr as _, RulesetError, RulesetStatus, Scope,
    path_beneath_rules,
};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities, set_no_new_privs};

use crate::paths::readable_entries;
use crate::sandbox::policy::{FilePolicy, PathView};

/// The newest version of Landlock whose features are requested.
const LANDLOCK_ABI: ABI = ABI::V9;

/// The capabilities that a command keeps if it runs as root. With more, it could undo the mounts or
/// read the hub's environment.
const KEPT_CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID);

/// Whether the kernel has a usable Landlock. Its first version doesn't count, because that forbids
/// moving a file to another folder, which compilers do.
fn is_available() -> bool {
    let kernel = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    kernel.handle_access(AccessFs::Refer).is_ok()
}

/// Takes away this process's privileges for good. Where the kernel has Landlock, it also keeps the
/// process from the pipes, sockets and devices in read-only folders, which mounts leave open.
pub fn restrict_writes<'a>(writable: impl Iterator<Item = &'a Path>) -> io::Result<()> {
    drop_privileges()?;
    if is_available() {
        let ruleset = ruleset(BitFlags::empty(), writable);
        ruleset.and_then(RulesetCreated::restrict_self).map_err(io::Error::other)?;
    }
    Ok(())
}

/// Makes `command` start with only Landlock to guard the files. Listing a folder stays free,
/// because Landlock can't allow that for one folder and not for those below it.
pub fn confine(command: &mut Command, files: &FilePolicy) -> io::Result<()> {
    if !is_available() {
        return Err(io::Error::other("this kernel has no Landlock, or one older than Linux 5.19"));
    }
    let readable = allowed_paths(files, |view| *view != PathView::Hidden);
    let ruleset = ruleset(AccessFs::ReadFile.into(), allowed_paths(files, PathView::is_writable))
        .and_then(|ruleset| ruleset.add_rules(path_beneath_rules(readable, AccessFs::ReadFile)));
    let mut ruleset = Some(ruleset.map_err(io::Error::other)?);
    let enter = move || {
        drop_privileges()?;
        match ruleset.take().map(RulesetCreated::restrict_self) {
            Some(Ok(status)) if status.ruleset != RulesetStatus::NotEnforced => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    };
    // SAFETY: between fork and exec this makes only system calls and allocates nothing.
    #[allow(unsafe_code)]
    unsafe {
        command.pre_exec(enter);
    }
    Ok(())
}

fn drop_privileges() -> io::Result<()> {
    let mut sets = capabilities(None)?;
    sets.effective &= KEPT_CAPABILITIES;
    sets.permitted &= KEPT_CAPABILITIES;
    sets.inheritable &= KEPT_CAPABILITIES;
    set_capabilities(None, sets)?;
    // Otherwise root would get them back with its next program.
    Ok(set_no_new_privs(true)?)
}

/// A ruleset that restricts writing and whatever else is `also_handled`, and allows both in
/// `writable`.
fn ruleset(
    also_handled: BitFlags<AccessFs>,
    writable: impl IntoIterator<Item: AsRef<Path>>,
) -> Result<RulesetCreated, RulesetError> {
    let handled = (AccessFs::from_write(LANDLOCK_ABI) | also_handled) & !AccessFs::IoctlDev;
    // A device file of a command's own making would lead to the disk.
    let write = handled & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    let ruleset =
        Ruleset::default().handle_access(handled)?.scope(Scope::from_all(LANDLOCK_ABI))?;
    ruleset.create()?.add_rules(path_beneath_rules(writable, write))
}

/// Returns the paths to allow, so that only the paths whose view `qualifies` are open.
fn allowed_paths(files: &FilePolicy, qualifies: fn(&PathView) -> bool) -> Vec<PathBuf> {
    let root = (Path::new("/"), files.view(Path::new("/")));
    let entries =
        files.entries().chain([root]).filter(|(_, view)| !matches!(view, PathView::Link(_)));
    let (open, closed): (Vec<_>, Vec<_>) = entries.partition(|(_, view)| qualifies(view));
    let excluded: Vec<_> = closed.into_iter().map(|(path, _)| path).collect();
    // The workspace is allowed whole. Landlock couldn't let a command create a file beside an
    // excluded path, which would make the workspace useless.
    let open_around = |(path, _): (&Path, _)| {
        if Some(path) == files.workspace() {
            vec![path.to_owned()]
        } else {
            paths_except(path, &excluded)
        }
    };
    open.into_iter().flat_map(open_around).collect()
}

/// Returns paths that together cover `folder` except for the `excluded` paths. These are the
/// siblings of each excluded path and of the folders above it.
fn paths_except(folder: &Path, excluded: &[&Path]) -> Vec<PathBuf> {
    let excluded: Vec<_> =
        excluded.iter().filter(|excluded_path| excluded_path.starts_with(folder)).collect();
    if excluded.is_empty() {
        return vec![folder.to_owned()];
    }
    let is_open =
        |path: &Path| !excluded.iter().any(|excluded_path| path.starts_with(excluded_path));
    let ancestors = excluded.iter().flat_map(|excluded_path| excluded_path.ancestors());
    let ancestors: BTreeSet<_> =
        ancestors.filter(|ancestor| ancestor.starts_with(folder) && is_open(ancestor)).collect();
    let siblings = ancestors.iter().flat_map(readable_entries);
    // Symlinks are skipped, because Landlock judges a link by its target.
    let siblings = siblings.map(|entry| entry.path()).filter(|path| !path.is_symlink());
    siblings.filter(|path| is_open(path) && !ancestors.contains(path.as_path())).collect()
}
