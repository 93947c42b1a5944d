//! The id of a run.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The number of characters in a new id.
const LENGTH: u32 = 7;

/// Digits and lower-case letters, without the letters that are easily misread.
const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";

/// The id of a run. It is safe as a file name and in a git ref.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RunId(String);

impl RunId {
    pub fn random() -> Self {
        let bits =
            getrandom::u64().unwrap_or_else(|_| Timestamp::now().as_microsecond().cast_unsigned());
        let base = ALPHABET.len() as u64;
        let digit = |place| char::from(ALPHABET[(bits / base.pow(place) % base) as usize]);
        Self((0..LENGTH).map(digit).collect())
    }

    /// Checks an id that was read from disk. An id becomes part of paths, and an old journal can
    /// come with a cloned repository, so it can't be trusted.
    pub(super) fn from_stored(id: String) -> Option<Self> {
        (!id.is_empty() && id.bytes().all(|byte| ALPHABET.contains(&byte))).then_some(Self(id))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for RunId {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        Self::from_stored(id).ok_or("a run's id has only digits and lower-case letters")
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
