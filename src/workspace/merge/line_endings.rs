//! Converts line endings, so that files which git considers equal also compare equal as bytes.

use crate::workspace::error::Result;
use crate::workspace::repo::Repo;
use crate::workspace::repo::tree::TreeEntry;

/// The line ending of a text file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineEnding {
    Lf,
    CrLf,
}

impl LineEnding {
    /// The ending of most lines in `contents`, or `None` if it is binary or has no line ending.
    pub fn of(contents: &[u8]) -> Option<Self> {
        let lines = contents.iter().filter(|&&byte| byte == b'\n').count();
        let with_cr = contents.windows(2).filter(|pair| pair == b"\r\n").count();
        if lines == 0 || is_binary(contents) {
            return None;
        }
        Some(if with_cr * 2 > lines { Self::CrLf } else { Self::Lf })
    }

    fn convert(self, contents: &[u8]) -> Vec<u8> {
        if is_binary(contents) {
            return contents.to_vec();
        }
        let ending: &[u8] = if self == Self::CrLf { b"\r\n" } else { b"\n" };
        let mut converted = Vec::with_capacity(contents.len());
        for line in contents.split_inclusive(|&byte| byte == b'\n') {
            match line.strip_suffix(b"\r\n").or_else(|| line.strip_suffix(b"\n")) {
                Some(text) => converted.extend(text.iter().chain(ending)),
                None => converted.extend(line),
            }
        }
        converted
    }
}

/// Like git, this takes a NUL byte or a carriage return in mid-line for the sign of a binary file.
fn is_binary(contents: &[u8]) -> bool {
    contents.contains(&0) || contents.windows(2).any(|pair| pair[0] == b'\r' && pair[1] != b'\n')
}

impl Repo {
    /// Points each entry at a blob with the given line ending. Symlinks and binary files stay as
    /// they are.
    pub(in crate::workspace) fn convert_line_endings(
        &self,
        mut entries: Vec<(&mut TreeEntry, LineEnding)>,
    ) -> Result<()> {
        entries.retain(|(entry, _)| entry.mode.is_regular());
        if entries.is_empty() {
            return Ok(());
        }
        let ids: Vec<_> = entries.iter().map(|(entry, _)| entry.blob.as_str()).collect();
        let blobs = self.read_blobs(&ids)?;
        let mut changed = Vec::new();
        let mut contents = Vec::new();
        for ((entry, ending), original) in entries.into_iter().zip(blobs) {
            let converted = ending.convert(&original);
            if converted != original {
                changed.push(entry);
                contents.push(converted);
            }
        }
        for (entry, blob) in changed.into_iter().zip(self.write_blobs(&contents)?) {
            entry.blob = blob;
        }
        Ok(())
    }
}
