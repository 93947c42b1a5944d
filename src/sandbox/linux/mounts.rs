//! Builds a command's view of the files, in a mount namespace of its own.
//!
//! Everything is first made read-only. An empty file system then goes on each hidden folder, and
//! what stays visible is mounted back at its own path.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd as _, AsRawFd as _, BorrowedFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fstat, openat2};
use rustix::mount::{MountFlags, MoveMountFlags, OpenTreeFlags, mount, move_mount, open_tree};
use serde::{Deserialize, Serialize};

use super::{check_return_value, error_context};
use crate::sandbox::policy::{FilePolicy, PathView};

/// The links that every program expects in `/dev`.
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

/// One mount or link in a command's view of the files. Its paths are `OsString`s, because those can
/// be serialized even if they aren't UTF-8.
#[derive(Serialize, Deserialize)]
pub struct Mount {
    target: OsString,
    kind: MountKind,
}

#[derive(Serialize, Deserialize)]
enum MountKind {
    Bind {
        source: OsString,
        writable: bool,
    },
    /// An empty folder or an unreadable file. `is_folder` decides only if nothing is there, since
    /// an earlier mount may have put a folder where we see a file or nothing.
    Hidden {
        is_folder: bool,
    },
    Link(OsString),
    SharedMemory,
    Terminals,
}

/// Returns the mounts that enforce `files`, with each folder before the paths in it.
pub fn plan(files: &FilePolicy) -> Vec<Mount> {
    let mount = |target: &Path, content| Mount { target: target.into(), kind: content };
    let mut mounts = Vec::new();
    for (path, view) in files.entries() {
        let bind =
            |source: &Path| MountKind::Bind { source: source.into(), writable: view.is_writable() };
        mounts.push(match view {
            PathView::Hidden => mount(path, MountKind::Hidden { is_folder: path.is_dir() }),
            PathView::ReadOnly | PathView::Writable => mount(path, bind(path)),
            PathView::Replaced { source, .. } => mount(path, bind(source)),
            PathView::Link(target) => mount(path, MountKind::Link(target.into())),
        });
    }
    if !files.is_visible(Path::new("/dev")) {
        mounts.extend(DEVICE_LINKS.map(|(at, to)| mount(at.as_ref(), MountKind::Link(to.into()))));
        mounts.push(mount("/dev/pts".as_ref(), MountKind::Terminals));
        if !files.is_visible(Path::new("/dev/shm")) {
            mounts.push(mount("/dev/shm".as_ref(), MountKind::SharedMemory));
        }
    }
    mounts
}

/// The paths that commands may write to, once the mounts are made.
pub fn writable(mounts: &[Mount]) -> impl Iterator<Item = &Path> {
    let is_writable = |mount: &&Mount| match mount.kind {
        MountKind::Bind { writable, .. } => writable,
        MountKind::SharedMemory | MountKind::Terminals => true,
        MountKind::Hidden { .. } | MountKind::Link(_) => false,
    };
    mounts.iter().filter(is_writable).map(|mount| Path::new(&mount.target))
}

/// Makes the mounts in this process's mount namespace.
pub fn apply(mounts: &[Mount]) -> io::Result<()> {
    // Every source is opened first, because a mount could hide a later source.
    let sources = mounts.iter().map(|mount| mount.source().map_err(mount.error_context()));
    let sources = sources.collect::<io::Result<Vec<_>>>()?;
    let root = File::open("/")?;
    restrict(root.as_fd(), libc::MOUNT_ATTR_RDONLY, Depth::All)
        .map_err(error_context("protect /"))?;

    let mut empty_folders = Vec::new();
    for (mount, source) in mounts.iter().zip(sources) {
        mount.attach(source).map_err(mount.error_context())?;
        if matches!(mount.kind, MountKind::Hidden { .. }) && Path::new(&mount.target).is_dir() {
            empty_folders.push(File::open(&mount.target)?);
        }
    }
    for folder in empty_folders {
        restrict(folder.as_fd(), libc::MOUNT_ATTR_RDONLY, Depth::One)?;
    }
    // A container that hides parts of its own `/proc` forbids this. The command then sees the
    // names of other processes, but still can't read their memory or signal them.
    let flags = MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    let _ = mount("proc", "/proc", "proc", flags, None);
    Ok(())
}

impl Mount {
    /// Returns a detached copy of the mount's source, or `None` if it needs none or the source no
    /// longer exists.
    fn source(&self) -> io::Result<Option<OwnedFd>> {
        let (path, restrictions) = match &self.kind {
            MountKind::Bind { source, writable: true } => (source.as_ref(), 0),
            MountKind::Bind { source, writable: false } => {
                (source.as_ref(), libc::MOUNT_ATTR_RDONLY)
            }
            // Not even root can open a device on such a mount.
            MountKind::Hidden { .. } => {
                (Path::new("/dev/null"), libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV)
            }
            MountKind::Link(_) | MountKind::SharedMemory | MountKind::Terminals => return Ok(None),
        };
        // A policy's paths have no links, so one here was put in by a command that is running.
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let opened = match openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Err(rustix::io::Errno::NOENT) => return Ok(None),
            opened => opened?,
        };
        let flags = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_RECURSIVE
            | OpenTreeFlags::AT_EMPTY_PATH;
        let tree = open_tree(opened, "", flags)?;
        if restrictions != 0 {
            restrict(tree.as_fd(), restrictions, Depth::All)?;
        }
        Ok(Some(tree))
    }

    fn attach(&self, source: Option<OwnedFd>) -> io::Result<()> {
        let target = Path::new(&self.target);
        let new_file_system = |kind: &str, options| {
            fs::create_dir_all(target)?;
            Ok(mount(kind, target, kind, MountFlags::NOSUID, options)?)
        };
        let make_parent = || target.parent().map(fs::create_dir_all).transpose();
        match (&self.kind, source) {
            (MountKind::Hidden { is_folder }, _)
                if target.metadata().map_or(*is_folder, |found| found.is_dir()) =>
            {
                new_file_system("tmpfs", c"mode=755")
            }
            (MountKind::SharedMemory, _) => new_file_system("tmpfs", c"mode=1777"),
            (MountKind::Terminals, _) => new_file_system("devpts", c"newinstance,ptmxmode=666"),
            (MountKind::Link(_), _) if target.symlink_metadata().is_ok() => Ok(()),
            (MountKind::Link(to), _) => make_parent().and_then(|_| symlink(to, target)),
            (MountKind::Hidden { .. }, _) if target.symlink_metadata().is_err() => Ok(()),
            (MountKind::Bind { .. } | MountKind::Hidden { .. }, None) => Ok(()),
            (MountKind::Bind { .. } | MountKind::Hidden { .. }, Some(source)) => {
                if FileType::from_raw_mode(fstat(&source)?.st_mode).is_dir() {
                    fs::create_dir_all(target)?;
                } else if target.symlink_metadata().is_err() {
                    make_parent().and_then(|_| File::create_new(target))?;
                }
                Ok(move_mount(source, "", CWD, target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
            }
        }
    }

    fn error_context(&self) -> impl FnOnce(io::Error) -> io::Error {
        |cause| error_context(format_args!("mount {}", self.target.display()))(cause)
    }
}

enum Depth {
    One,
    /// The mount and all mounts below it.
    All,
}

/// Adds restrictions to a mount. Neither rustix nor the C library wraps this call.
fn restrict(mount: BorrowedFd<'_>, restrictions: u64, depth: Depth) -> io::Result<()> {
    let attributes =
        libc::mount_attr { attr_set: restrictions, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let flags = match depth {
        Depth::One => libc::AT_EMPTY_PATH,
        Depth::All => libc::AT_EMPTY_PATH | libc::AT_RECURSIVE,
    };
    let mount = mount.as_raw_fd();
    let path = c"".as_ptr();
    let size = size_of_val(&attributes);
    // SAFETY: both pointers are valid during the call, and `size` is that of the attributes.
    #[allow(unsafe_code)]
    check_return_value(unsafe {
        libc::syscall(libc::SYS_mount_setattr, mount, path, flags, &raw const attributes, size)
    })
}
