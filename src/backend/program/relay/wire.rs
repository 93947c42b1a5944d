//! What `harness-tui relay` and the hub say to each other: one line of JSON in each direction.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The command that a program wants to have run.
#[derive(Serialize, Deserialize)]
pub enum RelayRequest {
    /// The command that the hub has authorized under this number.
    Cleared(u64),
    /// What the program passed to `bash -c`, and the folder in which it started that shell.
    Script { text: String, folder: PathBuf },
}

/// How the command ended.
#[derive(Serialize, Deserialize)]
pub struct RelayResponse {
    pub output: String,
    pub exit_code: u8,
}
