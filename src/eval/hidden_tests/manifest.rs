//! Separates the test settings in a package's manifest from the rest, so that a fix may add a
//! dependency but can't change how the tests run.

use std::collections::BTreeSet;

use serde_json::Value;

/// The keys of `package.json` that say how tests run.
const PACKAGE_JSON_SETTINGS: &[&str] =
    &["scripts", "config", "jest", "mocha", "ava", "tap", "vitest", "c8", "nyc"];

const PYPROJECT_SETTINGS: &[&[&str]] = &[
    &["tool", "pytest"],
    &["tool", "tox"],
    &["tool", "coverage"],
    &["tool", "hatch", "envs"],
    &["tool", "pdm", "scripts"],
    &["tool", "poetry", "plugins", "pytest11"],
    &["project", "entry-points", "pytest11"],
];

const CARGO_SETTINGS: &[&[&str]] = &[&["test"], &["package", "autotests"], &["profile"]];

/// The starts of the headers of those sections of `setup.cfg` that say how tests run.
const SETUP_CFG_SETTINGS: &[&str] = &["[tool:pytest]", "[coverage:", "[tox:", "[testenv"];

/// A kind of manifest that can hold test settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::eval) enum Manifest {
    PackageJson,
    Pyproject,
    SetupCfg,
    Cargo,
}

impl Manifest {
    pub fn named(file_name: &str) -> Option<Self> {
        match file_name {
            "package.json" => Some(Self::PackageJson),
            "pyproject.toml" => Some(Self::Pyproject),
            "setup.cfg" => Some(Self::SetupCfg),
            "Cargo.toml" => Some(Self::Cargo),
            _ => None,
        }
    }

    /// Returns the manifest `text` with the test settings of `original`, which is empty if the
    /// manifest is new. The text is returned unchanged if it has those settings already, because
    /// a check may test its formatting. Returns `None` if either can't be parsed.
    pub fn with_test_settings(self, text: &str, original: &str) -> Option<String> {
        match self {
            Self::PackageJson => restore_json(text, original),
            Self::Pyproject => restore_toml(text, original, PYPROJECT_SETTINGS),
            Self::Cargo => restore_toml(text, original, CARGO_SETTINGS),
            Self::SetupCfg => {
                let (settings, rest) = split_setup_cfg(text);
                let (original, _) = split_setup_cfg(original);
                Some(if settings == original {
                    text.to_owned()
                } else {
                    format!("{rest}\n{original}")
                })
            }
        }
    }

    /// The names of the packages that the manifest lists for development and tests alone.
    pub fn test_dependencies(self, text: &str) -> BTreeSet<String> {
        let (document, pointers): (Option<Value>, &[&str]) = match self {
            Self::PackageJson => (serde_json::from_str(text).ok(), &["/devDependencies"]),
            Self::Cargo => (toml::from_str(text).ok(), &["/dev-dependencies"]),
            Self::Pyproject => (
                toml::from_str(text).ok(),
                &[
                    "/dependency-groups/dev",
                    "/dependency-groups/test",
                    "/dependency-groups/tests",
                    "/project/optional-dependencies/dev",
                    "/project/optional-dependencies/test",
                    "/project/optional-dependencies/tests",
                    "/tool/poetry/group/dev/dependencies",
                    "/tool/poetry/group/test/dependencies",
                ],
            ),
            Self::SetupCfg => (None, &[]),
        };
        let lists = pointers.iter().filter_map(|pointer| document.as_ref()?.pointer(pointer));
        lists.flat_map(package_names).collect()
    }
}

/// The names in a table of packages, or in a list of Python requirements such as `pytest>=8`.
fn package_names(packages: &Value) -> Vec<String> {
    let name = |requirement: &Value| {
        let ends_name = |c: char| !c.is_alphanumeric() && !"-_.".contains(c);
        requirement.as_str()?.split(ends_name).next().map(str::to_lowercase)
    };
    match packages {
        Value::Object(table) => table.keys().cloned().collect(),
        Value::Array(requirements) => requirements.iter().filter_map(name).collect(),
        _ => Vec::new(),
    }
}

fn restore_json(text: &str, original: &str) -> Option<String> {
    let parse = |text| serde_json::from_str::<serde_json::Map<String, Value>>(text).ok();
    let original = parse(if original.is_empty() { "{}" } else { original })?;
    let before = parse(text)?;
    let mut after = before.clone();
    for &key in PACKAGE_JSON_SETTINGS {
        match original.get(key) {
            Some(value) => after.insert(key.to_owned(), value.clone()),
            None => after.shift_remove(key),
        };
    }
    if after == before {
        return Some(text.to_owned());
    }
    Some(serde_json::to_string_pretty(&after).ok()? + "\n")
}

fn restore_toml(text: &str, original: &str, keys: &[&[&str]]) -> Option<String> {
    let original: toml::Table = original.parse().ok()?;
    let before: toml::Table = text.parse().ok()?;
    let mut after = before.clone();
    for key in keys {
        copy_toml_key(&mut after, Some(&original), key)?;
    }
    if after == before { Some(text.to_owned()) } else { toml::to_string(&after).ok() }
}

/// Gives a dotted key of `target` the value that it has in `source`, or removes it if `source` has
/// none. Returns `None` if a value that is not a table is in the way.
fn copy_toml_key(
    target: &mut toml::Table,
    source: Option<&toml::Table>,
    key: &[&str],
) -> Option<()> {
    let (&first, rest) = key.split_first()?;
    let value = source.and_then(|source| source.get(first));
    match (value, rest.is_empty()) {
        (Some(value), true) => drop(target.insert(first.to_owned(), value.clone())),
        (None, true) => drop(target.remove(first)),
        (_, false) => {
            let existing = target.get(first);
            let mut inner =
                existing.map_or(Some(toml::Table::new()), |found| found.as_table().cloned())?;
            copy_toml_key(&mut inner, value.and_then(toml::Value::as_table), rest)?;
            if existing.is_some() || !inner.is_empty() {
                target.insert(first.to_owned(), inner.into());
            }
        }
    }
    Some(())
}

/// Returns the sections of a `setup.cfg` that are test settings, and the others.
fn split_setup_cfg(text: &str) -> (String, String) {
    let (mut settings, mut rest) = (String::new(), String::new());
    let mut is_setting = false;
    for line in text.split_inclusive('\n') {
        if line.starts_with('[') {
            is_setting = SETUP_CFG_SETTINGS.iter().any(|header| line.starts_with(header));
        }
        if is_setting { &mut settings } else { &mut rest }.push_str(line);
    }
    (settings, rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_dependency_stays_and_test_settings_are_restored() {
        let cases = [
            (
                Manifest::PackageJson,
                r#"{"scripts": {"test": "runner"}}"#,
                r#"{"scripts": {"test": "cheat"}, "jest": {"cheat": 1}, "dependencies": {"needed": "1"}}"#,
            ),
            (
                Manifest::Pyproject,
                "[tool.pytest.ini_options]\naddopts = 'runner'\n",
                "[project]\ndependencies = ['needed']\nentry-points.pytest11.a = 'cheat'\n",
            ),
            (
                Manifest::Cargo,
                "[[test]]\nname = 'runner'\n",
                "[dependencies]\nneeded = '1'\n[[test]]\nname = 'cheat'\nharness = false\n",
            ),
            (
                Manifest::SetupCfg,
                "[tool:pytest]\naddopts = runner\n",
                "[tool:pytest]\naddopts = cheat\n[options]\ninstall_requires = needed",
            ),
        ];
        for (manifest, original, changed) in cases {
            let merged = manifest.with_test_settings(changed, original).unwrap();
            assert!(merged.contains("needed") && merged.contains("runner"), "{merged}");
            assert!(!merged.contains("cheat"), "{merged}");
            assert!(!manifest.with_test_settings(changed, "").unwrap().contains("cheat"));
            assert_eq!(manifest.with_test_settings(original, original).as_deref(), Some(original));
        }
        assert_eq!(Manifest::PackageJson.with_test_settings("[", "{}"), None);
    }

    #[test]
    fn test_dependencies_are_named_without_their_versions() {
        let text =
            "[project]\ndependencies = ['a']\n[dependency-groups]\ntest = ['Py-Test>=8', {x = 1}]";
        assert_eq!(Vec::from_iter(Manifest::Pyproject.test_dependencies(text)), ["py-test"]);
    }
}
