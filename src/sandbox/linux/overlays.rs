//! Mounts the layers of the package caches over each other, once for all commands of an attempt.
//!
//! The mounts live in the namespace of a process that does nothing but wait. Each launcher joins
//! that namespace. The process ends when the hub closes its input, or dies.

use std::ffi::{CString, OsString};
use std::fs::{self, File};
use std::io::{self, BufRead as _, BufReader, Write as _};
use std::os::fd::AsRawFd as _;
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::mount::{MountFlags, mount};
use rustix::thread::UnshareFlags;

use super::{HOLD_OVERLAYS, THIS_PROGRAM, namespaces};
use crate::paths::remove_all;
use crate::sandbox::caches::Overlay;

/// For each overlay: the folder to mount it on, its work folder, and its layers from the top.
type MountRequest = Vec<Vec<OsString>>;

/// The mounted overlays of one attempt, and the process whose namespace holds them.
#[derive(Debug)]
pub struct Overlays {
    holder: Child,
    mounted: Vec<PathBuf>,
}

impl Overlays {
    /// Starts the holding process and mounts the overlays. Some file systems can't hold an overlay,
    /// so ask [`Overlays::is_mounted`] which ones worked.
    pub fn mount(overlays: &[Overlay]) -> io::Result<Self> {
        let mut request = MountRequest::new();
        for Overlay { lower, upper, work, merged } in overlays {
            // A volatile overlay leaves a mark in its work folder that forbids mounting it again.
            remove_all(work)?;
            fs::create_dir(work)?;
            fs::create_dir_all(merged)?;
            request
                .push([merged, work, upper].into_iter().chain(lower).map(OsString::from).collect());
        }
        let mut command = Command::new(THIS_PROGRAM);
        command
            .arg0("harness-tui")
            .arg(HOLD_OVERLAYS)
            .env_clear()
            .current_dir("/")
            .process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut result = Self { holder: command.spawn()?, mounted: Vec::new() };

        let input = result.holder.stdin.as_mut();
        let output = result.holder.stdout.take();
        let (Some(input), Some(output)) = (input, output) else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        input.write_all(format!("{}\n", serde_json::to_string(&request)?).as_bytes())?;
        let answer = BufReader::new(output).lines().next();
        let answer = answer.ok_or_else(|| io::Error::other("can't mount the package caches"))?;
        let successes: Vec<bool> = serde_json::from_str(&answer?)?;
        let mounted = overlays.iter().zip(successes).filter(|(_, success)| *success);
        result.mounted = mounted.map(|(overlay, _)| overlay.merged.clone()).collect();
        Ok(result)
    }

    pub fn is_mounted(&self, merged: &Path) -> bool {
        self.mounted.iter().any(|mounted| mounted == merged)
    }

    /// The path by which this process can open a folder as the overlays show it.
    pub fn path_from_outside(&self, folder: &Path) -> PathBuf {
        let mut path = OsString::from(format!("/proc/{}/root", self.process_id()));
        path.push(folder);
        path.into()
    }

    /// The id of the process whose namespace has the mounts.
    pub(super) fn process_id(&self) -> u32 {
        self.holder.id()
    }
}

/// Waits for the holding process to end, so that the next attempt can mount the same layers.
impl Drop for Overlays {
    fn drop(&mut self) {
        let _ = self.holder.kill();
        let _ = self.holder.wait();
    }
}

/// Runs the holding process: it mounts the overlays, reports which ones worked, and waits until its
/// input is closed.
pub fn hold() -> io::Result<()> {
    let mut lines = io::stdin().lines();
    let request: MountRequest =
        serde_json::from_str(&lines.next().transpose()?.unwrap_or_default())?;
    namespaces::create(UnshareFlags::NEWNS)?;
    let successes: Vec<_> = request.iter().map(|folders| mount_overlay(folders).is_ok()).collect();
    writeln!(io::stdout(), "{}", serde_json::to_string(&successes)?)?;
    lines.try_for_each(|line| line.map(drop))
}

fn mount_overlay(folders: &[OsString]) -> io::Result<()> {
    let (merged, layers) = folders.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    // Named by their descriptors, the folders need no escaping in the options.
    let opened = layers.iter().map(File::open).collect::<io::Result<Vec<_>>>()?;
    let names: Vec<_> =
        opened.iter().map(|layer| format!("/proc/self/fd/{}", layer.as_raw_fd())).collect();
    let [work, upper, lower @ ..] = &names[..] else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    // Unless it is volatile, unmounting it would wait for the whole disk to be synced.
    let options =
        format!("userxattr,volatile,workdir={work},upperdir={upper},lowerdir={}", lower.join(":"));
    Ok(mount("overlay", merged, "overlay", MountFlags::NOSUID, &*CString::new(options)?)?)
}
