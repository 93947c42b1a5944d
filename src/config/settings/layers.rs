//! Reads the config files as lists of settings, and stacks them in order.

use std::path::Path;

use super::merge::merge;
use super::{Config, Layer, Origin, SharedSettings, Untrusted, keys, trust};
use crate::config::agents::registry::AgentRegistry;
use crate::config::source::Source;
use crate::config::toml_reader;
use crate::config::{Locations, Problem};
use crate::schema::{Node, Value};

/// One key of one file.
#[derive(Clone, Debug)]
pub(in crate::config) struct Setting {
    pub key: Vec<String>,
    pub node: Node,
    pub origin: Origin,
}

impl Setting {
    pub fn path(&self) -> Vec<&str> {
        self.key.iter().map(String::as_str).collect()
    }

    pub fn problem(&self, cause: impl Into<String>, hint: impl Into<String>) -> Problem {
        Problem::new(&self.origin.file, cause, hint).at(self.origin.line)
    }
}

/// Loads the config in force, and the settings that were left out of it because they aren't
/// trusted. The project's files are read from `file_locations`, and `config_file` is the path given
/// with `--config`.
pub(in crate::config) fn load(
    locations: &Locations,
    file_locations: &Locations,
    config_file: Option<&Path>,
    agent_registry: &AgentRegistry,
    servers: Vec<Setting>,
    problems: &mut Vec<Problem>,
) -> (Config, Option<Untrusted>) {
    let shared = SharedSettings::installed(locations).unwrap_or_else(|problem| {
        problems.push(problem);
        None
    });
    let is_config_file = |path: &Path| config_file.is_some_and(|file| is_same(file, path));
    let mut layer = |source: Result<Option<Source>, Problem>, layer| match source {
        Ok(source) => {
            source.map(|source| read(&source, layer, locations, problems)).unwrap_or_default()
        }
        Err(problem) => {
            problems.push(problem);
            File::default()
        }
    };
    let read_unless_config_file =
        |path: &Path| if is_config_file(path) { Ok(None) } else { Source::read_if_present(path) };
    let user = layer(read_unless_config_file(&locations.user_config()), Layer::User);
    let project_file = match shared {
        Some(_) => Ok(None),
        None => read_unless_config_file(&file_locations.project_config()),
    };
    let project = layer(project_file, Layer::Project).general;
    let from_flag = layer(config_file.map(Source::read).transpose(), Layer::Flag);

    let stack = |project: &[Setting]| {
        [&user.general, project, &user.for_project, &from_flag.general, &from_flag.for_project]
            .concat()
    };
    // Untrusted settings are checked too, so that no one is asked to trust a file that won't load.
    let config_if_trusted = merge(&stack(&project), problems);
    let users_limits = merge(&user.general, &mut Vec::new()).limits;
    let (gated, harmless): (Vec<_>, Vec<_>) =
        project.into_iter().partition(|setting| keys::needs_trust(setting, &users_limits));
    let (mut config, untrusted) = match Untrusted::unless_trusted(
        gated,
        trust::of_teams_and_agents(file_locations, agent_registry),
        servers,
        locations,
    ) {
        Some(untrusted) if untrusted.has_config_settings() => {
            (merge(&stack(&harmless), &mut Vec::new()), Some(untrusted))
        }
        untrusted => (config_if_trusted, untrusted),
    };
    if let Some(shared) = shared {
        shared.apply_to(&mut config, locations);
    }
    (
        Config {
            config_file: config_file.map(Path::to_owned),
            mcp_logins: locations.state.join("mcp-logins"),
            ..config
        },
        untrusted,
    )
}

/// What is wrong with `source` as the user's config, with no other layer.
pub(super) fn check_alone(source: &Source, locations: &Locations) -> Vec<Problem> {
    let mut problems = Vec::new();
    let file = read(source, Layer::User, locations, &mut problems);
    merge(&file.general, &mut problems);
    problems
}

fn is_same(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

/// The settings of one config file.
#[derive(Default)]
struct File {
    general: Vec<Setting>,
    /// The settings from this project's table under `[projects]`.
    for_project: Vec<Setting>,
}

fn read(source: &Source, layer: Layer, locations: &Locations, problems: &mut Vec<Problem>) -> File {
    let mut leaves = Vec::new();
    flatten(Vec::new(), toml_reader::read(source, &keys::SCHEMA, problems), &mut leaves);
    let mut file = File::default();
    for (key, node) in leaves {
        let origin = Origin { layer, file: source.path.clone(), line: node.line };
        let setting = Setting { key, node, origin };
        match setting.path()[..] {
            ["projects", ..] if layer == Layer::Project => problems.push(setting.problem(
                "a project's config can't have a [projects] table",
                format!("move it to {}", locations.user_config().display()),
            )),
            ["limits", "runs"] if layer == Layer::Project => problems.push(setting.problem(
                "`limits.runs` counts the runs of all projects, so one project can't set it",
                format!("move it to {}", locations.user_config().display()),
            )),
            ["projects", folder, ..] if !Path::new(folder).is_absolute() => {
                problems.push(setting.problem(
                    format!("`{folder}` is not an absolute path"),
                    "use an absolute path; `~` isn't expanded",
                ))
            }
            ["projects", folder, ..] if is_same(Path::new(folder), &locations.project) => {
                file.for_project.push(Setting { key: setting.key[2..].to_vec(), ..setting });
            }
            ["projects", ..] => {}
            _ => file.general.push(setting),
        }
    }
    file
}

fn flatten(key: Vec<String>, node: Node, leaves: &mut Vec<(Vec<String>, Node)>) {
    match node.value {
        Value::Table(table) => {
            for (name, inner) in table {
                flatten([&key[..], &[name]].concat(), inner, leaves);
            }
        }
        _ => leaves.push((key, node)),
    }
}
