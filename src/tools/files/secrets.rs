//! Recognizes the files that are likely to hold secrets, by their names or their first bytes.

use std::path::Path;

use crate::permissions::matches_wildcard;
use crate::text::decode;

/// How much of a file [`starts_like_private_key`] needs to see.
pub const HEADER_BYTES: u64 = 64;

const NAMES: &[&str] = &[
    ".env.*",
    ".env-*",
    "*.env",
    ".envrc",
    "id_rsa*",
    "id_dsa*",
    "id_ecdsa*",
    "id_ed25519*",
    "*.pem",
    "*.key",
    "*.p8",
    "*.p12",
    "*.pfx",
    "*.ppk",
    "*.jks",
    "*.keystore",
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".git-credentials",
    "signing-key",
];
const EXCEPTIONS: &[&str] =
    &["*example*", "*sample*", "*template*", "*.dist", "*.defaults", "*.pub"];

pub fn has_secret_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    NAMES.iter().any(|pattern| matches_wildcard(pattern, &name)) && !is_example_name(&name)
}

/// Whether a lowercase file name says that the file holds no real secret.
pub fn is_example_name(name: &str) -> bool {
    EXCEPTIONS.iter().any(|pattern| matches_wildcard(pattern, name))
}

pub fn starts_like_private_key(start: &[u8]) -> bool {
    matches_wildcard("-----BEGIN*PRIVATE KEY*", decode(start).trim())
}
