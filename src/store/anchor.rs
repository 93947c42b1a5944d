//! How far each run has come, noted outside the project.
//!
//! A journal that is cut back to an earlier seal is as well signed as it was then. Only something
//! that its editor can't reach can tell that there was more.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt as _;
use std::path::{Path, PathBuf};

use super::chain::Head;
use super::private::private_folder;
use super::{Error, Journal, Result, RunId};
use crate::text::decode;

pub(super) struct Anchor {
    file: File,
    path: PathBuf,
}

/// The least that a run's record must hold.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    pub seals: u64,
    pub events: u64,
}

impl Journal {
    /// Named for the run's first event too, since runs of two projects may share an id.
    pub(super) fn anchor_path(&self, run: &RunId, state: &Path) -> Result<PathBuf> {
        let sql = "SELECT hash FROM events WHERE run = ? ORDER BY seq LIMIT 1";
        let first: Vec<(Vec<u8>,)> = self.query(sql, [self.key(run)?])?;
        let start: Vec<u8> = first.into_iter().flat_map(|(hash,)| hash).take(8).collect();
        Ok(state.join("anchors").join(format!("{run}-{}", hex::encode(start))))
    }
}

impl Anchor {
    pub fn open(path: PathBuf) -> Result<Self> {
        let file = private_folder(&path)
            .and_then(|_| File::options().create(true).write(true).truncate(false).open(&path));
        Ok(Self { file: file.map_err(Error::file(&path))?, path })
    }

    /// One small write in place, and no sync: an anchor that lags only vouches for less.
    pub fn advance(&self, head: &Head) -> Result<()> {
        let line = format!("{:20} {:20}\n", head.seals, head.events.length);
        self.file.write_all_at(line.as_bytes(), 0).map_err(Error::file(&self.path))
    }
}

impl Reach {
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let bytes = match std::fs::read(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(Error::file(path))?,
        };
        let text = decode(&bytes);
        let mut numbers = text.split_whitespace().flat_map(str::parse);
        Ok(numbers.next().zip(numbers.next()).map(|(seals, events)| Self { seals, events }))
    }
}
