//! Tells whether a change to a package manifest can change how its tests run.
//!
//! Most changes to a manifest raise a version or add a dependency. Reporting those as changed test
//! settings would teach people to ignore the report.

use serde_json::Value;

/// The top-level keys that describe a package, and say nothing of how it is tested.
const DESCRIPTIVE_KEYS: &[&str] = &[
    "name",
    "version",
    "description",
    "keywords",
    "license",
    "author",
    "repository",
    "homepage",
    "dependencies",
    "devDependencies",
    "dev-dependencies",
    "dependency-groups",
    "project",
];

/// Parses a `package.json`, `Cargo.toml` or `pyproject.toml`, and removes its descriptive keys.
/// Returns `None` for any other file, and for one that can't be parsed.
pub(crate) fn test_settings(path: &str, text: &str) -> Option<Value> {
    let mut manifest: Value = match path.rsplit('/').next()? {
        "package.json" => serde_json::from_str(text).ok()?,
        "Cargo.toml" | "pyproject.toml" => toml::from_str(text).ok()?,
        _ => return None,
    };
    let strip = |table: &mut Value| {
        table
            .as_object_mut()
            .map(|fields| fields.retain(|key, _| !DESCRIPTIVE_KEYS.contains(&key.as_str())))
    };
    strip(&mut manifest)?;
    manifest.get_mut("package").and_then(strip);
    Some(manifest)
}
