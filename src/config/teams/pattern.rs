//! Reads the keys of a stage that belong to its pattern.

use std::collections::BTreeMap;

use super::file::Reader;
use super::schema::OWN_KEYS;
use crate::config::problem;
use crate::engine::{BlackboardMember, ConsensusLoop, Pattern, Shards, Validator};
use crate::schema::{Node, Value};

const SHARDS: usize = 4;
/// The rater of a loop that names none.
const RATER: &str = "task-rater";

impl Reader<'_> {
    pub(in crate::config) fn pattern(&mut self, table: &Node) -> Option<Pattern> {
        let name = match table.get("pattern") {
            Some(node) => Some(node.text()?),
            None => None,
        };
        let tidy = self.refuse_strays(table, name);
        match name {
            None if table.get("run").is_some() => {
                Some(Pattern::Command { run: table.get("run")?.string()? })
            }
            None if tidy => Some(Pattern::Single { agent: self.one(table, "stage", "agent")? }),
            None => Some(Pattern::Single { agent: self.agent(table.get("agent")?)? }),
            Some("fan-out") if !tidy && table.get("agents").is_none() => None,
            Some("fan-out") => self.fan_out(table),
            Some("expert-pool") => {
                let (router, experts) =
                    (self.one(table, "pool", "router"), self.many(table, "pool", "experts"));
                let optional = table.get("optional").and_then(Node::flag).unwrap_or(false);
                Some(Pattern::ExpertPool { router: router?, experts, optional })
            }
            Some("vote") => {
                let (mediator, voters) =
                    (self.one(table, "vote", "mediator"), self.many(table, "vote", "voters"));
                Some(Pattern::Vote { mediator: mediator?, voters })
            }
            Some("debate") => self.debate(table),
            Some("consensus-loop") => self.panel(table).map(Pattern::ConsensusLoop),
            Some(_) => Some(self.blackboard(table)),
        }
    }

    /// Reports the keys of other kinds of stage, and says whether there were none.
    fn refuse_strays(&mut self, table: &Node, pattern: Option<&str>) -> bool {
        let reported = self.problems.len();
        for (owner, keys) in OWN_KEYS.into_iter().filter(|(owner, _)| Some(*owner) != pattern) {
            if let Some((key, node)) = keys.iter().find_map(|key| Some((key, table.get(key)?))) {
                let cause = match pattern {
                    None => format!("`{key}` needs a pattern"),
                    Some(pattern) => format!("`{key}` isn't a key of the pattern `{pattern}`"),
                };
                self.report(node.line, cause, format!("add pattern = \"{owner}\" to the stage"));
            }
        }
        match (pattern, table.get("agent"), table.get("run")) {
            (Some("fan-out"), Some(node), _) => {
                let hint = "list them: agents = [\"NAME\", \"NAME\"]";
                self.report(node.line, "a fan-out takes `agents`, not `agent`", hint);
            }
            (Some(_), Some(node), _) | (Some(_), _, Some(node)) | (_, Some(_), Some(node)) => {
                let cause = "a stage has only one of `agent`, `run` and `pattern`";
                self.report(node.line, cause, "give this a [[stage]] of its own");
            }
            _ => {}
        }
        self.problems.len() == reported
    }

    fn one(&mut self, table: &Node, what: &str, key: &str) -> Option<String> {
        if table.get(key).is_none() {
            self.lacks(
                table.line,
                &format!("this {what} has no {key}"),
                &format!("add {key} = \"NAME\""),
            );
        }
        self.agent(table.get(key)?)
    }

    fn many(&mut self, table: &Node, what: &str, key: &str) -> Vec<String> {
        let listed = table.get(key).map_or(&[][..], Node::items);
        if listed.is_empty() {
            let hint = format!("list them: {key} = [\"NAME\", \"NAME\"]");
            self.lacks(table.line, &format!("this {what} has no {key}"), &hint);
        }
        listed.iter().filter_map(|node| self.agent(node)).collect()
    }

    fn fan_out(&mut self, table: &Node) -> Option<Pattern> {
        let agents = self.many(table, "fan-out", "agents");
        let aggregator = table.get("aggregator").and_then(|node| self.agent(node));
        let (node, cause, hint) = match ["over", "files", "shards"].map(|key| table.get(key)) {
            [None, None, None] => return Some(Pattern::FanOut { agents, aggregator }),
            [Some(_), Some(node), _] => {
                (node, "a fan-out takes `over` or `files`, not both", "remove one of the two")
            }
            [_, None, Some(node)] => (node, "`shards` needs `files`", "add files = \"GLOB\""),
            [Some(node), ..] | [_, Some(node), _] if node.items().is_empty() && !node.is_bad() => {
                (node, "there is nothing to fan out over", "list at least one item")
            }
            [over, files, count] => {
                let count = count.and_then(Node::count).unwrap_or(SHARDS);
                let shards = files.map(|files| Shards { globs: files.strings(), count });
                let items = over.map(Node::strings).unwrap_or_default();
                return Some(Pattern::Each { agents, aggregator, items, shards });
            }
        };
        self.report(node.line, cause, hint);
        None
    }

    fn debate(&mut self, table: &Node) -> Option<Pattern> {
        let advocates = self.many(table, "debate", "advocates");
        let (challenger, judges) =
            (self.one(table, "debate", "challenger"), self.many(table, "debate", "judge"));
        if let Some(node) =
            table.get("advocates").filter(|node| !matches!(node.items().len(), 0 | 2))
        {
            self.report(
                node.line,
                "a debate has exactly two advocates",
                "list two; a name may repeat",
            );
        }
        Some(Pattern::Debate {
            advocates: advocates.try_into().ok()?,
            challenger: challenger?,
            judges,
        })
    }

    fn panel(&mut self, table: &Node) -> Option<ConsensusLoop> {
        let (workers, owner) =
            (self.many(table, "loop", "workers"), self.one(table, "loop", "owner"));
        let usual = Node { line: table.line, value: Value::Text(RATER.to_owned()) };
        let rater = self.agent(table.get("rater").unwrap_or(&usual));
        let agents = self.many(table, "loop", "validators");
        let (mut agents, mut validators) = (agents.into_iter(), Vec::new());
        for node in table.get("validators").map_or(&[][..], Node::items) {
            let text = |key| node.get(key).and_then(Node::string);
            match (&node.value, text("name"), text("run")) {
                (Value::Table(_), Some(name), Some(run)) => {
                    validators.push(Validator::Command { name, run });
                }
                (Value::Table(_), ..) => self.lacks(
                    node.line,
                    "a validator that is a command needs a `name` and a `run`",
                    r#"write { name = "lint", run = "./score.sh" }"#,
                ),
                _ => validators.extend(agents.next().map(Validator::Agent)),
            }
        }
        Some(ConsensusLoop { workers, validators, owner: owner?, rater: rater? })
    }

    fn blackboard(&mut self, table: &Node) -> Pattern {
        let tables = table.get("member").map_or(&[][..], Node::items);
        if tables.is_empty() {
            let hint = "add [[stage.member]], with `agent`, `reads` and `writes`";
            self.lacks(table.line, "this blackboard has no member", hint);
        }
        let files = |member: &Node, key| member.get(key).map(Node::strings).unwrap_or_default();
        self.written.extend(tables.iter().flat_map(|member| files(member, "writes")));
        let mut named: Vec<_> = tables
            .iter()
            .flat_map(|member| member.get("reads").map_or(&[][..], Node::items))
            .filter_map(|node| Some((node.text()?, node.line)))
            .collect();
        let mut headings = BTreeMap::new();
        if let Some(Node { value: Value::Table(listed), .. }) = table.get("headings") {
            named.extend(listed.iter().map(|(file, node)| (file.as_str(), node.line)));
            headings.extend(listed.iter().map(|(file, node)| (file.clone(), node.strings())));
        }
        for (file, line) in named {
            if !self.written.contains(file) {
                let hint = problem::suggest(file, self.written.iter().map(String::as_str));
                self.report(line, format!("nobody writes `{file}`"), hint);
            }
        }
        let member = |member: &Node| {
            let agent = self.one(member, "member", "agent")?;
            Some(BlackboardMember {
                agent,
                reads: files(member, "reads"),
                writes: files(member, "writes"),
            })
        };
        Pattern::Blackboard { members: tables.iter().filter_map(member).collect(), headings }
    }
}
