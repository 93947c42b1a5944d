//! Reads one team file, and checks every name in it.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use super::schema::TEAM;
use crate::config::agents::registry::TeamOrigin;
use crate::config::source::{self, Source};
use crate::config::{Catalog, Problem, Problems, problem, toml_reader};
use crate::engine::patterns::{PatternConfig, StageReader};
use crate::engine::{RequiredOutput, Stage, Team};
use crate::schema::{Node, Value};
use crate::template::PromptVariables;

/// A team that is ready to run, and where it came from.
#[derive(Clone, Debug, PartialEq)]
pub struct TeamFile {
    pub team: Team,
    /// The file's path, or `built-in`.
    pub source: String,
}

impl TeamFile {
    pub(in crate::config) fn asker(&self) -> TeamOrigin {
        if self.source == source::BUILT_IN { TeamOrigin::BuiltIn } else { TeamOrigin::User }
    }
}

/// The keys of a team's file that run a command, choose who is paid, or bring a budget of their
/// own, whatever else is wrong with the file.
pub(in crate::config) fn risks(source: &Source) -> Vec<(&'static str, Node)> {
    let root = toml_reader::read(source, &TEAM, &mut Vec::new());
    let tables = root.get("stage").map_or(&[][..], Node::items);
    let lists = tables.iter().flat_map(|table| [table.get("validators"), table.get("agents")]);
    let keyed = tables.iter().chain(lists.flatten().flat_map(Node::items)).flat_map(|table| {
        ["run", "backend", "pattern"]
            .into_iter()
            .filter_map(|key| Some((key, table.get(key)?.clone())))
    });
    keyed.filter(|(key, node)| *key != "pattern" || node.text() == Some("consensus-loop")).collect()
}

pub(in crate::config) fn open(path: &Path, catalog: &Catalog) -> Result<TeamFile, Problems> {
    read(&Source::read(path)?, catalog)
}

pub(in crate::config) fn read(source: &Source, catalog: &Catalog) -> Result<TeamFile, Problems> {
    let mut problems = Vec::new();
    let root = toml_reader::read(source, &TEAM, &mut problems);
    let asker = if source.built_in { TeamOrigin::BuiltIn } else { TeamOrigin::User };
    let has_bad_keys = !problems.is_empty();
    let tables = root.get("stage").map_or(&[][..], Node::items);
    let ids = tables.iter().map(|table| table.get("id").and_then(Node::string)).collect();
    let mut reader = Reader {
        source,
        catalog,
        asker,
        has_bad_keys,
        tables,
        ids,
        written: BTreeSet::new(),
        problems,
    };
    if tables.is_empty() {
        reader.report_missing(
            1,
            "this team has no stage",
            "add [[stage]], and under it agent = \"NAME\"",
        );
    }
    let team = Team {
        name: source::stem_of(&source.path),
        description: root.get("description").and_then(Node::string).unwrap_or_default(),
        stages: tables
            .iter()
            .zip(0..)
            .filter_map(|(table, index)| reader.stage(table, index))
            .collect(),
        reviews: root.get("input").and_then(Node::text) == Some("diff"),
        web: root.get("web").and_then(Node::flag).unwrap_or(false),
    };
    reader.problems.sort_by_key(|problem| problem.line);
    reader.problems.dedup();
    Problems::ok_if_none(reader.problems, TeamFile { team, source: source.label() })
}

pub(in crate::config) struct Reader<'a> {
    pub source: &'a Source,
    catalog: &'a Catalog,
    asker: TeamOrigin,
    pub has_bad_keys: bool,
    /// The table of each stage.
    pub(super) tables: &'a [Node],
    /// Of each stage.
    ids: Vec<Option<String>>,
    /// The blackboard files that the stages so far write.
    pub written: BTreeSet<String>,
    pub problems: Vec<Problem>,
}

impl Reader<'_> {
    fn stage(&mut self, table: &Node, index: usize) -> Option<Stage> {
        let text = |key| table.get(key).and_then(Node::string);
        if let (Some(node), Some(id)) = (table.get("id"), text("id"))
            && self.ids[..index].contains(&Some(id.clone()))
        {
            self.report(
                node.line,
                &format!("two stages have the id `{id}`"),
                "rename one of the two",
            );
        }
        let backend = table.get("backend").and_then(|node| self.find_backend(node));
        let delegates = self.delegates(table.get("delegates").map_or(&[], Node::items));
        let on_fail = table.get("on_fail").and_then(|node| self.target(node, index));
        let escalate_to = table.get("escalate_to").and_then(|node| self.agent(node));
        table.get("prompt").into_iter().for_each(|node| self.check_template(node));
        let plain = Stage::new(self.pattern(table)?);
        self.check_fit(table, &plain.pattern);
        let required_output = match text("owes").as_deref() {
            Some("findings") if on_fail.is_none() => Some(RequiredOutput::Findings),
            Some(_) => Some(RequiredOutput::Verdict),
            None => on_fail.and(plain.pattern.output_for_sending_back()),
        };
        Some(Stage {
            id: text("id"),
            delegates,
            backend,
            model: text("model"),
            model_from: self.model_from(table, index),
            reviews_changes: self.reviews_changes(table),
            prompt: text("prompt"),
            required_output,
            approve: table.get("approve").and_then(Node::flag).unwrap_or(false),
            on_fail,
            max_rounds: table.get("max_rounds").and_then(Node::count).unwrap_or(plain.max_rounds),
            max_send_backs: table
                .get("max_send_backs")
                .and_then(Node::count)
                .or(plain.max_send_backs),
            escalate_to,
            ..plain
        })
    }

    /// The stage that `on_fail` or `model_from` names.
    pub(super) fn target(&mut self, node: &Node, from: usize) -> Option<usize> {
        let id = node.text()?;
        let (cause, hint) = match self.ids.iter().position(|other| other.as_deref() == Some(id)) {
            Some(target) if target <= from => return Some(target),
            Some(_) => (
                format!("the stage `{id}` comes later"),
                "name this stage or an earlier one".to_owned(),
            ),
            None if self.ids.iter().all(Option::is_none) => (
                format!("no stage has the id `{id}`"),
                format!("add id = \"{id}\" to the stage that you mean"),
            ),
            None => {
                let hint = problem::suggest(id, self.ids.iter().flatten().map(String::as_str));
                (format!("no stage has the id `{id}`"), hint)
            }
        };
        self.report(node.line, &cause, &hint);
        None
    }

    fn check_template(&mut self, node: &Node) {
        let stages = self.ids.iter().flatten().map(|id| (id.clone(), String::new())).collect();
        let values = PromptVariables { stages, round: 1, ..PromptVariables::default() };
        if let Some(Err(cause)) = node.text().map(|template| values.fill(template)) {
            let hint = "a prompt can use {{ task }}, {{ previous }}, {{ stages.ID }}, {{ item }} and {{ round }}";
            self.report(node.line, &format!("this prompt can't be filled in: {cause}"), hint);
        }
    }

    /// Reports the general keys that would do nothing on this pattern, or too much.
    fn check_fit(&mut self, table: &Node, pattern: &PatternConfig) {
        let inapplicable = pattern.inapplicable_keys(table.get("on_fail").is_some());
        for (key, node) in inapplicable.iter().filter_map(|key| Some((key, table.get(key)?))) {
            self.report(
                node.line,
                &format!("`{key}` does nothing in this {} stage", pattern.name()),
                "remove it",
            );
        }
        if let Some(most) = pattern.round_limit().and_then(|rounds| rounds.max)
            && let Some(node) = table.get("max_rounds")
            && node.count() > Some(most)
        {
            self.report(
                node.line,
                &format!("a {} has at most {most} rounds", pattern.name()),
                "lower it",
            );
        }
    }

    fn delegates(&mut self, listed: &[Node]) -> Vec<String> {
        let (stars, named): (Vec<_>, Vec<_>) =
            listed.iter().partition(|node| node.text() == Some("*"));
        let mut names: Vec<String> =
            named.into_iter().filter_map(|node| self.agent(node)).collect();
        if !stars.is_empty() {
            let usable = self.catalog.agent_registry.all(self.asker).filter(|file| {
                !file.is_team_specific && self.catalog.unknown_backend_of(file).is_none()
            });
            names.extend(usable.map(|file| file.agent.name.clone()));
        }
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        names
    }

    /// The backend that `node` names. An unknown one is reported.
    pub fn find_backend(&mut self, node: &Node) -> Option<String> {
        let name = node.string()?;
        self.problems.extend(self.catalog.unknown_backend(&name, &self.source.path, node.line));
        Some(name)
    }

    /// The exact name of the agent that `node` names.
    pub fn find_agent(&mut self, node: &Node) -> Option<String> {
        if let Value::Table(_) = node.value {
            let cause = "only a race's agents can be tables";
            self.report(node.line, cause, "write the agent's name in quotes");
        }
        let name = node.text()?;
        let roster = &self.catalog.agent_registry;
        let problem = match roster.get(name, self.asker) {
            Some(Ok(file)) => match self.catalog.unknown_backend_of(file) {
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
