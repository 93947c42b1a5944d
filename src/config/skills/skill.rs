//! A skill: know-how that an agent is given, or can load when it needs it.

use std::path::PathBuf;

/// The contents of a `SKILL.md`.
#[derive(Clone, Debug, PartialEq)]
pub struct Skill {
    pub name: String,
    pub description: Option<String>,
    pub body: String,
    /// Where the files that the body refers to are. A built-in skill has none.
    pub folder: Option<PathBuf>,
}
