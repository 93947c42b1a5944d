//! Takes known secrets out of everything that enters a run: the backends' keys, the tokens of
//! `gh`, the secrets in the config, and those in the `.env` files that worktrees get a copy of.

mod values;

use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Project;
use crate::config::{BackendConfig, Config, is_credential_header};
use crate::engine::{AttemptResult, Change, Input, RestoreResult, StepUpdate};
use crate::environment;
use crate::sandbox::GITHUB_TOKEN_VARIABLES;
use crate::text::decode;
use crate::tools::REDACTED;
use crate::turn::Failure;
use crate::workspace::Repo;

pub(crate) const MARK: &str = REDACTED;
/// A larger file is assumed not to be a list of variables, whatever its name.
const MAX_ENV_FILE_BYTES: u64 = 1 << 20;
/// This many bytes from the start or the end of a secret are redacted even without the rest.
const FRAGMENT_BYTES: usize = 16;

/// The known secrets of a project, and the functions that redact them.
#[derive(Clone, Default)]
pub(crate) struct Secrets {
    /// The secret values, longest first, so that a secret which contains another is redacted whole.
    values: Vec<String>,
    /// The names of the environment variables that hold the backends' keys.
    variables: Vec<String>,
}

impl Project {
    /// Redacts text outside a run, such as text that agents will read later.
    pub fn redact(&self, text: String) -> String {
        Secrets::of(&self.catalog.config).redact(text)
    }
}

/// Returns the password of a Redis URL, both as it is written and as it is sent to the server.
fn redis_passwords(url: &str) -> Vec<String> {
    let written = reqwest::Url::parse(url).ok().and_then(|url| url.password().map(str::to_owned));
    let client = redis::Client::open(url).ok();
    let sent =
        client.as_ref().and_then(|client| client.get_connection_info().redis_settings().password());
    written.into_iter().chain(sent.map(str::to_owned)).collect()
}

impl Secrets {
    pub fn of(config: &Config) -> Self {
        let backends = || config.backends.values();
        let variables: Vec<_> =
            backends().flat_map(BackendConfig::key_variables).map(str::to_owned).collect();
        let keys = variables.iter().filter_map(|name| std::env::var(name).ok());
        let passwords = config.redis_url.iter().flat_map(|url| redis_passwords(url));
        let mut secrets = Self::new(keys.chain(passwords).collect(), variables);

        // The variables that the config hands to programs.
        secrets.add_variables(backends().flat_map(|backend| &backend.env));
        let of_servers =
            config.mcp.values().flat_map(|server| server.transport.variables_or_headers());
        for (name, value) in of_servers.chain(backends().flat_map(|backend| &backend.headers)) {
            let value =
                environment::expand(value, &environment::process_variable).unwrap_or_default();
            // In `Bearer abc`, the secret is the last word.
            let word = value.rsplit(' ').next().unwrap_or_default();
            let name =
                if is_credential_header(name) && !name.contains('_') { "TOKEN" } else { name };
            secrets.add_variables([(name, value.as_str()), (name, word)].into_iter());
        }
        secrets.add(GITHUB_TOKEN_VARIABLES.into_iter().filter_map(environment::process_variable));
        let passed = config.sandbox.env.iter();
        secrets.add_variables(passed.filter_map(|name| Some((name, std::env::var(name).ok()?))));
        secrets
    }

    fn new(values: Vec<String>, variables: Vec<String>) -> Self {
        let mut secrets = Self { values: Vec::new(), variables };
        secrets.add(values);
        secrets
    }

    /// Adds the secrets of the `.env` files among those that `workspace.copy` names. Blocks.
    pub fn add_copied_files(&mut self, repo: &Repo) {
        let is_env_file = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            (name.starts_with(".env") || name.ends_with(".env") || name == ".dev.vars")
                && path
                    .metadata()
                    .is_ok_and(|file| file.is_file() && file.len() <= MAX_ENV_FILE_BYTES)
        };
        let files = repo.copied_files().into_iter().map(|path| repo.top().join(path));
        for bytes in files.filter(|path| is_env_file(path)).flat_map(std::fs::read) {
            self.add_variables(values::parse_env_file(&decode(&bytes)));
        }
    }

    /// Adds whatever is secret in these variables, each given as its name and its value.
    fn add_variables(
        &mut self,
        variables: impl Iterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) {
        self.add(
            variables.flat_map(|(name, value)| values::in_variable(name.as_ref(), value.as_ref())),
        );
    }

    fn add(&mut self, found: impl IntoIterator<Item = String>) {
        let found = found.into_iter().map(|value| value.trim().to_owned());
        self.values.extend(found.filter(|value| values::is_distinctive(value)));
        self.values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    }

    pub fn values(&self) -> &[String] {
        &self.values
    }

    /// Returns the changes to a child process's environment that remove the backends' keys.
    pub fn withheld(&self) -> impl Iterator<Item = (String, Option<String>)> {
        self.variables.iter().map(|name| (name.clone(), None))
    }

    pub fn redact(&self, text: String) -> String {
        self.redact_fragments(self.redact_whole_secrets(text))
    }

    /// Redacts the start or the end of a secret, which is left when a long output is truncated or a
    /// stream breaks off.
    fn redact_fragments(&self, mut text: String) -> String {
        for value in
            self.values.iter().filter(|value| value.is_ascii() && value.len() > FRAGMENT_BYTES)
        {
            let head = &value[..FRAGMENT_BYTES];
            let tail = &value[value.len() - FRAGMENT_BYTES..];
            let mut parts = text.split(head);
            let first = parts.next().unwrap_or_default().to_owned();
            text = parts.fold(first, |done, part| {
                done + MARK
                    + &part[common_prefix_len(part.bytes(), value[FRAGMENT_BYTES..].bytes())..]
            });
            let mut parts: Vec<_> = text.split(tail).collect();
            for part in parts.iter_mut().rev().skip(1) {
                let more =
                    common_prefix_len(part.bytes().rev(), value.bytes().rev().skip(FRAGMENT_BYTES));
                *part = &part[..part.len() - more];
            }
            text = parts.join(MARK);
        }
        text
    }

    fn redact_whole_secrets(&self, text: String) -> String {
        self.values.iter().fold(text, |text, value| {
            if text.contains(value) { text.replace(value, MARK) } else { text }
        })
    }

    /// Redacts an input for the engine, including the names of files. Prompts and gate diffs are
    /// skipped, because they are redacted when they are created.
    pub fn redact_input(&self, mut input: Input) -> Input {
        let texts: Vec<&mut String> = match &mut input {
            Input::Step(_, StepUpdate::Finished { outcome, files }) => {
                let files = files.iter_mut().flat_map(|change| &mut change.files);
                texts_of(outcome).into_iter().chain(files).collect()
            }
            Input::Step(_, StepUpdate::CheckReported(report)) => {
                *report = self.redact_in(report.clone());
                Vec::new()
            }
            Input::Step(_, StepUpdate::BoardChanged(Change { files, .. }))
            | Input::Restored(RestoreResult::Conflict { files }) => files.iter_mut().collect(),
            Input::Step(_, StepUpdate::Notice(text) | StepUpdate::CommandRun(text))
            | Input::Restored(RestoreResult::Failed { cause: text })
            | Input::Notice(text) => vec![text],
            _ => Vec::new(),
        };
        self.redact_each(texts);
        input
    }

    pub fn redact_each<'a>(&self, texts: impl IntoIterator<Item = &'a mut String>) {
        for text in texts {
            *text = self.redact(std::mem::take(text));
        }
    }

    /// Redacts every string in a value.
    pub fn redact_in<T: Serialize + DeserializeOwned>(&self, value: T) -> T {
        if self.values.is_empty() {
            return value;
        }
        let Ok(mut json) = serde_json::to_value(&value) else { return value };
        self.redact_json(&mut json);
        serde_json::from_value(json).unwrap_or(value)
    }

    fn redact_json(&self, json: &mut Value) {
        match json {
            Value::String(text) => *text = self.redact(std::mem::take(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.redact_json(field)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    /// Redacts a chunk of a stream. An end that may be the start of a secret stays in `held`.
    pub fn redact_chunk(&self, held: &mut String, chunk: &str) -> String {
        let mut text = self.redact_whole_secrets(std::mem::take(held) + chunk);
        let longest = self.values.first().map_or(0, String::len);
        let starts = text.ceil_char_boundary(text.len().saturating_sub(longest))..text.len();
        let mut starts = starts.filter(|start| text.is_char_boundary(*start));
        if let Some(start) =
            starts.find(|start| self.values.iter().any(|value| value.starts_with(&text[*start..])))
        {
            *held = text.split_off(start);
        }
        self.redact_fragments(text)
    }
}

fn texts_of(outcome: &mut AttemptResult) -> Vec<&mut String> {
    match outcome {
        AttemptResult::Replied { reply, .. } => {
            [&mut reply.text].into_iter().chain(&mut reply.conversation).collect()
        }
        AttemptResult::Checked { output, error } => [output].into_iter().chain(error).collect(),
        AttemptResult::Failed(failure) => message_of(failure).into_iter().collect(),
        AttemptResult::Suspended { failure, conversation, .. } => {
            message_of(failure).into_iter().chain([conversation]).collect()
        }
        AttemptResult::Conflict { files, .. } | AttemptResult::NeedsSide { files } => {
            files.iter_mut().collect()
        }
        AttemptResult::Merged => Vec::new(),
    }
}

fn message_of(failure: &mut Failure) -> Option<&mut String> {
    match failure {
        Failure::Setup(message) | Failure::Fault(message) => Some(message),
        Failure::Outage(outage) => Some(&mut outage.message),
        Failure::Cancelled => None,
    }
}

/// Returns the length of the common prefix of two byte sequences.
fn common_prefix_len(a: impl Iterator<Item = u8>, b: impl Iterator<Item = u8>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_cut_leaves_of_a_secret_is_redacted() {
        let key = "dummy-0123456789-abcdefghij-ABCDEFGHIJ";
        let secrets = Secrets::new(vec![key.into()], Vec::new());
        for kept in FRAGMENT_BYTES..key.len() {
            let cut = format!("ä{}…{}ä", &key[..kept], &key[key.len() - kept..]);
            assert_eq!(secrets.redact(cut), "ä[redacted]…[redacted]ä");
        }
        assert_eq!(secrets.redact("dummy-0123".into()), "dummy-0123");
    }

    #[test]
    fn a_secret_is_redacted_wherever_the_stream_is_split() {
        let secrets = Secrets::new(vec!["sk-sk-12345".into(), "none".into()], Vec::new());
        let text = "ä sk-sk-sk-12345, none, sk-s";
        for size in 1..text.len() {
            let mut held = String::new();
            let mut shown = String::new();
            for chunk in text.chars().collect::<Vec<_>>().chunks(size) {
                shown += &secrets.redact_chunk(&mut held, &String::from_iter(chunk));
            }
            assert_eq!(shown + &held, "ä sk-[redacted], none, sk-s");
        }
    }
}
