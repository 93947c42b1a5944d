//! The hosts that the user's set-up has contacted, kept in a file with one host a line.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

pub fn read(file: &Path) -> BTreeSet<String> {
    fs::read_to_string(file).unwrap_or_default().lines().map(str::to_owned).collect()
}

/// Adds a host. Readers see the old list or the new one, never a part.
pub fn add(file: &Path, host: String) -> io::Result<()> {
    let folder = file.parent().ok_or(io::ErrorKind::NotFound)?;
    fs::create_dir_all(folder)?;
    // Other connections, and other runs of the project, may be adding hosts too.
    let lock = File::create(file.with_extension("lock"))?;
    lock.lock()?;
    let mut hosts = read(file);
    if hosts.insert(host) {
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        hosts.iter().try_for_each(|host| writeln!(draft, "{host}"))?;
        draft.persist(file)?;
    }
    Ok(())
}
