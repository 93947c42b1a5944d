//! Writes the temporary files through which a program is given its prompt and settings.

use std::io::{self, Write as _};
use std::path::{Path, PathBuf};

use sha2::{Digest as _, Sha256};

use crate::turn::Failure;

/// Writes `text` to a file that is named after its hash, so that concurrent steps can share the
/// file.
pub(super) fn write_temp_file(
    folder: &Path,
    extension: &str,
    text: &str,
) -> Result<PathBuf, Failure> {
    let path = folder.join(digest(text)).with_extension(extension);
    let mut draft = tempfile::NamedTempFile::new_in(folder).map_err(temp_file_failure)?;
    draft.write_all(text.as_bytes()).map_err(temp_file_failure)?;
    draft.persist(&path).map_err(|failed| temp_file_failure(failed.error))?;
    Ok(path)
}

pub(super) fn temp_file_failure(error: io::Error) -> Failure {
    Failure::Setup(format!("can't write a temporary file: {error}; check TMPDIR"))
}

pub(super) fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..8])
}
