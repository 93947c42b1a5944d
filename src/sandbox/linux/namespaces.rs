//! Creates and joins namespaces. These calls need a process that has only one thread.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd as _, OwnedFd};
use std::os::unix::fs::MetadataExt as _;

use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::process::{getegid, geteuid};
use rustix::thread::{UnshareFlags, move_into_link_name_space, unshare_unsafe};

use super::error_context;

/// Moves this process into the `wanted` new namespaces, which must include one for mounts.
///
/// Root can create them directly. Any other user first needs a user namespace, in which they keep
/// their own ids.
pub fn create(wanted: UnshareFlags) -> io::Result<()> {
    // SAFETY: these flags leave the table of file descriptors alone.
    #[allow(unsafe_code)]
    let unshare = |flags| unsafe { unshare_unsafe(flags) };
    if unshare(wanted).is_err() {
        let user = geteuid().as_raw();
        let group = getegid().as_raw();
        unshare(wanted | UnshareFlags::NEWUSER)
            .map_err(error_context("create a user namespace"))?;
        let settings = [
            ("/proc/self/setgroups", "deny".to_owned()),
            ("/proc/self/uid_map", format!("{user} {user} 1")),
            ("/proc/self/gid_map", format!("{group} {group} 1")),
        ];
        for (file, text) in settings {
            fs::write(file, text).map_err(error_context("set up a user namespace"))?;
        }
    }
    // A drive that is mounted later must not appear writable, and no mount of ours may spread.
    mount_change("/", MountPropagationFlags::REC | MountPropagationFlags::PRIVATE)
        .map_err(error_context("mount in a new namespace"))
}

/// Joins the namespaces that another process has made with [`create`].
pub fn join(process: u32) -> io::Result<()> {
    let mut namespaces = Vec::new();
    for kind in ["user", "mnt"] {
        let theirs = format!("/proc/{process}/ns/{kind}");
        if fs::read_link(&theirs)? != fs::read_link(format!("/proc/self/ns/{kind}"))? {
            namespaces.push(File::open(theirs)?);
        }
    }
    let enter = |namespace: &File| move_into_link_name_space(namespace.as_fd(), None);
    namespaces.iter().try_for_each(enter).map_err(error_context("join the namespace of the caches"))
}

/// Joins the network that another launcher has made, given its namespaces for users and the
/// network.
pub fn join_network([user, network]: [OwnedFd; 2]) -> io::Result<()> {
    let is_in_user_namespace =
        rustix::fs::fstat(&user)?.st_ino == fs::metadata("/proc/self/ns/user")?.ino();
    let enter = |namespace: OwnedFd| {
        move_into_link_name_space(namespace.as_fd(), None)
            .map_err(error_context("join the network of a background command"))
    };
    if !is_in_user_namespace {
        enter(user)?;
    }
    enter(network)
}

/// Gives this process a new, empty session keyring. No namespace isolates the user's keyring, in
/// which Kerberos and others keep credentials.
pub fn leave_keyring() {
    // SAFETY: with a null name, the call reads no memory. It fails where keyrings are turned off.
    #[allow(unsafe_code)]
    unsafe {
        libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, 0usize);
    }
}
