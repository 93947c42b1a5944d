//! A disk that a test can fill. It needs Linux, and a mount namespace.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A small file system over a folder, with what the folder held.
pub struct Disk(PathBuf);

impl Disk {
    pub fn over(folder: &Path) -> Self {
        let script = r#"cd "$0" && mount -t tmpfs -o size=16m disk "$0" && cp -a . "$0""#;
        assert!(Command::new("sh").args(["-c", script]).arg(folder).status().unwrap().success());
        Self(folder.to_owned())
    }

    /// Fills the file system until only this many bytes are free.
    pub fn leave(&self, bytes: u64) {
        let ballast = self.0.join("ballast");
        let _ = fs::write(&ballast, vec![1; 16 << 20]);
        let file = fs::File::options().write(true).open(ballast).unwrap();
        file.set_len(file.metadata().unwrap().len().saturating_sub(bytes)).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}
