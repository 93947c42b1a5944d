//! Finds every problem at once, also those that a broken config would hide.

use std::path::{Path, PathBuf};

use toml::de::DeTable;

use super::agents::file::{self, ParsedAgent};
use super::skills::registry;
use super::source::{self, Source};
use super::teams;
use super::{Catalog, Locations, Problem, Problems, settings};

impl Catalog {
    /// Like [`Catalog::load`], but a warning is an error too. If `files` are given, only their
    /// problems count.
    pub fn validate(
        locations: Locations,
        config_file: Option<&Path>,
        files: &[PathBuf],
    ) -> Result<Self, Problems> {
        let (catalog, mut problems) = Self::read(locations.clone(), locations, config_file);
        if files.is_empty() {
            problems.extend(catalog.warnings.iter().cloned().chain(catalog.rules().err()));
        } else {
            problems.clear();
            for file in files {
                if let Err(found) = catalog.check(file, &mut problems) {
                    problems.extend(found.0);
                }
            }
        }
        Problems::ok_if_none(problems, catalog)
    }

    fn check(&self, path: &Path, problems: &mut Vec<Problem>) -> Result<(), Problems> {
        let source = Source::read(path)?;
        match kind_of(&source) {
            Some(Kind::Skill) => {
                registry::open(path, problems)?;
            }
            Some(Kind::Team) => {
                teams::file::read(&source, self)?;
            }
            Some(Kind::Config) => {
                let is_projects =
                    path.canonicalize().ok() == self.locations.project_config().canonicalize().ok();
                let config_file = (!is_projects).then_some(path);
                settings::load(
                    &self.locations,
                    &self.locations,
                    config_file,
                    &self.agent_registry,
                    Vec::new(),
                    problems,
                );
            }
            Some(Kind::Agent) => match file::read(&source, problems) {
                ParsedAgent::Agent(file) => problems.extend(self.unresolved_references(&file)),
                ParsedAgent::Broken { problem, .. } => problems.push(problem),
                ParsedAgent::NoHeader => problems.push(file::no_header(path)),
            },
            None => problems.push(Problem::new(
                path,
                "this is not a config, team, agent or skill file",
                "their names end in .toml or .md",
            )),
        }
        Ok(())
    }
}

enum Kind {
    Config,
    Team,
    Agent,
    Skill,
}

/// Which kind of file this is. TOML files are told apart by their keys, or else by their folder.
fn kind_of(source: &Source) -> Option<Kind> {
    let path = &source.path;
    if source::has_extension(path, "md") {
        return Some(if registry::is_skill_file(path) { Kind::Skill } else { Kind::Agent });
    }
    let (table, _) = DeTable::parse_recoverable(&source.text);
    let has = |key: &str| table.get_ref().keys().any(|found| found.get_ref() == key);
    let is_in = |folder| path.parent().is_some_and(|parent| parent.ends_with(folder));
    source::has_extension(path, "toml").then(|| {
        if has("developer_instructions") || is_in("agents") {
            Kind::Agent
        } else if has("stage") || has("stages") || has("description") || is_in("teams") {
            Kind::Team
        } else {
            Kind::Config
        }
    })
}
