//! Holds the modules to the direction of dependency in docs/architecture.md.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// The rows of the page's table of modules, from the top.
fn layers() -> Vec<Vec<&'static str>> {
    let (_, table) = include_str!("../../docs/architecture.md").split_once("| `src/` |").unwrap();
    let rows = table.lines().skip(2).take_while(|row| row.starts_with('|'));
    let names = |row: &'static str| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2);
    rows.map(|row| names(row).collect()).collect()
}

/// The modules that a source file names after `crate::`.
fn used_by(source: &str) -> BTreeSet<&str> {
    let paths = source.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.filter_map(|path| path.trim().split(|c: char| !c.is_alphanumeric()).next()).collect()
}

#[test]
fn a_module_uses_only_those_above_it() {
    let (layers, src) = (layers(), Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let rank = |module: &str| {
        let rank = layers.iter().position(|layer| layer.contains(&module));
        rank.unwrap_or_else(|| panic!("docs/architecture.md has no module `{module}`"))
    };
    let files = ignore::Walk::new(&src).flatten().map(ignore::DirEntry::into_path);
    for file in files.filter(|file| file.extension().is_some_and(|end| end == "rs")) {
        let top = file.strip_prefix(&src).unwrap().iter().next().unwrap().to_str().unwrap();
        let (own, source) = (top.trim_end_matches(".rs"), fs::read_to_string(&file).unwrap());
        for other in used_by(&source).into_iter().filter(|other| *other != own) {
            assert!(rank(other) < rank(own), "{} uses {other}", file.display());
            assert!((own, other) != ("tui", "backend"), "{} uses a backend", file.display());
        }
        if own == "engine" {
            for word in ["std::fs", "std::process", "tokio", "async ", "::now()"] {
                assert!(!source.contains(word), "{} has `{word}`", file.display());
            }
        }
    }
}
