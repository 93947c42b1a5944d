//! Reads one agent file: a Claude Code subagent in Markdown, or a Codex agent in TOML.

use std::path::Path;

use super::tools;
use crate::config::Problem;
use crate::config::claude::omissions;
use crate::config::claude::plugins::Plugin;
use crate::config::front_matter::{self, Header};
use crate::config::source::{self, Source};
use crate::config::toml_reader;
use crate::engine::{Agent, Safeguards};
use crate::models::Effort;
use crate::permissions::ToolLimit;
use crate::schema::{ANY_TEXT, Node, PROSE, Schema, TEXT};

const MAX_NAME: usize = 128;

const CODEX: Schema = Schema::Foreign(&[
    ("name", TEXT),
    ("description", ANY_TEXT),
    ("developer_instructions", PROSE),
    ("model", TEXT),
    ("model_reasoning_effort", TEXT),
    ("sandbox_mode", Schema::Word(&["read-only", "workspace-write", "danger-full-access"])),
]);

/// The result of reading a file in a folder of agents.
pub(in crate::config) enum ParsedAgent {
    Agent(Box<AgentFile>),
    /// A file that seems meant to define the agent `name`, but can't be used.
    Broken {
        name: String,
        problem: Problem,
    },
    /// A Markdown file with no header, such as a README.
    NoHeader,
}

impl ParsedAgent {
    /// The same agent, under the name by which Claude Code knows it: `PLUGIN:AGENT`.
    pub fn of_plugin(self, plugin: &Plugin) -> Self {
        match self {
            Self::Agent(mut file) => {
                file.agent.name = plugin.qualify(&file.agent.name);
                file.agent.prompt = plugin.fill_in(&file.agent.prompt);
                Self::Agent(file)
            }
            Self::Broken { name, problem } => Self::Broken { name: plugin.qualify(&name), problem },
            Self::NoHeader => Self::NoHeader,
        }
    }
}

/// An agent, with the lines of its file that problems may have to point to.
pub(in crate::config) struct AgentFile {
    pub agent: Agent,
    pub name_line: usize,
    pub skills_line: usize,
    pub skills_on_demand_line: usize,
    pub backend_line: usize,
    pub reflector_line: usize,
    pub escalate_to_line: usize,
    /// Whether the agent is built in for one particular team, in which case `*` leaves it out.
    pub is_team_specific: bool,
    /// The keys of its header that have no effect here, each with the reason.
    pub ignored_keys: Vec<(&'static str, &'static str)>,
}

pub(in crate::config) fn is_agent_file(path: &Path) -> bool {
    source::has_extension(path, "md") || source::has_extension(path, "toml")
}

pub(in crate::config) fn open(path: &Path, warnings: &mut Vec<Problem>) -> ParsedAgent {
    match Source::read(path) {
        Ok(source) => read(&source, warnings),
        Err(problem) => ParsedAgent::Broken { name: source::stem_of(path), problem },
    }
}

pub(in crate::config) fn read(source: &Source, warnings: &mut Vec<Problem>) -> ParsedAgent {
    let (name, file) = if source::has_extension(&source.path, "toml") {
        let mut problems = Vec::new();
        let table = toml_reader::read(source, &CODEX, &mut problems);
        let file = match problems.into_iter().next() {
            Some(first_problem) => Err(first_problem),
            None => codex(source, &table),
        };
        (table.get("name").and_then(Node::string), file)
    } else if let Some(header) = Header::of(source) {
        (header.text("name"), markdown(source, &header, warnings))
    } else if let Some(problem) = source.encoding_problem() {
        (None, Err(problem))
    } else if is_fenced(&source.text) {
        let cause = "this agent is inside a code block";
        (None, Err(source.problem(1, cause, "remove the Markdown fence")))
    } else {
        return ParsedAgent::NoHeader;
    };
    let name = name.filter(|name| is_name(name)).unwrap_or_else(|| source::stem_of(&source.path));
    match file {
        Ok(file) if is_name(&file.agent.name) => ParsedAgent::Agent(Box::new(file)),
        Ok(file) => {
            let hint = format!("use one line of up to {MAX_NAME} characters, with no `:` or `*`");
            ParsedAgent::Broken {
                name,
                problem: source.problem(file.name_line, "an agent can't have this name", hint),
            }
        }
        Err(problem) => ParsedAgent::Broken { name, problem },
    }
}

/// Whether the header is inside a Markdown code block, as when the file was pasted from a chat.
fn is_fenced(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.next().is_some_and(|line| line.starts_with("```")) && lines.next() == Some("---")
}

pub(in crate::config) fn no_header(path: &Path) -> Problem {
    let hint =
        "start the file with a line of `---`, then `name:` and `description:`, then `---` again";
    Problem::new(path, "this is not an agent: it doesn't start with a header", hint).at(1)
}

/// Whether an agent may have this name. Claude Code reserves `:` for the agents of plugins, and `*`
/// stands for every agent.
fn is_name(name: &str) -> bool {
    name.chars().count() <= MAX_NAME
        && !name.contains([':', '*', '\n', '\t'])
        && crate::text::escape_controls(name) == name
}

fn codex(source: &Source, table: &Node) -> Result<AgentFile, Problem> {
    let text = |key| Some(table.get(key)?.text()?.trim().to_owned());
    let prompt = text("developer_instructions").ok_or_else(|| {
        source.problem(
            1,
            "this agent has no `developer_instructions`",
            "add them, above the first [heading]",
        )
    })?;
    let read_only = text("sandbox_mode").is_some_and(|mode| mode == "read-only");
    let agent = Agent {
        name: text("name").unwrap_or_else(|| source::stem_of(&source.path)),
        description: text("description").unwrap_or_default(),
        prompt,
        tools: ToolLimit { read_only, ..ToolLimit::default() },
        writes_as_lead: false,
        skills: Vec::new(),
        skills_on_demand: Vec::new(),
        backend: None,
        model: text("model"),
        effort: text("model_reasoning_effort").and_then(|effort| effort.parse().ok()),
        color: None,
        safeguards: Safeguards::default(),
        source: source.label(),
    };
    Ok(AgentFile {
        agent,
        name_line: table.get("name").map_or(1, |name| name.line),
        skills_line: 1,
        skills_on_demand_line: 1,
        backend_line: 1,
        reflector_line: 1,
        escalate_to_line: 1,
        is_team_specific: false,
        ignored_keys: Vec::new(),
    })
}

fn markdown(
    source: &Source,
    header: &Header,
    warnings: &mut Vec<Problem>,
) -> Result<AgentFile, Problem> {
    let prompt = header.body(source)?.to_owned();
    let required = |key: &str| {
        header.text(key).ok_or_else(|| {
            let hint = format!("add a line `{key}: …` to the header");
            source.problem(header.line_of(key), format!("this agent has no `{key}`"), hint)
        })
    };
    let name = required("name")?;
    let description = required("description")?;
    tools::check_limits_are_unambiguous(source, header, &prompt)?;
    if let Some(key) = ["model", "backend"]
        .into_iter()
        .find(|key| header.text(key).is_some_and(|text| text.contains('\n')))
    {
        let hint = "start each line of the header with a key, and end the header with `---`";
        return Err(source.problem(
            header.line_of(key),
            format!("`{key}` runs on into the next line"),
            hint,
        ));
    }
    let tools = tools::tool_limit(source, header, warnings)?;
    let [skills, skills_on_demand] = ["skills", "skillsondemand"].map(|key| {
        let names = header.get(key).map_or(Ok(Vec::new()), |field| tools::names(source, field));
        names.map_err(|problem| warnings.push(problem)).unwrap_or_default()
    });
    warnings.extend(source.encoding_problem());
    for field in header.repeats(&["name", "description", "model", "color", "skills", "backend"]) {
        let cause = format!("`{}` is given twice, and the first counts", field.key);
        warnings.push(source.problem(field.line, cause, "keep only one of the two"));
    }
    for field in &header.fields {
        if let Some(meant) = front_matter::misspelt_key(&field.key) {
            let cause = format!("unknown key `{}`", field.key);
            warnings.push(source.problem(field.line, cause, format!("did you mean `{meant}`?")));
        }
    }
    let effort = effort(source, header).unwrap_or_else(|problem| {
        warnings.push(problem);
        None
    });
    let agent = Agent {
        name,
        description,
        prompt,
        tools,
        writes_as_lead: tools::writes_as_lead(header),
        skills,
        skills_on_demand,
        backend: header.text("backend"),
        model: header.text("model"),
        effort,
        color: header.text("color"),
        safeguards: Safeguards {
            reflect: boolean(source, header, "reflect")?.unwrap_or(false),
            reflector: header.text("reflector"),
            escalate_to: header.text("escalateto"),
            breaker: boolean(source, header, "breaker")?,
        },
        source: source.label(),
    };
    let [name_line, skills_line, backend_line, reflector_line, senior_line] =
        ["name", "skills", "backend", "reflector", "escalateto"].map(|key| header.line_of(key));
    let of_one_team =
        source.built_in && source.path.parent().is_some_and(|folder| !folder.ends_with("agents"));
    Ok(AgentFile {
        agent,
        name_line,
        skills_line,
        skills_on_demand_line: header.line_of("skillsondemand"),
        backend_line,
        reflector_line,
        escalate_to_line: senior_line,
        is_team_specific: of_one_team,
        ignored_keys: omissions::ignored_agent_keys(header),
    })
}

fn effort(source: &Source, header: &Header) -> Result<Option<Effort>, Problem> {
    header.text("effort").map(|effort| effort.parse()).transpose().map_err(|expected| {
        source.problem(
            header.line_of("effort"),
            "bad value for `effort`",
            format!("write {expected}"),
        )
    })
}

fn boolean(source: &Source, header: &Header, key: &str) -> Result<Option<bool>, Problem> {
    let Some(field) = header.get(key) else { return Ok(None) };
    match field.text().unwrap_or_default().to_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(Some(true)),
        "false" | "no" | "off" => Ok(Some(false)),
        _ => {
            Err(source.problem(field.line, format!("bad value for `{key}`"), "write true or false"))
        }
    }
}
