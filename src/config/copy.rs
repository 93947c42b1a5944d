//! Copies a built-in team or agent into the project, where it takes the built-in one's place.

use std::path::PathBuf;

use super::source::{self, Source};
use super::{Locations, Problem, problem};

/// Copies the built-in team or agent `name`, and returns the new file's path. It never overwrites a
/// file.
pub fn copy_built_in(locations: &Locations, name: &str) -> Result<PathBuf, Problem> {
    let sources = Source::built_ins(|path| !path.starts_with("skills"));
    let names: Vec<_> = sources.iter().map(|source| source::stem_of(&source.path)).collect();
    let Some((source, _)) = sources.iter().zip(&names).find(|(_, found)| *found == name) else {
        let hint = problem::suggest(name, names.iter().map(String::as_str));
        return Err(Problem::new(name, "no built-in team or agent has this name", hint));
    };
    let folder = if source::has_extension(&source.path, "toml") { "teams" } else { "agents" };
    let path =
        locations.project.join(".harness").join(folder).join(&*source::name_of(&source.path));
    if path.symlink_metadata().is_ok() {
        return Err(Problem::new(
            path,
            "this file is there already",
            "edit it, or remove it first",
        ));
    }
    source::write_atomically(&path, &source.text)?;
    Ok(path)
}
