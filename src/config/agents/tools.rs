//! Reads the limits that an agent's header puts on its tools.
//!
//! Where one can't be read for certain, the file is refused; it is never read as having no limit.

use crate::config::Problem;
use crate::config::front_matter::{self, Field, Header, LIMITS};
use crate::config::source::Source;
use crate::permissions::{Tool, ToolLimit};

/// The distance in Unicode from an ASCII character to its full-width form.
const FULL_WIDTH_OFFSET: u32 = 0xfee0;

/// The names of the built-in tools, and of `WebSearch`, which only agent programs have.
fn tools() -> impl Iterator<Item = &'static str> {
    Tool::ALL.map(Tool::name).into_iter().chain(["WebSearch"])
}

/// The usual spelling of a key of `LIMITS`.
fn usual_spelling(key: &str) -> &str {
    match key {
        "allowedtools" => "allowed-tools",
        "disallowedtools" => "disallowedTools",
        "permissionmode" => "permissionMode",
        "skillsondemand" => "skills_on_demand",
        other => other,
    }
}

/// Refuses a limit that is given twice, misspelt, or written where it would be taken for text.
pub(in crate::config) fn check_limits_are_unambiguous(
    source: &Source,
    header: &Header,
    prompt: &str,
) -> Result<(), Problem> {
    if let Some(field) = header.repeats(&LIMITS).next() {
        let cause = format!("`{}` is given twice", usual_spelling(&field.key));
        return Err(source.problem(field.line, cause, "keep only one of the two"));
    }
    let overlooked = |line: &str| {
        let (key, _) = front_matter::key_of(line.trim_start())?;
        LIMITS
            .into_iter()
            .find(|limit| *limit == key && header.get(limit).is_none())
            .map(usual_spelling)
    };
    for field in &header.fields {
        if let Some(limit) = front_matter::misspelt_limit(&field.key) {
            let hint = format!("did you mean `{}`?", usual_spelling(limit));
            return Err(source.problem(field.line, format!("unknown key `{}`", field.key), hint));
        }
        let swallowed = field
            .raw
            .lines()
            .enumerate()
            .skip(1)
            .find_map(|(index, line)| Some((index, overlooked(line)?)));
        if let (None, Some((index, limit))) = (&field.value, swallowed) {
            let cause = format!("`{limit}` is indented, so it would not limit the agent");
            return Err(source.problem(field.line + index, cause, "start it in the first column"));
        }
    }
    // A `---` inside a description ends the header early, and leaves its last keys in the prompt.
    let before_rule = prompt
        .split_once("\n---")
        .map(|(before, _)| before)
        .filter(|before| !before.contains("```"));
    let mut last_keys =
        before_rule.unwrap_or_default().lines().rev().take_while(|line| !line.trim().is_empty());
    match last_keys.find_map(overlooked) {
        Some(limit) => {
            let cause =
                format!("the header closes before `{limit}`, so that would not limit the agent");
            Err(source.problem(header.line, cause, "remove the `---` in between"))
        }
        None => Ok(()),
    }
}

pub(in crate::config) fn names(source: &Source, field: &Field) -> Result<Vec<String>, Problem> {
    field.names().ok_or_else(|| {
        let cause = format!("`{}` can't be read as a list", usual_spelling(&field.key));
        source.problem(field.line, cause, "write the names on one line, with commas between them")
    })
}

pub(in crate::config) fn tool_limit(
    source: &Source,
    header: &Header,
    warnings: &mut Vec<Problem>,
) -> Result<ToolLimit, Problem> {
    let mut limit = ToolLimit::default();
    if let Some(field) = header.get("tools").or_else(|| header.get("allowedtools")) {
        if field.text().is_none() {
            let hint = "list them; or write `[]` for none, or `*` for all";
            warnings.push(source.problem(
                field.line,
                "`tools` is empty, so this agent gets none",
                hint,
            ));
        }
        let listed: Vec<String> =
            names(source, field)?.into_iter().flat_map(split_if_only_tools).collect();
        limit.allowed = (!listed.iter().any(|tool| tool == "*")).then_some(listed);
    }
    if let Some(field) = header.get("disallowedtools") {
        limit.denied = names(source, field)?.iter().flat_map(|name| words(name)).collect();
        if let Some((written, tool)) =
            limit.denied.iter().find_map(|entry| Some((entry, misspelt(entry)?)))
        {
            let cause = format!("`{written}` names no tool, so it would not limit the agent");
            return Err(source.problem(field.line, cause, format!("did you mean `{tool}`?")));
        }
        if limit.denied.iter().any(|tool| tool == "*") {
            limit.allowed = Some(Vec::new());
        }
    }
    if let Some(mode) = header.text("permissionmode").map(|mode| mode.to_lowercase()) {
        limit.read_only = mode == "plan";
        let known_modes = [
            "plan",
            "default",
            "manual",
            "auto",
            "acceptedits",
            "dontask",
            "bypasspermissions",
            "delegate",
            "ignore",
        ];
        if !known_modes.contains(&mode.as_str()) {
            limit.read_only = true;
            let cause = "unknown `permissionMode`, so this agent may change nothing";
            warnings.push(source.problem(
                header.line_of("permissionmode"),
                cause,
                "write `plan` or `default`",
            ));
        }
    }
    let is_off = |field: &Field| field.value.as_ref().is_some_and(|value| *value == false);
    limit.read_only |= header.get("readonly").is_some_and(|field| !is_off(field));
    Ok(limit)
}

/// Whether the header has `readonly: unless-lead`, and no other key that may make the agent
/// read-only.
pub(in crate::config) fn writes_as_lead(header: &Header) -> bool {
    header.text("readonly").is_some_and(|value| value == "unless-lead")
        && header.get("permissionmode").is_none()
}

/// The tool that an entry misspells, as with `bash`, `Write.` or full-width letters.
fn misspelt(entry: &str) -> Option<&'static str> {
    let name = entry.split('(').next()?;
    let narrow = |c: char| match c {
        '！'..='～' => char::from_u32(u32::from(c) - FULL_WIDTH_OFFSET),
        c => Some(c),
    };
    let letters: String = name.chars().filter_map(narrow).filter(|c| c.is_alphanumeric()).collect();
    tools().find(|tool| *tool != name && tool.eq_ignore_ascii_case(&letters))
}

fn words(name: &str) -> Vec<String> {
    front_matter::split_outside_parentheses(&name.replace(" (", "("), char::is_whitespace)
        .unwrap_or_default()
}

/// Splits a name at its spaces if every word is a tool. `Read Grep` is two tools, but another
/// program's `Colour Atlas` is one.
fn split_if_only_tools(name: String) -> Vec<String> {
    let words = words(&name);
    let is_tool = |word: &String| tools().any(|tool| word.split('(').next() == Some(tool));
    if words.len() > 1 && words.iter().all(is_tool) { words } else { vec![name] }
}
