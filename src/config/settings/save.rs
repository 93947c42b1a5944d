//! Saves the operator's choices into the user's config, keeping its comments and layout.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

use super::{WorkspaceConfig, layers, trust};
use crate::config::source::{self, Source};
use crate::config::{Locations, Problem};

/// Makes `name` the default backend, and `model` that backend's model.
pub fn backend(locations: &Locations, name: &str, model: Option<&str>) -> Result<(), Problem> {
    edit(locations, |root| {
        set(root, &[], "backend", name)?;
        model.map_or(Some(()), |model| set(root, &["backends", name], "model", model))
    })
}

/// Makes `name` the theme.
pub fn theme(locations: &Locations, name: &str) -> Result<(), Problem> {
    edit(locations, |root| set(root, &["ui"], "theme", name))
}

/// Allows `rule` in this project alone.
pub fn allow_rule(locations: &Locations, rule: &str) -> Result<(), Problem> {
    let path = ["projects", project_key(locations)?, "permissions"];
    edit(locations, |root| append(root, &path, "allow", rule))
}

/// Lets the commands of this project reach `host`.
pub fn allow_host(locations: &Locations, host: &str) -> Result<(), Problem> {
    open_sandbox(locations, "hosts", host.into())
}

/// Lets the commands of every project reach `host`.
pub fn allow_host_everywhere(locations: &Locations, host: &str) -> Result<(), Problem> {
    edit(locations, |root| append(root, &["sandbox"], "hosts", host))
}

/// Adds an entry to one of the lists under `[sandbox]`, for this project alone.
pub fn open_sandbox(locations: &Locations, key: &str, entry: Value) -> Result<(), Problem> {
    let path = ["projects", project_key(locations)?, "sandbox"];
    edit(locations, |root| append(root, &path, key, entry))
}

/// Saves, for this project alone, the workspace settings in which `new` differs from `old`. The
/// others may come from the project's own config, and must go on following it.
pub fn workspace(
    locations: &Locations,
    old: &WorkspaceConfig,
    new: &WorkspaceConfig,
) -> Result<(), Problem> {
    let path = ["projects", project_key(locations)?, "workspace"];
    let written = |value: &Option<Value>| value.as_ref().map(Value::to_string);
    let pairs = old.entries().into_iter().zip(new.entries());
    let values = pairs.filter(|(old, new)| written(&old.1) != written(&new.1)).map(|(_, new)| new);
    edit(locations, |root| {
        for (key, value) in values {
            match value {
                Some(value) => set(root, &path, key, value)?,
                None => {
                    table(root, &path)?.remove(key);
                }
            }
        }
        Some(())
    })
}

/// Moves the project's settings and its trust from the folder `old`, after the project has been
/// moved.
pub fn moved_project(locations: &Locations, old: &Path) -> Result<(), Problem> {
    move_trust(locations, old, &locations.project);
    let config = Source::read_if_present(&follow_links(locations.user_config()))?;
    let document = config.and_then(|config| config.text.parse::<DocumentMut>().ok());
    let has_table = |old: &&str| {
        document.as_ref().and_then(|document| document.get("projects")?.get(old)).is_some()
    };
    let Some(old) = old.to_str().filter(has_table) else { return Ok(()) };
    let new = project_key(locations)?;
    edit(locations, |root| {
        let projects = table(root, &["projects"])?;
        if !projects.contains_key(new) {
            let settings = projects.remove(old)?;
            projects.insert(new, settings);
        }
        Some(())
    })
}

/// Moves the records of trust from the folder `from` to the folder `to`.
pub fn move_trust(locations: &Locations, from: &Path, to: &Path) {
    let records =
        |folder: &Path| trust::records(&Locations { project: folder.into(), ..locations.clone() });
    for (from, to) in records(from).iter().zip(records(to)) {
        // Without the record, the user is only asked again.
        let _ = fs::rename(from, to);
    }
}

fn project_key(locations: &Locations) -> Result<&str, Problem> {
    locations.project.to_str().ok_or_else(|| {
        Problem::new(
            &locations.project,
            "a config can't name this folder, as its path is not UTF-8",
            "rename the folder",
        )
    })
}

/// Edits the user's config, unless that would add a problem to it. `change` returns `None` if the
/// file has something else in the place of a table or a list.
fn edit(
    locations: &Locations,
    change: impl FnOnce(&mut Table) -> Option<()>,
) -> Result<(), Problem> {
    let path = locations.user_config();
    // Two running apps may save at once.
    let _lock = lock(locations).map_err(|error| source::unwritable(&locations.config, &error))?;
    let target = follow_links(path.clone());
    let old = Source::read_if_present(&target)?.unwrap_or_else(|| Source::new(&target, b""));
    let old_problems = layers::check_alone(&old, locations);
    let edited = match old.text.parse::<DocumentMut>() {
        Ok(mut document) if old.encoding_problem().is_none() => {
            change(document.as_table_mut()).map(|()| document.to_string())
        }
        _ => None,
    };
    let Some(text) = edited else {
        let unusable =
            || Problem::new(&path, "this file can't be edited", "run `harness-tui validate`");
        return Err(old_problems.into_iter().next().unwrap_or_else(unusable));
    };
    // A backend that only one project defines, say, would break the config for all the others.
    let caused = layers::check_alone(&Source::new(&target, text.as_bytes()), locations)
        .into_iter()
        .find(|problem| old_problems.iter().all(|old| old.cause != problem.cause));
    match caused {
        Some(problem) => {
            Err(Problem::new(path, format!("not saved: {}", problem.cause), problem.hint))
        }
        None => source::write_atomically(&target, &text),
    }
}

fn lock(locations: &Locations) -> io::Result<File> {
    fs::create_dir_all(&locations.config)?;
    let folder = File::open(&locations.config)?;
    folder.lock()?;
    Ok(folder)
}

/// Follows symbolic links. Unlike `canonicalize`, this also follows a link to a file that doesn't
/// exist yet.
fn follow_links(path: PathBuf) -> PathBuf {
    const MAX_LINKS: usize = 40;
    let next = |link: &PathBuf| Some(link.with_file_name("").join(link.read_link().ok()?));
    std::iter::successors(Some(path.clone()), next).take(MAX_LINKS).last().unwrap_or(path)
}

fn table<'a>(root: &'a mut Table, path: &[&str]) -> Option<&'a mut dyn TableLike> {
    path.iter().try_fold(root as &mut dyn TableLike, |outer, key| {
        if !outer.contains_key(key) {
            let mut inner = Table::new();
            inner.set_implicit(true);
            outer.insert(key, Item::Table(inner));
        }
        outer.get_mut(key)?.as_table_like_mut()
    })
}

fn set(root: &mut Table, path: &[&str], key: &str, value: impl Into<Value>) -> Option<()> {
    let table = table(root, path)?;
    let mut value = value.into();
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => {
            table.insert(key, value.into());
        }
    }
    Some(())
}

/// Adds `entry` to a list, unless it is there. The list may be written as its only item.
fn append(root: &mut Table, path: &[&str], key: &str, entry: impl Into<Value>) -> Option<()> {
    let item = table(root, path)?.entry(key).or_insert(Array::new().into());
    let entry = entry.into();
    if let Some(only) = item.as_value().filter(|value| value.is_str() || value.is_integer()) {
        *item = Array::from_iter([only.clone().decorated("", "")]).into();
    }
    let list = item.as_array_mut()?;
    let is_same = |old_value: &Value| {
        (old_value.as_str(), old_value.as_integer()) == (entry.as_str(), entry.as_integer())
    };
    if !list.iter().any(is_same) {
        list.push(entry);
    }
    Some(())
}
