//! Text as events carry it: in full when short, else by hash.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::text::headline;

const INLINE_BYTES: usize = 256;
const HEADLINE_CHARS: usize = 120;

/// The journal turns a long one back into its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum StoredText {
    Short(String),
    Long { blob: String, bytes: usize, headline: String },
}

/// Long text, on its way into the journal.
#[derive(Clone, Debug, PartialEq)]
pub struct Blob {
    pub hash: String,
    pub text: String,
}

impl StoredText {
    /// Names `text`, and hands back the blob to store if it is long.
    pub fn new(text: String) -> (Self, Option<Blob>) {
        if text.len() <= INLINE_BYTES {
            return (Self::Short(text), None);
        }
        let hash = hex::encode(Sha256::digest(&text));
        let headline = headline(&text, HEADLINE_CHARS);
        (Self::Long { blob: hash.clone(), bytes: text.len(), headline }, Some(Blob { hash, text }))
    }

    /// The first line, which needs no journal.
    pub fn headline(&self) -> String {
        match self {
            Self::Short(text) => headline(text, HEADLINE_CHARS),
            Self::Long { headline, .. } => headline.clone(),
        }
    }
}
