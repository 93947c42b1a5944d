//! Anchors: small files in the state folder that say how long each run's record is.
//!
//! A journal that is cut back to an earlier seal still has valid signatures. Only a file that is
//! kept apart from the journal can show that there was more.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt as _;
use std::path::{Path, PathBuf};

use super::chain::ChainHeads;
use crate::store::private::private_folder;
use crate::store::{Error, Journal, Result, RunId};
use crate::text::decode;

/// How much of the first event's hash goes into the name of an anchor file.
const NAME_HASH_BYTES: usize = 8;

/// A run's anchor file, open for writing.
pub(in crate::store) struct Anchor {
    file: File,
    path: PathBuf,
}

/// The length that an anchor says a run's record has at least.
#[derive(Clone, Copy)]
pub(in crate::store) struct AnchoredLength {
    pub seals: u64,
    pub events: u64,
}

impl Journal {
    /// The path of a run's anchor. Its name includes the hash of the first event, because runs of
    /// two projects may share an id.
    pub(in crate::store) fn anchor_path(
        &self,
        run: &RunId,
        state_folder: &Path,
    ) -> Result<PathBuf> {
        let sql = "SELECT hash FROM events WHERE run = ? ORDER BY seq LIMIT 1";
        let first: Vec<(Vec<u8>,)> = self.query(sql, [self.run_key(run)?])?;
        let start: Vec<u8> =
            first.into_iter().flat_map(|(hash,)| hash).take(NAME_HASH_BYTES).collect();
        Ok(state_folder.join("anchors").join(format!("{run}-{}", hex::encode(start))))
    }
}

impl Anchor {
    pub fn open(path: PathBuf) -> Result<Self> {
        let file = private_folder(&path)
            .and_then(|_| File::options().create(true).write(true).truncate(false).open(&path));
        Ok(Self { file: file.map_err(Error::file(&path))?, path })
    }

    /// Records the new length, with one small write in place. It isn't synced, because an anchor
    /// that lags behind only vouches for less.
    pub fn advance(&self, head: &ChainHeads) -> Result<()> {
        let line = format!("{:20} {:20}\n", head.seals, head.events.length);
        self.file.write_all_at(line.as_bytes(), 0).map_err(Error::file(&self.path))
    }
}

impl AnchoredLength {
    /// Reads an anchor. Returns `None` if it is missing or doesn't hold two numbers.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let bytes = match std::fs::read(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(Error::file(path))?,
        };
        let text = decode(&bytes);
        let mut numbers = text.split_whitespace().flat_map(str::parse);
        let (Some(seals), Some(events)) = (numbers.next(), numbers.next()) else { return Ok(None) };
        Ok(Some(Self { seals, events }))
    }
}
