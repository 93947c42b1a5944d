//! Text as events carry it: in full when short, else by hash.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::text::headline;

const INLINE_BYTES: usize = 256;
const HEADLINE_CHARS: usize = 120;

/// A text in an event. A long text is stored as a [`Blob`], which the journal looks up by its hash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum StoredText {
    Short(String),
    Long { blob: String, bytes: usize, headline: String },
}

/// A long text that the journal must store under its hash.
#[derive(Clone, Debug, PartialEq)]
pub struct Blob {
    pub hash: String,
    pub text: String,
}

impl StoredText {
    /// Converts `text` to its stored form. If it is long, also returns the blob to store.
    pub fn new(text: String) -> (Self, Option<Blob>) {
        if text.len() <= INLINE_BYTES {
            return (Self::Short(text), None);
        }
        let hash = hex::encode(Sha256::digest(&text));
        let headline = headline(&text, HEADLINE_CHARS);
        (Self::Long { blob: hash.clone(), bytes: text.len(), headline }, Some(Blob { hash, text }))
    }

    /// The text's first line, which is available without reading the blob.
    pub fn headline(&self) -> String {
        match self {
            Self::Short(text) => headline(text, HEADLINE_CHARS),
            Self::Long { headline, .. } => headline.clone(),
        }
    }
}
