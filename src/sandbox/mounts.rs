//! Shows a command its worktree at the path of the user's checkout, in a mount namespace of its own.
//!
//! Editable installs, copied virtualenvs and absolute paths all name the checkout. With the worktree
//! mounted there, they reach the run's files, and nothing can test the checkout by accident.

use std::ffi::{CStr, CString};
use std::io;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::process::CommandExt as _;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use rustix::fs::{Mode, OFlags, StatVfsMountFlags, statvfs};
use rustix::mount::{
    MountFlags, MountPropagationFlags, mount_bind_recursive, mount_change, mount_remount,
};
use rustix::process::{chdir, getegid, geteuid};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::cover::Mounts;

/// Whether this system lets us make the mounts. Some restrict user namespaces, as do containers.
pub fn is_available() -> bool {
    static WORKS: LazyLock<bool> = LazyLock::new(|| {
        let folder = Path::new("/usr").to_owned();
        let mounts = Mounts { worktree: folder.clone(), checkout: folder, kept: Vec::new() };
        let mut probe = Command::new("/bin/sh");
        probe.args(["-c", ":"]).current_dir("/").stdin(Stdio::null());
        arrange(&mut probe, &mounts).and_then(|()| probe.status()).is_ok_and(|it| it.success())
    });
    *WORKS
}

/// Makes `command` start with these mounts. It must come before any step that forbids mounting.
pub fn arrange(command: &mut Command, mounts: &Mounts) -> io::Result<()> {
    let c_path = |path: &Path| CString::new(path.as_os_str().as_bytes());
    let cwd = c_path(command.get_current_dir().unwrap_or(&mounts.worktree))?;
    let (worktree, checkout) = (c_path(&mounts.worktree)?, c_path(&mounts.checkout)?);
    let mut kept = Vec::new();
    for mount in &mounts.kept {
        kept.push((c_path(&mount.source)?, c_path(&mount.target)?, mount.writable));
    }
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    let id_maps = (format!("{user} {user} 1"), format!("{group} {group} 1"));

    let enter = move || {
        enter_namespace(&id_maps)?;
        mount_change(c"/", MountPropagationFlags::REC | MountPropagationFlags::DOWNSTREAM)?;
        // The working directory stays in the real checkout, so relative sources still reach it.
        chdir(&*checkout)?;
        mount_bind_recursive(&*worktree, &*checkout)?;
        for (source, target, writable) in &kept {
            mount_bind_recursive(&**source, &**target)?;
            if !writable {
                make_read_only(target)?;
            }
        }
        Ok(chdir(&*cwd)?)
    };
    // SAFETY: between fork and exec this makes only system calls and allocates nothing.
    #[allow(unsafe_code)]
    unsafe {
        command.pre_exec(enter);
    }
    Ok(())
}

/// Root can have a mount namespace as it is. Anyone else needs a user namespace for it, in which
/// they keep their own ids.
fn enter_namespace((user_map, group_map): &(String, String)) -> rustix::io::Result<()> {
    // SAFETY: these flags leave the table of file descriptors alone, and the caller has one thread.
    #[allow(unsafe_code)]
    let unshare = |flags| unsafe { unshare_unsafe(flags) };
    if unshare(UnshareFlags::NEWNS).is_ok() {
        return Ok(());
    }
    unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS)?;
    let settings = [
        (c"/proc/self/setgroups", "deny"),
        (c"/proc/self/uid_map", user_map),
        (c"/proc/self/gid_map", group_map),
    ];
    for (file, text) in settings {
        let file = rustix::fs::open(file, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
        rustix::io::write(file, text.as_bytes())?;
    }
    Ok(())
}

/// In a user namespace, a remount must repeat the restrictions that the mount already has.
fn make_read_only(target: &CStr) -> rustix::io::Result<()> {
    let locked = StatVfsMountFlags::NOSUID | StatVfsMountFlags::NODEV | StatVfsMountFlags::NOEXEC;
    let restrictions = (statvfs(target)?.f_flag & locked).bits();
    let restrictions = MountFlags::from_bits_retain(restrictions as u32);
    mount_remount(target, MountFlags::BIND | MountFlags::RDONLY | restrictions, c"")
}
