//! The operator token: a secret that the operator can read, and that a sandboxed command can't.
//!
//! A run records the hash of the token that it started with. A token that was made later, or in
//! another state folder, therefore gives no access to the run.

use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::config::Locations;
use crate::engine::Event;
use crate::project::{Error, Result};
use crate::store::{Journal, RunId, make_secret};

const TOKEN_LENGTH: usize = 64;

/// The operator token, which a client presents to prove that it acts for the operator.
#[derive(Serialize, Deserialize)]
pub(in crate::hub) struct Token(String);

impl Token {
    pub fn read(locations: &Locations) -> Result<Self> {
        let path = path(locations);
        Self::load(&path).map_err(|cause| Error::NoToken { path, cause })
    }

    /// Reads the token, and creates it only if its file is known not to exist.
    pub fn read_or_make(locations: &Locations) -> Result<Self> {
        let path = path(locations);
        let token = match Self::load(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                make_secret(&path).and_then(|()| Self::load(&path))
            }
            loaded => loaded,
        };
        token.map_err(|cause| Error::NoToken { path, cause })
    }

    /// Reads the token, and fails unless it is the one that the run started with or was last
    /// reclaimed with.
    pub fn of_run(locations: &Locations, journal: &Journal, run: &RunId) -> Result<Self> {
        let token = Self::read(locations)?;
        let records = journal.events(run)?;
        let latest = records.iter().rfind(|record| matches!(record.event, Event::TokenSet { .. }));
        if latest.is_some_and(|record| record.event == Event::TokenSet { hash: token.hash() }) {
            Ok(token)
        } else {
            Err(Error::WrongToken { run: run.clone(), path: path(locations) })
        }
    }

    pub fn hash(&self) -> String {
        hex::encode(Sha256::digest(&self.0))
    }

    fn load(path: &Path) -> io::Result<Self> {
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() || metadata.permissions().mode() & 0o077 != 0 {
            return Err(io::Error::other("it must be a file that only you can read (chmod 600)"));
        }
        match fs::read_to_string(path)?.trim() {
            token if token.len() == TOKEN_LENGTH => Ok(Self(token.to_owned())),
            _ => Err(io::Error::other("it is damaged")),
        }
    }
}

pub(in crate::hub) fn path(locations: &Locations) -> PathBuf {
    locations.state.join("keys/operator-token")
}
