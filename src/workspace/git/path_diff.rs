//! The paths on which two trees differ, as git's raw diff format gives them.

use std::path::PathBuf;

use super::{Git, fields, path};
use crate::text;
use crate::workspace::error::Result;

/// One path on which two trees differ. A rename appears as a removal and an addition.
pub struct PathDiff {
    pub path: PathBuf,
    /// The mode before, or `None` if the path was added.
    pub before: Option<FileMode>,
    /// The mode afterwards, or `None` if the path was removed.
    pub after: Option<FileMode>,
    /// The id of the blob afterwards. It is all zeros if the contents are not in the repository.
    pub blob: String,
}

/// The kind of an entry in a git tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileMode {
    File,
    Executable,
    Symlink,
    Submodule,
}

impl FileMode {
    pub fn parse(octal: &[u8]) -> Option<Self> {
        [Self::File, Self::Executable, Self::Symlink, Self::Submodule]
            .into_iter()
            .find(|mode| mode.octal().as_bytes() == octal)
    }

    pub fn octal(self) -> &'static str {
        match self {
            Self::File => "100644",
            Self::Executable => "100755",
            Self::Symlink => "120000",
            Self::Submodule => "160000",
        }
    }

    pub fn is_regular(self) -> bool {
        matches!(self, Self::File | Self::Executable)
    }
}

impl PathDiff {
    /// The paths on which two trees or commits differ; a rename is a removal and an addition.
    pub fn between(git: &Git, from: &str, to: &str) -> Result<Vec<Self>> {
        git.command(["diff-tree", "-r", "-z", "--no-renames", from, to, "--"])
            .bytes()
            .map(|raw| Self::parse(&raw))
    }

    /// Reads git's raw diff format.
    pub fn parse(raw: &[u8]) -> Vec<Self> {
        let mut fields = fields(raw);
        std::iter::from_fn(|| {
            let mut header = fields.next()?.strip_prefix(b":")?.split(|&byte| byte == b' ');
            let before = FileMode::parse(header.next()?);
            let after = FileMode::parse(header.next()?);
            let blob = text::decode(header.nth(1)?).into_owned();
            Some(Self { before, after, blob, path: path(fields.next()?) })
        })
        .collect()
    }
}
