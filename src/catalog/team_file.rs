//! Reads one team file, and checks every name in it.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use super::roster::Asker;
use super::shape::Shape::{self, List, OneOrMore, Table, Word};
use super::shape::{self, ANY_TEXT, Node, TEXT};
use super::source::{self, Source};
use super::{Catalog, Pattern, Problem, Problems, Stage, Team, problem};

const TEAM: Shape = Table(&[("description", ANY_TEXT), ("stage", List(&STAGE))]);

const STAGE: Shape = Table(&[
    ("id", TEXT),
    ("agent", TEXT),
    ("pattern", Word(&["fan-out"])),
    ("agents", List(&TEXT)),
    ("aggregator", TEXT),
    ("delegates", OneOrMore(&TEXT)),
    ("backend", TEXT),
    ("model", TEXT),
]);

/// A team that is ready to run, and where it came from.
#[derive(Clone, Debug, PartialEq)]
pub struct TeamFile {
    pub team: Team,
    /// The file's path, or `built-in`.
    pub source: String,
}

impl TeamFile {
    pub(super) fn asker(&self) -> Asker {
        if self.source == source::BUILT_IN { Asker::BuiltIn } else { Asker::User }
    }
}

impl Team {
    /// The name of every agent that a run of this team can reach.
    pub fn agents(&self) -> BTreeSet<&str> {
        let mut names = Vec::new();
        for stage in &self.stages {
            match &stage.pattern {
                Pattern::Single { agent } => names.push(agent),
                Pattern::FanOut { agents, aggregator } => {
                    names.extend(agents.iter().chain(aggregator))
                }
            }
            names.extend(&stage.delegates);
        }
        names.into_iter().map(String::as_str).collect()
    }
}

pub(super) fn open(path: &Path, catalog: &Catalog) -> Result<TeamFile, Problems> {
    read(&Source::read(path)?, catalog)
}

pub(super) fn read(source: &Source, catalog: &Catalog) -> Result<TeamFile, Problems> {
    let mut problems = Vec::new();
    let root = shape::read(source, &TEAM, &mut problems);
    let asker = if source.built_in { Asker::BuiltIn } else { Asker::User };
    let has_bad_keys = !problems.is_empty();
    let mut reader = Reader { source, catalog, asker, has_bad_keys, ids: HashSet::new(), problems };
    let tables = root.get("stage").map_or(&[][..], Node::items);
    if tables.is_empty() {
        reader.lacks(1, "this team has no stage", "add [[stage]], and under it agent = \"NAME\"");
    }
    let team = Team {
        name: source::stem_of(&source.path),
        description: root.get("description").and_then(Node::string).unwrap_or_default(),
        stages: tables.iter().filter_map(|table| reader.stage(table)).collect(),
    };
    reader.problems.sort_by_key(|problem| problem.line);
    reader.problems.dedup();
    Problems::or(reader.problems, TeamFile { team, source: source.label() })
}

struct Reader<'a> {
    source: &'a Source,
    catalog: &'a Catalog,
    asker: Asker,
    has_bad_keys: bool,
    ids: HashSet<String>,
    problems: Vec<Problem>,
}

impl Reader<'_> {
    fn report(&mut self, line: usize, cause: impl Into<String>, hint: impl Into<String>) {
        self.problems.push(self.source.problem(line, cause, hint));
    }

    /// What is missing has most likely been reported already, as a misspelt key.
    fn lacks(&mut self, line: usize, cause: &str, hint: &str) {
        if !self.has_bad_keys {
            self.report(line, cause, hint);
        }
    }

    fn stage(&mut self, table: &Node) -> Option<Stage> {
        let text = |key| table.get(key).and_then(Node::string);
        if let (Some(node), Some(id)) = (table.get("id"), text("id"))
            && !self.ids.insert(id.clone())
        {
            self.report(
                node.line,
                format!("two stages have the id `{id}`"),
                "rename one of the two",
            );
        }
        if let (Some(node), Some(name)) = (table.get("backend"), text("backend")) {
            self.problems.extend(self.catalog.unknown_backend(&name, &self.source.path, node.line));
        }
        let delegates = self.delegates(table.get("delegates").map_or(&[], Node::items));
        let pattern =
            if table.get("pattern").is_some() { self.fan_out(table) } else { self.single(table) };
        Some(Stage {
            id: text("id"),
            pattern: pattern?,
            delegates,
            backend: text("backend"),
            model: text("model"),
        })
    }

    fn single(&mut self, table: &Node) -> Option<Pattern> {
        let stray =
            ["agents", "aggregator"].into_iter().find_map(|key| Some((key, table.get(key)?)));
        if let Some((key, node)) = stray {
            self.report(
                node.line,
                format!("`{key}` needs a pattern"),
                "add pattern = \"fan-out\" to the stage",
            );
        } else if table.get("agent").is_none() {
            self.lacks(table.line, "this stage has no agent", "add agent = \"NAME\"");
        }
        Some(Pattern::Single { agent: self.agent(table.get("agent")?)? })
    }

    fn fan_out(&mut self, table: &Node) -> Option<Pattern> {
        let listed = table.get("agents").map_or(&[][..], Node::items);
        let hint = "list them: agents = [\"NAME\", \"NAME\"]";
        if let Some(node) = table.get("agent") {
            self.report(node.line, "a fan-out takes `agents`, not `agent`", hint);
        } else if listed.is_empty() {
            self.lacks(table.line, "this fan-out has no agents", hint);
        }
        let agents = listed.iter().filter_map(|node| self.agent(node)).collect();
        Some(Pattern::FanOut {
            agents,
            aggregator: table.get("aggregator").and_then(|node| self.agent(node)),
        })
    }

    fn delegates(&mut self, listed: &[Node]) -> Vec<String> {
        let (stars, named): (Vec<_>, Vec<_>) =
            listed.iter().partition(|node| node.text() == Some("*"));
        let mut names: Vec<String> =
            named.into_iter().filter_map(|node| self.agent(node)).collect();
        if !stars.is_empty() {
            let usable = self
                .catalog
                .roster
                .all(self.asker)
                .filter(|file| self.catalog.lacks_backend(file).is_none());
            names.extend(usable.map(|file| file.agent.name.clone()));
        }
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        names
    }

    /// The exact name of the agent that `node` names.
    fn agent(&mut self, node: &Node) -> Option<String> {
        let name = node.text()?;
        let roster = &self.catalog.roster;
        let problem = match roster.get(name, self.asker) {
            Some(Ok(file)) => match self.catalog.lacks_backend(file) {
                None => return Some(file.agent.name.clone()),
                Some(problem) => problem,
            },
            Some(Err(problem)) => problem.clone(),
            None => {
                let hint = problem::suggest(
                    name,
                    roster.all(self.asker).map(|file| file.agent.name.as_str()),
                );
                self.source.problem(node.line, format!("unknown agent `{name}`"), hint)
            }
        };
        self.problems.push(problem);
        None
    }
}
