//! The user's Ed25519 key, which lives outside every project.

use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, fs};

use ed25519_dalek::{Signature, Signer as _, SigningKey, VerifyingKey};
use hex::FromHex as _;
use serde::{Deserialize, Serialize};

use crate::store::{Error, Result, make_secret};
use crate::text::decode;

/// The user's private key, which signs records and Redis messages.
#[derive(Clone)]
pub struct Signer(SigningKey);

/// The public half of a signing key. It is written as 64 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct PublicKey(VerifyingKey);

impl Signer {
    /// The key in the user's state folder, which is made on first use.
    pub fn open(state_folder: &Path) -> Result<Self> {
        let path = key_file(state_folder);
        if !path.exists() {
            make_secret(&path).map_err(Error::file(&path))?;
        }
        Self::read(path)
    }

    /// The user's key, if there is one. Unlike [`Self::open`], this never makes a key.
    pub fn existing(state_folder: &Path) -> Result<Option<Self>> {
        let path = key_file(state_folder);
        path.exists().then(|| Self::read(path)).transpose()
    }

    fn read(path: PathBuf) -> Result<Self> {
        let mode = fs::metadata(&path).map_err(Error::file(&path))?.permissions().mode();
        let bytes = fs::read(&path).map_err(Error::file(&path))?;
        let problem = match <[u8; 32]>::from_hex(decode(&bytes).trim()) {
            // Even a valid key is refused if the file's group or others have any permission on it.
            _ if mode & 0o077 != 0 => "other users have access to it; run `chmod 600` on it",
            Ok(seed) => return Ok(Self(SigningKey::from_bytes(&seed))),
            Err(_) => {
                "it isn't 64 hexadecimal digits; restore it, or move it away to get a new key, \
                 and take your earlier runs over with `harness-tui reclaim`"
            }
        };
        Err(Error::Key { path, problem: problem.to_owned() })
    }

    /// Signs a message. A record's messages begin with `harness-tui `, so no other message may.
    pub fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }

    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }
}

impl PublicKey {
    pub fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        let signature = Signature::from_slice(signature);
        signature.and_then(|signature| self.0.verify_strict(message, &signature)).is_ok()
    }

    pub fn to_bytes(self) -> [u8; 32] {
        self.0.to_bytes()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.to_bytes()))
    }
}

impl FromStr for PublicKey {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let bytes = <[u8; 32]>::from_hex(text.trim()).ok();
        let key = bytes.and_then(|bytes| VerifyingKey::from_bytes(&bytes).ok());
        key.map(Self).ok_or("give the 64 digits that `harness-tui verify --public-key` prints")
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_string()
    }
}

impl TryFrom<String> for PublicKey {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        text.parse()
    }
}

fn key_file(state_folder: &Path) -> PathBuf {
    state_folder.join("keys/signing-key")
}
