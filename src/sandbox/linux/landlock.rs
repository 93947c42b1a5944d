//! Landlock, which needs no privilege and no namespace, and can only allow paths.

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

use crate::sandbox::policy::{Files, View};

const KNOWN: ABI = ABI::V9;

/// What root keeps. With more it could undo the mounts, or read the hub's environment.
const KEPT: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID);

/// The first version counts as none: it lets no file move to another folder, which compilers do.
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
pub fn confine(command: &mut Command, files: &Files) -> io::Result<()> {
    if !is_available() {
        return Err(io::Error::other("this kernel has no Landlock, or one older than Linux 5.19"));
    }
    let readable = allowed(files, |view| *view != View::Hidden);
    let ruleset = ruleset(AccessFs::ReadFile.into(), allowed(files, View::is_writable))
        .and_then(|it| it.add_rules(path_beneath_rules(readable, AccessFs::ReadFile)));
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
    sets.effective &= KEPT;
    sets.permitted &= KEPT;
    sets.inheritable &= KEPT;
    set_capabilities(None, sets)?;
    // Otherwise root would get them back with its next program.
    Ok(set_no_new_privs(true)?)
}

/// A ruleset that restricts writing and whatever else is `also_handled`, and allows both in `writable`.
fn ruleset(
    also_handled: BitFlags<AccessFs>,
    writable: impl IntoIterator<Item: AsRef<Path>>,
) -> Result<RulesetCreated, RulesetError> {
    let handled = (AccessFs::from_write(KNOWN) | also_handled) & !AccessFs::IoctlDev;
    // A device file of a command's own making would lead to the disk.
    let write = handled & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    let ruleset = Ruleset::default().handle_access(handled)?.scope(Scope::from_all(KNOWN))?;
    ruleset.create()?.add_rules(path_beneath_rules(writable, write))
}

/// The paths to allow so that exactly the views which `qualify` are open.
fn allowed(files: &Files, qualifies: fn(&View) -> bool) -> Vec<PathBuf> {
    let root = (Path::new("/"), files.view(Path::new("/")));
    let entries = files.entries().chain([root]).filter(|(_, view)| !matches!(view, View::Link(_)));
    let (open, closed): (Vec<_>, Vec<_>) = entries.partition(|(_, view)| qualifies(view));
    let holes: Vec<_> = closed.into_iter().map(|(path, _)| path).collect();
    // No file can be made beside a hole, and a workspace would be of no use like that.
    let open_around = |(path, _): (&Path, _)| match Some(path) == files.workspace() {
        true => vec![path.to_owned()],
        false => around(path, &holes),
    };
    open.into_iter().flat_map(open_around).collect()
}

/// A folder with holes in it is given as all that lies beside the ways to them.
fn around(folder: &Path, holes: &[&Path]) -> Vec<PathBuf> {
    let holes: Vec<_> = holes.iter().filter(|hole| hole.starts_with(folder)).collect();
    if holes.is_empty() {
        return vec![folder.to_owned()];
    }
    let is_open = |path: &Path| !holes.iter().any(|hole| path.starts_with(hole));
    let ways = holes.iter().flat_map(|hole| hole.ancestors());
    let ways: BTreeSet<_> = ways.filter(|way| way.starts_with(folder) && is_open(way)).collect();
    let beside = ways.iter().flat_map(|way| way.read_dir().into_iter().flatten().flatten());
    // A link is judged by what it leads to.
    let beside = beside.map(|entry| entry.path()).filter(|path| !path.is_symlink());
    beside.filter(|path| is_open(path) && !ways.contains(path.as_path())).collect()
}
