//! Landlock, which needs no privilege and no other program.

use std::io;
use std::os::unix::process::CommandExt as _;
use std::process::Command;

use landlock::{
    ABI, Access as _, AccessFs, CompatLevel, Compatible as _, Ruleset, RulesetAttr as _,
    RulesetCreated, RulesetCreatedAttr as _, RulesetError, RulesetStatus, Scope,
    path_beneath_rules,
};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use super::Strength;
use super::reach::Grants;

const KNOWN: ABI = ABI::V9;

/// What root keeps. With more it could read the hub's environment, whatever Landlock says.
const KEPT: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID);

/// The first Landlock counts as none: it lets no file move to another folder, which compilers do.
pub fn strength() -> Option<Strength> {
    let kernel = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let ladder = [
        (Strength::Whole, kernel().handle_access(AccessFs::ResolveUnix)),
        (Strength::Signals, kernel().scope(Scope::Signal)),
        (Strength::Files, kernel().handle_access(AccessFs::Truncate)),
        (Strength::Opens, kernel().handle_access(AccessFs::Refer)),
    ];
    ladder.into_iter().find_map(|(strength, known)| known.is_ok().then_some(strength))
}

pub fn confine(command: &mut Command, grants: &Grants) -> io::Result<()> {
    let mut ruleset = Some(ruleset(grants).map_err(io::Error::other)?);
    let enter = move || {
        let mut sets = capabilities(None)?;
        sets.effective &= KEPT;
        sets.permitted &= KEPT;
        sets.inheritable &= KEPT;
        set_capabilities(None, sets)?;
        // This sets `no_new_privs` too, so that no exec brings the capabilities back.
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

/// Listing a folder stays free: Landlock can't allow it for one and not for those below.
fn ruleset(grants: &Grants) -> Result<RulesetCreated, RulesetError> {
    let handled = (AccessFs::from_write(KNOWN) | AccessFs::ReadFile) & !AccessFs::IoctlDev;
    // A device file of its own making would lead to the disk.
    let write = handled & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    Ruleset::default()
        .handle_access(handled)?
        .scope(Scope::from_all(KNOWN))?
        .create()?
        .add_rules(path_beneath_rules(&grants.read, AccessFs::ReadFile))?
        .add_rules(path_beneath_rules(&grants.write, write))
}
