//! The files of a project, and the facts that can be read off them.

use std::fs;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use ignore::WalkBuilder;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::config::up_to_git_top;
use crate::text;

/// How deep, and through how many entries, the project is searched.
const MAX_DEPTH: usize = 5;
const MAX_ENTRIES: usize = 50_000;

/// The folders that hold other projects' files.
pub const THIRD_PARTY: &[&str] = &["node_modules", "target", "vendor", "third_party"];

/// A statement about a project's files. `tools.toml` explains the fields.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fact {
    files: Vec<String>,
    #[serde(default)]
    above: bool,
    key: Option<String>,
    matches: Option<String>,
    lacks: Option<String>,
}

/// A fact's patterns, compiled.
pub struct Matcher {
    files: GlobSet,
    matches: Option<Regex>,
    lacks: Option<Regex>,
}

impl Fact {
    /// Compiles the fact's patterns. Returns `None` if one is invalid.
    pub fn matcher(&self) -> Option<Matcher> {
        let mut files = GlobSetBuilder::new();
        for glob in &self.files {
            files.add(GlobBuilder::new(glob).literal_separator(true).build().ok()?);
        }
        let compile =
            |pattern: &Option<String>| pattern.as_deref().map(Regex::new).transpose().ok();
        Some(Matcher {
            files: files.build().ok()?,
            matches: compile(&self.matches)?,
            lacks: compile(&self.lacks)?,
        })
    }
}

/// A listing of a project's files, down to a limited depth.
pub struct ProjectFiles {
    pub folder: PathBuf,
    /// The paths, relative to `folder`. Ignored files are included, but hidden and generated
    /// folders aren't.
    pub paths: Vec<PathBuf>,
}

impl ProjectFiles {
    /// Lists one level after the other, so that the limit cuts off only the deepest files.
    pub fn under(folder: &Path) -> Self {
        let mut paths = Vec::new();
        let mut level = vec![folder.to_owned()];
        for _ in 0..MAX_DEPTH {
            for parent in std::mem::take(&mut level) {
                let mut walk = WalkBuilder::new(parent);
                walk.standard_filters(false).max_depth(Some(1)).sort_by_file_name(Ord::cmp);
                let room = MAX_ENTRIES.saturating_sub(paths.len());
                for entry in walk.build().flatten().skip(1).take(room) {
                    if !entry.file_type().is_some_and(|kind| kind.is_dir()) {
                        paths.extend(entry.path().strip_prefix(folder).map(Path::to_owned));
                    } else if !is_generated(entry.path()) {
                        level.push(entry.into_path());
                    }
                }
            }
        }
        Self { folder: folder.to_owned(), paths }
    }

    /// The text of a regular file.
    pub fn read(&self, path: impl AsRef<Path>) -> Option<String> {
        let file = self.folder.join(path);
        if !file.is_file() {
            return None;
        }
        fs::read(file).ok().map(|bytes| text::decode(&bytes).replace("\r\n", "\n"))
    }

    /// The contents of a JSON or TOML file, or null if it is missing or invalid.
    pub fn parse(&self, path: impl AsRef<Path>) -> Value {
        let text = self.read(&path).unwrap_or_default();
        match path.as_ref().extension() {
            Some(extension) if extension == "toml" => toml::from_str(&text).unwrap_or_default(),
            _ => serde_json::from_str(&text).unwrap_or_default(),
        }
    }

    /// Whether `fact` is true of the project.
    pub fn satisfies(&self, fact: &Fact) -> bool {
        let Some(Matcher { files, matches, lacks }) = fact.matcher() else { return false };
        let mut found: Vec<_> =
            self.paths.iter().filter(|path| files.is_match(path)).cloned().collect();
        if fact.above {
            for folder in up_to_git_top(&self.folder) {
                let named = fact.files.iter().map(|name| folder.join(name));
                found.extend(named.filter(|file| file.is_file()));
            }
        }
        if fact.key.is_none() && matches.is_none() && lacks.is_none() {
            return !found.is_empty();
        }
        let text_of = |path| match &fact.key {
            Some(key) => {
                let pointer = format!("/{}", key.replace('.', "/"));
                Some(self.parse(path).pointer(&pointer)?.as_str().unwrap_or_default().to_owned())
            }
            None => self.read(path),
        };
        found.iter().filter_map(text_of).any(|text| {
            matches.as_ref().is_none_or(|pattern| pattern.is_match(&text))
                && !lacks.as_ref().is_some_and(|pattern| pattern.is_match(&text))
        })
    }
}

fn is_generated(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.') || THIRD_PARTY.contains(&&*name) || folder.join("pyvenv.cfg").exists()
}
