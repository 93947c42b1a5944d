//! Every agent that was found, and which of them a name stands for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::file::{self, AgentFile, ParsedAgent};
use crate::config::claude::plugins::Plugin;
use crate::config::source::{self, Source};
use crate::config::{Locations, Problem};
use crate::engine::Agent;

/// Whether the team that looks up an agent is built in or was written by the user. A built-in team
/// ignores a file that was written for another program and has the name of a built-in agent.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::config) enum TeamOrigin {
    BuiltIn,
    User,
}

/// The agent files of one folder or plugin, or the built-in ones.
struct ParsedFolder {
    /// Whether the files were written for harness-tui, and not for another tool.
    is_native: bool,
    in_project: bool,
    files: Vec<(PathBuf, ParsedAgent)>,
}

/// One of the files that define an agent of some name.
struct Candidate {
    is_native: bool,
    in_project: bool,
    /// A broken file still overrides those of lower precedence, because those may give the agent more tools.
    file: Result<AgentFile, Problem>,
}

/// All agent files, by the agent's name in lower case. The file with the highest precedence comes
/// first.
#[derive(Default)]
pub(in crate::config) struct AgentRegistry(BTreeMap<String, Vec<Candidate>>);

impl AgentRegistry {
    pub fn find(locations: &Locations, plugins: &[Plugin], warnings: &mut Vec<Problem>) -> Self {
        let built_ins: Vec<_> = Source::built_ins(|path| path.starts_with("agents"))
            .iter()
            .map(|source| (source.path.clone(), file::read(source, warnings)))
            .collect();
        let mut folders = Vec::new();
        for folder in locations.folders("agents", &[".claude", ".codex"]) {
            let paths = source::walk(&folder.path, file::is_agent_file, warnings);
            let parsed_files =
                paths.into_iter().map(|path| (path.clone(), file::open(&path, warnings)));
            folders.push(ParsedFolder {
                is_native: folder.is_native,
                in_project: folder.in_project,
                files: parsed_files.collect(),
            });
        }
        for plugin in plugins {
            let starts = plugin.paths("agents", "agents").into_iter();
            let is_agent = |path: &Path| source::has_extension(path, "md");
            let paths: Vec<_> =
                starts.flat_map(|start| source::files_at(&start, is_agent, warnings)).collect();
            let read =
                |path: PathBuf| (path.clone(), file::open(&path, warnings).of_plugin(plugin));
            let files = paths.into_iter().map(read).collect();
            folders.push(ParsedFolder { is_native: false, in_project: false, files });
        }
        folders.push(ParsedFolder { is_native: true, in_project: false, files: built_ins });

        // The folder with the lowest precedence comes first, so that we know whether a file
        // overrides another.
        let mut registry = Self::default();
        for ParsedFolder { is_native, in_project, files } in folders.into_iter().rev() {
            for (name, file) in registry.pick_file_per_name(is_native, files, warnings) {
                registry
                    .0
                    .entry(name)
                    .or_default()
                    .insert(0, Candidate { is_native, in_project, file });
            }
        }
        registry
    }

    /// Picks one file for each name in a folder: the first that can be read.
    fn pick_file_per_name(
        &self,
        is_native: bool,
        parsed_files: Vec<(PathBuf, ParsedAgent)>,
        warnings: &mut Vec<Problem>,
    ) -> BTreeMap<String, Result<AgentFile, Problem>> {
        let mut files = BTreeMap::<String, Result<AgentFile, Problem>>::new();
        for (path, parsed) in parsed_files {
            let stem = source::stem_of(&path);
            let (name, problem) = match parsed {
                ParsedAgent::Agent(file) => {
                    let name = file.agent.name.to_lowercase();
                    if let Some(Ok(first)) = files.get(&name) {
                        let cause = format!(
                            "the name `{}` is taken by {}",
                            file.agent.name, first.agent.source
                        );
                        warnings.push(
                            Problem::new(path, cause, "rename one of the two").at(file.name_line),
                        );
                    } else {
                        files.insert(name, Ok(*file));
                    }
                    continue;
                }
                ParsedAgent::Broken { name, problem } => (name, problem),
                ParsedAgent::NoHeader if is_native && self.0.contains_key(&stem.to_lowercase()) => {
                    (stem, file::no_header(&path))
                }
                ParsedAgent::NoHeader => continue,
            };
            warnings.push(problem.clone());
            files.entry(name.to_lowercase()).or_insert(Err(problem));
        }
        files
    }

    /// Looks up an agent, ignoring letter case. Returns `None` if no file has this name.
    pub fn get(&self, name: &str, team_origin: TeamOrigin) -> Option<Result<&AgentFile, &Problem>> {
        pick(self.0.get(&name.trim().to_lowercase())?, team_origin)
    }

    /// The agents that `team_origin` can use, by name.
    pub fn all(&self, team_origin: TeamOrigin) -> impl Iterator<Item = &AgentFile> {
        self.0.values().filter_map(move |entries| pick(entries, team_origin)?.ok())
    }

    /// For each name, the agent of the highest precedence that some team can use.
    pub fn in_force(&self) -> impl Iterator<Item = &AgentFile> {
        self.0.values().filter_map(|entries| {
            pick(entries, TeamOrigin::User)?.or(pick(entries, TeamOrigin::BuiltIn)?).ok()
        })
    }

    /// The agents that came with the repository, including those that another file overrides.
    pub fn of_project(&self) -> impl Iterator<Item = &AgentFile> {
        self.0.values().flatten().filter(|entry| entry.in_project).flat_map(|entry| &entry.file)
    }

    /// Whether the built-in teams use another agent of this name.
    pub fn is_replaced_in_built_in_teams(&self, agent: &Agent) -> bool {
        self.get(&agent.name, TeamOrigin::BuiltIn)
            .is_some_and(|file| !file.is_ok_and(|file| file.agent.source == agent.source))
    }
}

fn pick(entries: &[Candidate], team_origin: TeamOrigin) -> Option<Result<&AgentFile, &Problem>> {
    let is_built_in = |entry: &Candidate| {
        entry.file.as_ref().is_ok_and(|file| file.agent.source == source::BUILT_IN)
    };
    let only_native = team_origin == TeamOrigin::BuiltIn && entries.last().is_some_and(is_built_in);
    entries.iter().find(|entry| entry.is_native || !only_native).map(|entry| entry.file.as_ref())
}
