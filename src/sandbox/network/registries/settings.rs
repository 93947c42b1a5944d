//! The user's own settings for package managers: variables, and a few small files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::checkout::CheckoutScan;
use super::ecosystems::{ECOSYSTEMS, Ecosystem};
use super::fields::{self, Field};
use crate::config::Locations;
use crate::permissions::matches_wildcard;
use crate::sandbox::network::UserEnvironment;
use crate::sandbox::network::destination::Destination;

/// The default values of some variables, relative to the home folder.
const DEFAULT_FOLDERS: [(&str, &str); 3] =
    [("HOME", ""), ("CARGO_HOME", ".cargo"), ("XDG_CONFIG_HOME", ".config")];

/// The registries that the user has set for an ecosystem.
pub fn registries(
    ecosystem: &Ecosystem,
    user_env: &UserEnvironment,
    home: &Path,
) -> BTreeSet<Destination> {
    let names_registry = |name: &str| {
        ecosystem.variables.iter().any(|pattern| matches_wildcard(pattern, &name.to_lowercase()))
    };
    let variables = user_env.variables.iter().filter(|(name, _)| names_registry(name));
    let mut values: Vec<String> = variables.map(|(_, value)| value.clone()).collect();
    for source in ecosystem.user_files {
        values.extend(read(source.paths, source.fields, user_env, home));
    }
    fields::destinations(&values)
}

/// The URL of a proxy that the user has set for a package manager of the project.
pub fn proxy(user_env: &UserEnvironment, locations: &Locations) -> Option<String> {
    let checkout = CheckoutScan::markers_of(&locations.project);
    ECOSYSTEMS.iter().filter(|ecosystem| checkout.has_any(ecosystem.markers)).find_map(
        |ecosystem| {
            let field = [ecosystem.proxy?];
            let mut sources = ecosystem.user_files.iter();
            sources.find_map(|source| {
                read(source.paths, &field, user_env, &locations.home).into_iter().next()
            })
        },
    )
}

/// Replaces the variable at the start of a path. Returns `None` if it has no value.
pub fn expand(path: &str, user_env: &UserEnvironment, home: &Path) -> Option<PathBuf> {
    let Some(path) = path.strip_prefix('$') else { return Some(path.into()) };
    let (name, rest) = path.split_once('/').unwrap_or((path, ""));
    let default = DEFAULT_FOLDERS.iter().find(|(known, _)| *known == name);
    let set = user_env.variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = set.or_else(|| Some(home.join(default?.1)))?;
    Some(if rest.is_empty() { base } else { base.join(rest) })
}

fn read(paths: &[&str], fields: &[Field], user_env: &UserEnvironment, home: &Path) -> Vec<String> {
    let files = paths.iter().filter_map(|path| expand(path, user_env, home));
    let texts = files.filter(|file| file.is_file()).flat_map(fs::read_to_string);
    texts.flat_map(|text| fields::values(&text, fields)).collect()
}
