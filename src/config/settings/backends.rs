//! The ready-made backends, and the tables that refine them or define others.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use super::declaration::{Declaration, apply_in_table};
use super::layers::Setting;
use super::merge::{Table, last};
use super::{BackendConfig, BackendKind, Profile, values};
use crate::config::Problem;
use crate::config::problem::suggest;
use crate::models::Effort;
use crate::schema::Schema::{Count, List, OneOrMore, Text, Word};
use crate::schema::{ANY_TEXT, TEXT};

/// Names, and their kinds.
const READY_MADE: [(&str, &str); 8] = [
    ("claude", "claude"),
    ("codex", "codex"),
    ("gemini-cli", "acp"),
    ("opencode", "acp"),
    ("anthropic", "anthropic"),
    ("openai", "openai"),
    ("gemini", "gemini"),
    ("ollama", "ollama"),
];

/// The keys of a `[backends.NAME]` table.
pub(super) static KEYS: LazyLock<Vec<Declaration<BackendConfig>>> = LazyLock::new(|| {
    let kinds =
        &["anthropic", "openai", "gemini", "ollama", "claude", "codex", "acp", "command", "script"];
    let set_alias =
        |backend: &mut BackendConfig, setting: &Setting| backend.models.extend(setting.entry());
    let key = Declaration::<BackendConfig>::new;
    Vec::from([
        // The kind is read before the other keys, because it gives their defaults.
        key("kind", Word(kinds), |_, _| {}),
        key("base_url", Text(values::address), |backend, setting| {
            backend.base_url = setting.string();
        }),
        key("api_key_env", Text(values::variable), |backend, setting| {
            backend.api_key_env = setting.string();
        }),
        key("headers.*", ANY_TEXT, |backend, setting| {
            backend.headers.extend(setting.entry());
        }),
        key("effort", Text(|text| text.parse::<Effort>().map(drop)), |backend, setting| {
            backend.effort = setting.node.text().and_then(|text| text.parse().ok());
        }),
        key("fallback", OneOrMore(&TEXT), |backend, setting| {
            backend.fallback = setting.strings();
        }),
        key("model", TEXT, |backend, setting| {
            backend.model = setting.string();
        }),
        key("models.opus", TEXT, set_alias),
        key("models.sonnet", TEXT, set_alias),
        key("models.haiku", TEXT, set_alias),
        key("models.fable", TEXT, set_alias),
        key("models.inherit", TEXT, set_alias),
        key("context", Count(1), |backend, setting| {
            backend.context = setting.count().map(|tokens| tokens as u64);
        }),
        key("parallel", Count(1), |backend, setting| {
            backend.parallel = setting.count();
        }),
        key("stall_timeout", values::TIME, |backend, setting| {
            backend.stall_timeout = setting.duration();
        }),
        key("command", List(&ANY_TEXT), |backend, setting| {
            backend.command = setting.strings();
        }),
        key("env.*", ANY_TEXT, |backend, setting| {
            backend.env.extend(setting.entry());
        }),
        key("script", TEXT, |backend, setting| {
            let folder = setting.origin.file.with_file_name("");
            let file = setting.node.text().map(|file| folder.join(file));
            backend.script = file.and_then(|file| std::path::absolute(file).ok());
        }),
    ])
});

impl BackendConfig {
    /// A backend of this kind with nothing changed.
    pub fn ready_made(kind: BackendKind) -> Self {
        let api_key_env = match kind {
            BackendKind::Anthropic | BackendKind::Claude => Some("ANTHROPIC_API_KEY"),
            BackendKind::OpenAi => Some("OPENAI_API_KEY"),
            BackendKind::Gemini => Some("GEMINI_API_KEY"),
            BackendKind::Ollama
            | BackendKind::Codex
            | BackendKind::Acp
            | BackendKind::Command
            | BackendKind::Script => None,
        };
        let command = match kind {
            BackendKind::Claude => vec!["claude".to_owned()],
            BackendKind::Codex => vec!["codex".to_owned()],
            _ => Vec::new(),
        };
        let is_ollama = kind == BackendKind::Ollama;
        Self {
            kind,
            profile: None,
            base_url: None,
            api_key_env: api_key_env.map(str::to_owned),
            headers: BTreeMap::new(),
            effort: None,
            fallback: Vec::new(),
            model: None,
            models: BTreeMap::new(),
            context: is_ollama.then_some(32_768),
            parallel: is_ollama.then_some(1),
            stall_timeout: None,
            command,
            env: BTreeMap::new(),
            script: None,
        }
    }

    /// Settles what follows from the backend's name or its program's.
    fn with_profile(mut self, name: &str) -> Self {
        if self.kind != BackendKind::Acp {
            return self;
        }
        let programs = self.command.iter().filter_map(|word| Path::new(word).file_stem()?.to_str());
        let by_name = kind_of(name).filter(|kind| *kind == "acp").map(|_| name);
        self.profile =
            by_name.into_iter().chain(programs).find_map(|word| match word.split('@').next()? {
                "gemini" | "gemini-cli" => Some(Profile::GeminiCli),
                "opencode" | "opencode-ai" => Some(Profile::Opencode),
                _ => None,
            });
        let program = match self.profile {
            Some(Profile::GeminiCli) => {
                self.api_key_env.get_or_insert_with(|| "GEMINI_API_KEY".to_owned());
                "gemini"
            }
            Some(Profile::Opencode) => "opencode",
            None => return self,
        };
        if self.command.is_empty() {
            self.command.push(program.to_owned());
        }
        self
    }
}

pub(super) fn all(
    tables: &BTreeMap<&str, Table>,
    problems: &mut Vec<Problem>,
) -> BTreeMap<String, BackendConfig> {
    let mut backends: BTreeMap<_, _> = READY_MADE
        .into_iter()
        .filter_map(|(name, _)| Some((name.to_owned(), define(name, &[], problems)?)))
        .collect();
    for (name, table) in tables {
        backends.extend(
            define(name, since_last_change_of_kind(name, table), problems)
                .map(|found| (name.to_string(), found)),
        );
    }
    for (name, table) in tables {
        problems.extend(last(table, "fallback").and_then(|it| check_fallback(name, it, &backends)));
    }
    backends
}

fn check_fallback(
    name: &str,
    setting: &Setting,
    backends: &BTreeMap<String, BackendConfig>,
) -> Option<Problem> {
    let fallback = setting.node.strings();
    if fallback.iter().any(|other| other == name) {
        let cause = format!("the backend `{name}` is its own fallback");
        return Some(setting.problem(cause, "name another backend"));
    }
    let unknown = fallback.iter().find(|other| !backends.contains_key(*other))?;
    let hint = suggest(unknown, backends.keys().map(String::as_str));
    Some(setting.problem(format!("unknown backend `{unknown}`"), hint))
}

fn kind_of(ready_made: &str) -> Option<&'static str> {
    READY_MADE.into_iter().find(|(name, _)| *name == ready_made).map(|(_, kind)| kind)
}

fn kind_called(word: &str) -> Option<BackendKind> {
    toml::Value::from(word).try_into().ok()
}

/// A layer that gives a name another kind starts afresh: the old address and key were for something else.
fn since_last_change_of_kind<'a>(name: &'a str, table: &'a Table) -> &'a [&'a Setting] {
    let mut kind = kind_of(name);
    let mut start = 0;
    for setting in table.iter().filter(|setting| setting.key[2] == "kind") {
        if kind.is_some() && kind != setting.node.text() {
            start = table
                .iter()
                .position(|other| other.origin.layer == setting.origin.layer)
                .unwrap_or(start);
        }
        kind = setting.node.text();
    }
    &table[start..]
}

fn define(name: &str, table: &[&Setting], problems: &mut Vec<Problem>) -> Option<BackendConfig> {
    let word = match (last(table, "kind"), kind_of(name)) {
        (Some(setting), _) => setting.node.text()?,
        (None, Some(kind)) => kind,
        (None, None) => {
            let hint = "add `kind`: anthropic, openai, gemini, ollama, claude, codex, acp, command or script";
            problems
                .push(table.first()?.problem(format!("the backend `{name}` has no `kind`"), hint));
            return None;
        }
    };
    let mut backend = BackendConfig::ready_made(kind_called(word)?);
    if word != name && last(table, "base_url").is_some() {
        // The maker's key must not go to another address unless the user says so.
        backend.api_key_env = None;
    }
    for setting in table {
        let key = &setting.key[2];
        if fits(backend.kind, key) {
            apply_in_table(&KEYS, &mut backend, setting);
        } else {
            let cause = format!("`{key}` doesn't apply to `{name}`, a backend of kind `{word}`");
            problems.push(setting.problem(cause, "remove it, or change `kind`"));
        }
    }
    let backend = backend.with_profile(name);
    let lacking = match backend.kind {
        kind if kind.is_program() && backend.command.first().is_none_or(String::is_empty) => {
            Some(("command", r#"add the program and its arguments: command = ["sh", "agent.sh"]"#))
        }
        BackendKind::Script if backend.script.is_none() => {
            Some(("script", r#"add the file to play: script = "FILE""#))
        }
        _ => None,
    };
    if let Some((key, hint)) = lacking
        && !last(table, key).is_some_and(|setting| setting.node.is_bad())
    {
        problems.push(
            last(table, "kind")
                .or(last(table, key))?
                .problem(format!("the backend `{name}` has no `{key}`"), hint),
        );
    }
    Some(backend)
}

fn fits(kind: BackendKind, key: &str) -> bool {
    match key {
        "base_url" | "headers" => !kind.is_program() && kind != BackendKind::Script,
        "api_key_env" => !matches!(kind, BackendKind::Command | BackendKind::Script),
        "context" => !kind.is_program(),
        "command" | "env" => kind.is_program(),
        "script" => kind == BackendKind::Script,
        _ => true,
    }
}
