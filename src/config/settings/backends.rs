//! The ready-made backends, and the tables that refine them or define others.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use super::declaration::{Declaration, apply_in_table};
use super::layers::Setting;
use super::merge::{Table, last};
use super::{
    BackendConfig, BackendDefaults, BackendKind, KindRegistry, RegisteredKinds as _, values,
};
use crate::config::Problem;
use crate::config::problem::suggest;
use crate::models::Effort;
use crate::schema::Schema::{Count, List, OneOrMore, Text, Word};
use crate::schema::{ANY_TEXT, TEXT};

/// The keys of a `[backends.NAME]` table.
pub(super) static KEYS: LazyLock<Vec<Declaration<BackendConfig>>> = LazyLock::new(|| {
    let kinds = BackendKind::config_names().leak();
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
    /// A backend of this kind with the kind's defaults.
    pub fn ready_made(kind: &'static BackendKind) -> Self {
        let BackendDefaults { command, api_key_env, context, parallel } = kind.defaults;
        Self {
            kind,
            base_url: None,
            api_key_env: api_key_env.map(str::to_owned),
            headers: BTreeMap::new(),
            effort: None,
            fallback: Vec::new(),
            model: None,
            models: BTreeMap::new(),
            context,
            parallel,
            stall_timeout: None,
            command: command.map(str::to_owned).into_iter().collect(),
            env: BTreeMap::new(),
            script: None,
        }
    }

    /// Narrows the kind to that of an agent program that we know, by the backend's name or else by
    /// its command, and fills in that kind's defaults for the command and the key.
    fn with_kind_of_program(mut self, name: &str) -> Self {
        let by_name = BackendKind::of_ready_made(name)
            .filter(|kind| *kind != self.kind && kind.config_name() == self.kind.id);
        // A word may be a package with a version, as in `npx @google/gemini-cli@0.72.0`.
        let mut programs = self
            .command
            .iter()
            .filter_map(|word| Path::new(word).file_stem()?.to_str()?.split('@').next());
        let Some(kind) =
            by_name.or_else(|| programs.find_map(|program| self.kind.for_program(program)))
        else {
            return self;
        };
        let defaults = Self::ready_made(kind);
        self.kind = kind;
        self.api_key_env = self.api_key_env.or(defaults.api_key_env);
        if self.command.is_empty() {
            self.command = defaults.command;
        }
        self
    }
}

/// Every backend by its name: the ready-made ones, and those that `tables` define.
pub(super) fn all(
    tables: &BTreeMap<&str, Table>,
    problems: &mut Vec<Problem>,
) -> BTreeMap<String, BackendConfig> {
    let mut backends: BTreeMap<_, _> = KindRegistry::all()
        .filter(|kind| kind.is_ready_made)
        .filter_map(|kind| Some((kind.id.to_owned(), define(kind.id, &[], problems)?)))
        .collect();
    for (name, table) in tables {
        backends.extend(
            define(name, since_last_change_of_kind(name, table), problems)
                .map(|found| (name.to_string(), found)),
        );
    }
    for (name, table) in tables {
        problems.extend(
            last(table, "fallback").and_then(|setting| check_fallback(name, setting, &backends)),
        );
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

/// The value that `kind` has by default in the table of a ready-made backend.
fn default_kind(name: &str) -> Option<&'static str> {
    BackendKind::of_ready_made(name).map(BackendKind::config_name)
}

/// The settings of a table from the last layer that changed its kind onwards. The earlier address
/// and key were meant for something else.
fn since_last_change_of_kind<'a>(name: &'a str, table: &'a Table) -> &'a [&'a Setting] {
    let mut kind = default_kind(name);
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
    let word = match (last(table, "kind"), default_kind(name)) {
        (Some(setting), _) => setting.node.text()?,
        (None, Some(kind)) => kind,
        (None, None) => {
            let mut kinds = BackendKind::config_names();
            let final_kind = kinds.pop().unwrap_or_default();
            let hint = format!("add `kind`: {} or {final_kind}", kinds.join(", "));
            problems
                .push(table.first()?.problem(format!("the backend `{name}` has no `kind`"), hint));
            return None;
        }
    };
    let mut backend = BackendConfig::ready_made(BackendKind::by_id(word)?);
    if word != name && last(table, "base_url").is_some() {
        // The vendor's key must not go to another address unless the user says so.
        backend.api_key_env = None;
    }
    for setting in table {
        let key = &setting.key[2];
        if backend.kind.takes_key(key) {
            apply_in_table(&KEYS, &mut backend, setting);
        } else {
            let cause = format!("`{key}` doesn't apply to `{name}`, a backend of kind `{word}`");
            problems.push(setting.problem(cause, "remove it, or change `kind`"));
        }
    }
    let backend = backend.with_kind_of_program(name);
    let lacking =
        if backend.kind.is_program() && backend.command.first().is_none_or(String::is_empty) {
            Some(("command", r#"add the program and its arguments: command = ["sh", "agent.sh"]"#))
        } else if backend.kind.takes_key("script") && backend.script.is_none() {
            Some(("script", r#"add the file to play: script = "FILE""#))
        } else {
            None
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
