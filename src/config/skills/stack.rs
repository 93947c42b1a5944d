//! Which stacks a project is built on, judged by marker files near its top.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::config::source::{self, Source};

/// What a skill's `stack` may name.
pub(in crate::config) const STACKS: [&str; 4] = ["node", "react", "swift", "docker"];

/// Deep enough for `apps/web/package.json`.
const LEVELS: usize = 3;
const MAX_FOLDERS_A_LEVEL: usize = 200;
const MAX_ENTRIES_A_FOLDER: usize = 2_000;
const NOT_THE_PROJECTS_OWN: [&str; 7] =
    ["node_modules", "target", "vendor", "build", "dist", "venv", "Pods"];

pub(in crate::config) fn detect(project: &Path) -> BTreeSet<&'static str> {
    let mut stacks = BTreeSet::new();
    let mut folders = vec![project.to_owned()];
    for _ in 0..LEVELS {
        let listings = std::mem::take(&mut folders)
            .into_iter()
            .take(MAX_FOLDERS_A_LEVEL)
            .flat_map(fs::read_dir);
        for entry in listings.flat_map(|listing| listing.flatten().take(MAX_ENTRIES_A_FOLDER)) {
            let path = entry.path();
            stacks.extend(marked_by(&path));
            let name = source::name_of(&path);
            let is_own = !name.starts_with('.') && !NOT_THE_PROJECTS_OWN.contains(&name.as_ref());
            if is_own && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(path);
            }
        }
        folders.sort();
    }
    stacks
}

fn marked_by(path: &Path) -> &'static [&'static str] {
    let name = source::name_of(path);
    match (name.split('.').next().unwrap_or_default(), name.rsplit('.').next().unwrap_or_default())
    {
        ("package", "json") if uses_react(path) => &["node", "react"],
        ("package", "json") => &["node"],
        ("Package", "swift") | (_, "xcodeproj" | "xcworkspace") => &["swift"],
        ("Dockerfile" | "Containerfile", _)
        | (_, "Dockerfile")
        | ("compose" | "docker-compose", "yml" | "yaml") => &["docker"],
        _ => &[],
    }
}

fn uses_react(package: &Path) -> bool {
    let manifest =
        Source::read(package).ok().and_then(|source| serde_json::from_str(&source.text).ok());
    manifest.is_some_and(|manifest: serde_json::Value| {
        ["dependencies", "devDependencies", "peerDependencies"]
            .iter()
            .any(|list| ["react", "next"].iter().any(|name| manifest[list].get(name).is_some()))
    })
}
