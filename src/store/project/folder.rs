//! The files of one folder, reached through a handle that no path or link can leave.

use std::io::{self, Read as _, Seek as _, Write as _};
use std::path::PathBuf;

use cap_std::fs::{Dir, OpenOptions};

use crate::store::{Error, Result};

/// An open folder, with its path for error messages.
pub(in crate::store) struct Folder {
    pub dir: Dir,
    pub path: PathBuf,
}

impl Folder {
    /// Replaces a file atomically, so that readers see the old text or the new and never a part.
    pub fn replace(&self, name: &str, text: &str) -> Result<()> {
        let temporary = format!("{name}.{}.tmp", std::process::id());
        let written = self.dir.write(&temporary, text);
        let renamed = written.and_then(|()| self.dir.rename(&temporary, &self.dir, name));
        renamed.map_err(Error::file(self.path.join(name)))
    }

    pub fn append(&self, name: &str, text: &str) -> Result<()> {
        let file = self.dir.open_with(name, OpenOptions::new().create(true).append(true));
        let appended = file.and_then(|mut file| file.write_all(text.as_bytes()));
        appended.map_err(Error::file(self.path.join(name)))
    }

    /// Reads the last `bytes` bytes of a file. Anything but a regular file reads as empty.
    pub fn read_end(&self, name: &str, bytes: u64) -> io::Result<Vec<u8>> {
        if !self.dir.metadata(name)?.is_file() {
            return Ok(Vec::new());
        }
        let mut file = self.dir.open(name)?;
        file.seek(io::SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes)))?;
        let mut end = Vec::new();
        file.read_to_end(&mut end)?;
        Ok(end)
    }

    /// Writes a `.gitignore`, unless there is one already, which the user may have written.
    pub fn ignore(&self, patterns: &str) -> Result<()> {
        match self.dir.symlink_metadata(".gitignore") {
            Ok(_) => Ok(()),
            Err(_) => self.replace(".gitignore", patterns),
        }
    }
}
