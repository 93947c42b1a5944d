//! A tool call, pieced together from its updates, and what it does in the terms of our rules.

use serde_json::Value;

use super::Profile;
use crate::backend::program::action::ToolAction;
use crate::backend::program::permission_broker::PermissionBroker;
use crate::backend::value_ext::ValueExt as _;
use crate::tools::ExternalSearch;

/// Gemini CLI's model can't set a timeout, so its commands get the longest, in milliseconds.
const GEMINI_TIMEOUT: u64 = 600_000;
/// Gemini CLI reports a command that it refused to start as completed, with one of these outputs.
const GEMINI_REFUSALS: [&str; 2] = ["Blocked: ", "Command cancelled by user."];
/// opencode reports a command that timed out as completed, even if its shell had barely started.
const OPENCODE_TIMEOUT: &str = "<shell_metadata>\nshell tool terminated command";

/// What is known so far about one tool call of an ACP agent.
#[derive(Default)]
pub(super) struct ToolCallState {
    fields: Value,
    /// Its first title, which is the tool's name on opencode.
    name: String,
    begun: bool,
}

impl ToolCallState {
    /// Merges in an update. An update omits the fields that it doesn't change, or leaves them
    /// empty.
    pub fn update(&mut self, update: &Value) {
        for (key, value) in update.as_object().into_iter().flatten() {
            match (value, &mut self.fields[key]) {
                (Value::Null, _) => {}
                (Value::Array(items), _) if items.is_empty() => {}
                (Value::Object(more), Value::Object(known)) => known.extend(more.clone()),
                (_, known) => *known = value.clone(),
            }
        }
        if self.name.is_empty() {
            self.name = update["title"].text().to_owned();
        }
        self.begun |= matches!(update["status"].text(), "in_progress" | "completed" | "failed");
    }

    pub fn has_begun(&self) -> bool {
        self.begun
    }

    pub fn is_command(&self, profile: Option<Profile>) -> bool {
        self.fields["kind"] == "execute" && self.mcp_name(profile).is_none()
    }

    /// Whether a command that has ended was really started, by the program's own account.
    pub fn has_run(&self) -> bool {
        let output = self.output();
        self.fields["status"] == "completed"
            && !output.contains(OPENCODE_TIMEOUT)
            && !GEMINI_REFUSALS.iter().any(|refusal| output.starts_with(refusal))
    }

    pub fn output(&self) -> String {
        self.fields["content"].items().iter().map(|part| part["content"]["text"].text()).collect()
    }

    /// The actions of this call. A call that doesn't name its target is described by its title,
    /// which no rule matches, so the operator is asked.
    pub fn actions(
        &self,
        broker: &PermissionBroker<'_>,
        profile: Option<Profile>,
    ) -> Vec<ToolAction> {
        let input = &self.fields["rawInput"];
        let title = self.fields["title"].text();
        let paths = self.paths();
        let is_gemini = profile == Some(Profile::GeminiCli);
        let gemini_tool =
            if is_gemini { self.fields["toolCallId"].text().split("__").next() } else { None };
        let actions = match self.fields["kind"].text() {
            _ if let Some(name) = self.mcp_name(profile) => {
                vec![ToolAction::new(
                    &name,
                    &if input.is_null() { title.to_owned() } else { input.to_string() },
                )]
            }
            "read" => paths.iter().map(|path| broker.file("Read", path)).collect(),
            "edit" | "delete" | "move" => {
                let mut actions = Vec::new();
                for action in paths.iter().map(|path| broker.change(path)) {
                    if !actions.contains(&action) {
                        actions.push(action);
                    }
                }
                actions
            }
            "execute" => match input["command"].as_str().or(is_gemini.then_some(title)) {
                Some(line) => {
                    let timeout = input["timeout"].as_u64().or(is_gemini.then_some(GEMINI_TIMEOUT));
                    vec![broker.command(line, &self.folder(is_gemini), timeout)]
                }
                None => Vec::new(),
            },
            "search" if self.name == "glob" => {
                let pattern =
                    std::path::Path::new(input["path"].text()).join(input["pattern"].text());
                vec![broker.file("Glob", &pattern.to_string_lossy())]
            }
            "search" if gemini_tool == Some("google_web_search") => {
                vec![ToolAction::new("WebSearch", title)]
            }
            "search" if matches!(gemini_tool, Some("glob" | "list_directory")) => {
                vec![ToolAction::listing(title)]
            }
            "search" => {
                let path = paths.first().copied().unwrap_or(input["path"].text());
                let pattern = input["pattern"].as_str();
                let search = match pattern {
                    Some(pattern) => ExternalSearch {
                        patterns: vec![pattern.into()],
                        globs: input["include"].text().into(),
                        hides_denied: false,
                    },
                    None => search_in_title(title),
                };
                vec![ToolAction::search(pattern.unwrap_or(title), path, search)]
            }
            "fetch" => input["url"]
                .as_str()
                .map(|url| ToolAction::new("WebFetch", url))
                .into_iter()
                .collect(),
            _ => Vec::new(),
        };
        if !actions.is_empty() {
            return actions;
        }
        let kind = self.fields["kind"].as_str().unwrap_or("other");
        vec![ToolAction::new(
            kind,
            &if input.is_null() { title.to_owned() } else { format!("{title} {input}") },
        )]
    }

    fn paths(&self) -> Vec<&str> {
        let parts = ["locations", "content"].into_iter().flat_map(|key| self.fields[key].items());
        parts.filter_map(|part| part["path"].as_str()).collect()
    }

    /// Where a command starts. Gemini CLI says so only in words: `[in src] (why)`.
    fn folder(&self, is_gemini: bool) -> String {
        let input = &self.fields["rawInput"];
        let words = self.output();
        let told = words.strip_prefix("[in ").and_then(|rest| rest.split_once(']'));
        let named = ["workdir", "cwd", "directory"].into_iter().find_map(|key| input[key].as_str());
        named
            .or(told.filter(|_| is_gemini).map(|(folder, _)| folder))
            .unwrap_or_default()
            .to_owned()
    }

    fn mcp_name(&self, profile: Option<Profile>) -> Option<String> {
        let about = &self.fields["_meta"]["gemini-cli"]["mcp"];
        let (server, tool) = match profile {
            Some(Profile::Opencode) if self.fields["kind"] == "other" => {
                self.name.split_once('_')?
            }
            _ if self.name.starts_with("mcp__") => return Some(self.name.clone()),
            _ => (about["server_name"].as_str()?, about["tool_name"].as_str()?),
        };
        Some(format!("mcp__{server}__{tool}"))
    }
}

/// Gemini CLI describes a search only in words: `'pattern' in *.rs within src`. The pattern may
/// have quotes in it, so each one could be its end.
fn search_in_title(title: &str) -> ExternalSearch {
    let quoted = title.strip_prefix('\'').unwrap_or_default();
    let patterns = quoted.match_indices('\'').map(|(end, _)| quoted[..end].to_owned()).collect();
    let globs = quoted.rsplit_once("' in ").and_then(|(_, rest)| rest.split(" within ").next());
    ExternalSearch { patterns, globs: globs.unwrap_or_default().into(), hides_denied: false }
}
