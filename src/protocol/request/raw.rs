//! Reads a delegation request as it was written. Its shape is checked here, and its agents' names
//! later.

use sha2::{Digest, Sha256};

use crate::protocol::instructions::is_placeholder;
use crate::protocol::json::{Json, Object};
use crate::protocol::message::REQUEST;
use crate::protocol::{Fingerprint, MAX_ENTRIES, ReplyError};

/// A delegation request whose names haven't been checked and whose entries haven't been ordered.
#[derive(Debug)]
pub struct RawRequest<'a> {
    pub plan: Option<String>,
    pub task_id: Option<&'a str>,
    /// Whether list order counts, as well as `depends_on`.
    pub sequential: bool,
    pub entries: Vec<RawEntry<'a>>,
    pub groups: Vec<Vec<&'a str>>,
    pub context_file: Option<&'a str>,
    pub return_to: Option<&'a str>,
    pub blocking: bool,
}

/// One entry of a request, with its names as they were written.
#[derive(Debug)]
pub struct RawEntry<'a> {
    pub agent: &'a str,
    pub prompt: &'a str,
    pub reason: Option<&'a str>,
    pub depends_on: Vec<&'a str>,
}

/// A JSON value with its path in the request, so that an error can say where it is.
#[derive(Clone)]
struct JsonAtPath<'a> {
    value: &'a Json,
    path: String,
}

impl<'a> RawRequest<'a> {
    /// Reads `request`, the value of the request's key in `outer`.
    pub fn read(request: &'a Json, outer: &'a Object) -> Result<Self, ReplyError> {
        let request = JsonAtPath { value: request, path: REQUEST.to_owned() };
        // Models put the settings on either side of the request's brace.
        let setting = |key: &str| {
            let beside = || outer.get(key).map(|value| JsonAtPath { value, path: key.to_owned() });
            Ok::<_, ReplyError>(request.field(key)?.or_else(beside))
        };
        let groups = groups(setting("parallel_groups")?)?;
        let raw = Self {
            plan: setting("plan")?
                .and_then(|plan| plan.lines())
                .filter(|plan| !is_placeholder(plan)),
            task_id: setting("task_id")?.and_then(|id| match id.value {
                Json::Number(number) => Some(number.as_str()),
                other => other.text(),
            }),
            sequential: request.field("type")?.map_or(Ok(true), |kind| kind.is_sequential())?,
            entries: entries(&request, &groups)?,
            groups: groups
                .iter()
                .map(|group| group.members()?.iter().map(JsonAtPath::agent).collect())
                .collect::<Result<_, _>>()?,
            context_file: setting("context_file")?
                .map_or(Ok(None), |file| file.word("one path"))?,
            return_to: setting("return_to")?
                .map_or(Ok(None), |name| name.word("an agent's name"))?,
            blocking: setting("blocking")?.map_or(Ok(true), |flag| flag.flag())?,
        };
        if raw
            .entries
            .iter()
            .any(|entry| is_placeholder(entry.agent) || is_placeholder(entry.prompt))
        {
            return Err(ReplyError::Echo);
        }
        Ok(raw)
    }

    /// Hashes the request's agents and prompts. It ignores their order, the letter case of names
    /// and line wrapping, which all change when a request is quoted.
    pub fn fingerprint(&self) -> Fingerprint {
        let line = |entry: &RawEntry| {
            format!(
                "{}\0{}",
                normalize_name(entry.agent),
                entry.prompt.split_whitespace().collect::<Vec<_>>().join(" ")
            )
        };
        let mut lines: Vec<_> = self.entries.iter().map(line).collect();
        lines.sort();
        Fingerprint(hex::encode(&Sha256::digest(lines.join("\n"))[..16]))
    }
}

/// Normalizes an agent's name for comparison: lower case, without a leading `@`.
pub fn normalize_name(name: &str) -> String {
    name.trim_start_matches('@').to_lowercase()
}

fn groups(list: Option<JsonAtPath<'_>>) -> Result<Vec<JsonAtPath<'_>>, ReplyError> {
    let Some(list) = list else { return Ok(Vec::new()) };
    let items = list.items()?;
    // A plain list of names is one group.
    Ok(if !items.is_empty() && items.iter().all(|item| item.value.text().is_some()) {
        vec![list]
    } else {
        items
    })
}

fn entries<'a>(
    request: &JsonAtPath<'a>,
    groups: &[JsonAtPath<'a>],
) -> Result<Vec<RawEntry<'a>>, ReplyError> {
    let listed = match request.value {
        Json::Object(_) => {
            request.field("agents")?.map_or(Ok(Vec::new()), |agents| agents.items())?
        }
        Json::List(_) => request.items()?,
        _ => return Err(request.error("must be an object")),
    };
    let single = request.field("agent")?.is_some();
    let shared = request.prompt()?;
    if single && shared.is_some() && !listed.is_empty() {
        return Err(request.error("has both `agent` and `agents`; put every entry in `agents`"));
    }

    let mut entries = Vec::new();
    if !listed.is_empty() {
        entries = listed.iter().map(|node| node.entry(shared)).collect::<Result<_, _>>()?;
    } else if single {
        entries.push(request.entry(None)?);
    } else {
        for group in groups {
            let shared = group.prompt()?.or(shared);
            for member in group.members()? {
                entries.push(member.entry(shared)?);
            }
        }
    }
    match entries.len() {
        0 => {
            Err(request
                .error("names no agent; give it `agent` and `prompt`, or a list of `agents`"))
        }
        1..=MAX_ENTRIES => Ok(entries),
        count => Err(ReplyError::TooManyEntries(count)),
    }
}

impl<'a> JsonAtPath<'a> {
    /// Reads an entry, which is an object or else a bare name that takes the `shared` prompt.
    fn entry(&self, shared: Option<&'a str>) -> Result<RawEntry<'a>, ReplyError> {
        let names = self.field("depends_on")?.map_or(Ok(Vec::new()), |names| names.items())?;
        let depends_on = names.iter().filter_map(|name| name.word("an agent's name").transpose());
        Ok(RawEntry {
            agent: self.agent()?,
            prompt: self.prompt()?.or(shared).ok_or_else(|| self.error("has no `prompt`"))?,
            reason: self.field("reason")?.and_then(|reason| reason.value.text()),
            depends_on: depends_on.collect::<Result<_, _>>()?,
        })
    }

    fn agent(&self) -> Result<&'a str, ReplyError> {
        match self.field("agent")? {
            Some(agent) => {
                agent.value.text().ok_or_else(|| agent.error("must be one agent's name"))
            }
            None => self.value.text().ok_or_else(|| self.error("has no `agent`")),
        }
    }

    fn prompt(&self) -> Result<Option<&'a str>, ReplyError> {
        match self.field("prompt")? {
            Some(prompt) if !matches!(prompt.value, Json::Text(_)) => {
                Err(prompt.error("must be a string"))
            }
            prompt => Ok(prompt.and_then(|prompt| prompt.value.text())),
        }
    }

    /// The members of a group, which is a list or an object with a list of `agents`.
    fn members(&self) -> Result<Vec<Self>, ReplyError> {
        self.field("agents")?.as_ref().unwrap_or(self).items()
    }

    fn is_sequential(&self) -> Result<bool, ReplyError> {
        match self.value.text().map(str::to_lowercase).as_deref() {
            Some("sequential" | "single") => Ok(true),
            Some("parallel" | "mixed") => Ok(false),
            _ => Err(self.error("must be \"sequential\", \"parallel\" or \"mixed\"")),
        }
    }

    fn flag(&self) -> Result<bool, ReplyError> {
        match self.value {
            Json::Bool(flag) => Ok(*flag),
            other => other
                .text()
                .and_then(|text| text.parse().ok())
                .ok_or_else(|| self.error("must be true or false")),
        }
    }

    /// Reads a name or a path. An empty string, "null" and "none" count as no value.
    fn word(&self, what: &str) -> Result<Option<&'a str>, ReplyError> {
        if !matches!(self.value, Json::Text(_) | Json::Null) {
            return Err(self.error(&format!("must be {what}")));
        }
        Ok(self.value.text().filter(|text| {
            !["null", "none"].iter().any(|nothing| text.eq_ignore_ascii_case(nothing))
        }))
    }

    fn lines(&self) -> Option<String> {
        let lines: Vec<_> = self.value.items().iter().filter_map(Json::text).collect();
        (!lines.is_empty()).then(|| lines.join("\n"))
    }

    fn field(&self, key: &str) -> Result<Option<Self>, ReplyError> {
        let Json::Object(object) = self.value else { return Ok(None) };
        let Some(value) = object.get(key) else { return Ok(None) };
        if object.all(key).any(|other| other != value) {
            return Err(self.error(&format!("has `{key}` twice")));
        }
        Ok(Some(Self { value, path: format!("{}.{key}", self.path) }))
    }

    /// The items of a list. Any other value counts as a list of one. No list in a request needs
    /// more than [`MAX_ENTRIES`] items, so a longer one is refused.
    fn items(&self) -> Result<Vec<Self>, ReplyError> {
        match self.value {
            Json::List(items) if items.len() > MAX_ENTRIES => {
                Err(ReplyError::TooManyEntries(items.len()))
            }
            Json::List(items) => {
                let node = |(index, value)| Self { value, path: format!("{}[{index}]", self.path) };
                Ok(items.iter().enumerate().map(node).collect())
            }
            _ => Ok(vec![self.clone()]),
        }
    }

    fn error(&self, problem: &str) -> ReplyError {
        ReplyError::Malformed(format!("`{}` {problem}", self.path))
    }
}
