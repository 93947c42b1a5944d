//! Folders and secrets that only their owner can read.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write as _};
use std::os::unix::fs::{DirBuilderExt as _, PermissionsExt as _};
use std::path::Path;

/// Makes the folder that `file` belongs in, accessible only to its owner, and returns it.
pub(super) fn private_folder(file: &Path) -> io::Result<&Path> {
    let folder = file.parent().ok_or(io::ErrorKind::NotFound)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder).map(|()| folder)
}

/// Writes 32 random bytes in hexadecimal, unless the file exists. It appears whole or not at all,
/// so two processes that do this at once end up with the same secret.
pub fn make_secret(path: &Path) -> io::Result<()> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(|cause| io::Error::other(cause.to_string()))?;
    let folder = private_folder(path)?;
    fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(temporary, "{}", hex::encode(secret))?;
    temporary.as_file().sync_all()?;
    match temporary.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != io::ErrorKind::AlreadyExists => Err(failed.error),
        _ => File::open(folder)?.sync_all(),
    }
}

/// Replaces a file that only its owner may read. The file appears whole or not at all.
pub fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut temporary = tempfile::NamedTempFile::new_in(private_folder(path)?)?;
    temporary.write_all(bytes)?;
    temporary.as_file().sync_all()?;
    temporary.persist(path).map(drop).map_err(|failed| failed.error)
}
