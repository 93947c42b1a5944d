//! What the config and the front ends know about a kind of backend.
//!
//! This is the data part of a backend's descriptor. Each backend writes its own, next to its code.
//! `config` is a layer below `backend` and can't name them, so it declares [`RegisteredKinds`], and
//! `backend` implements that trait for [`KindRegistry`].

use std::fmt;

use crate::models::Vendor;

/// A kind of backend: its defaults, the keys that apply to it, and what it can do.
pub struct BackendKind {
    /// Identifies this kind, and is the name of its ready-made backend if it has one.
    pub id: &'static str,
    pub selector: KindSelector,
    /// Whether a backend called `id` exists without any config.
    pub is_ready_made: bool,
    /// The keys of `[backends.NAME]` that apply besides those that apply to every kind.
    pub keys: &'static [&'static str],
    pub defaults: BackendDefaults,
    /// The server that the backend calls, if the backend is a model API.
    pub server: Option<DefaultServer>,
    /// The vendor whose models the backend uses, unless it can use any.
    pub vendor: Option<Vendor>,
    pub credentials: Credentials,
    pub billing: BillingModel,
    pub capabilities: KindCapabilities,
    /// Where this kind falls short of the built-in agent, as sentences for `doctor`. The table in
    /// docs/reference/backends.md says the same.
    pub caveats: &'static [&'static str],
}

/// How a `[backends.NAME]` table chooses a kind.
#[derive(Clone, Copy)]
pub enum KindSelector {
    /// By the kind's id, as the value of `kind`.
    Id,
    /// The kind is a special case of the kind `parent`, for an agent program that we know. It is
    /// chosen for a backend of that kind whose name is the id, or whose `command` names one of
    /// `programs`.
    Program { parent: &'static str, programs: &'static [&'static str] },
}

/// The values that a kind gives to the settings of these names.
pub struct BackendDefaults {
    /// The program, without arguments.
    pub command: Option<&'static str>,
    pub api_key_env: Option<&'static str>,
    pub context: Option<u64>,
    pub parallel: Option<usize>,
}

/// The server that a model API calls unless the config gives a `base_url`.
#[derive(Clone, Copy)]
pub struct DefaultServer {
    pub address: &'static str,
    /// The variable by which the vendor's SDK is given another address.
    pub variable: &'static str,
    /// Turns the value of that variable into a web address.
    pub parse_variable: fn(&str) -> String,
}

/// The variables besides `api_key_env` that may hold a credential of a kind.
pub struct Credentials {
    /// Holds a bearer token, which is used if the default variable for the key isn't set.
    pub token_variable: Option<&'static str>,
    /// Read by the backend's program itself. They are kept from the programs of other backends.
    pub program_variables: &'static [&'static str],
}

/// How the work of a kind of backend is paid for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BillingModel {
    /// By the key in `api_key_env`. Without a key, the cost is unknown.
    Key,
    /// By that key if it is set, and otherwise by whatever the agent program is logged in with.
    KeyOrLogin,
    /// The server is free to use without a key or headers, but it may pass some models on to a
    /// hosted service, so budgets still apply.
    LocalServer,
    /// The backend calls no model, and so costs nothing.
    NoModel,
}

/// What a kind of backend does by itself.
pub struct KindCapabilities {
    /// Whether the backend starts the agent program in `command`, which has tools of its own.
    pub is_program: bool,
    pub has_web_search: bool,
    /// Whether the agent program reads `~/.claude/CLAUDE.md` and the user's rules, so that we
    /// needn't send them.
    pub reads_user_instructions: bool,
}

/// Lists the kinds of backend that exist. The `backend` module implements this for [`KindRegistry`].
pub trait RegisteredKinds {
    /// Every kind, in the order in which messages list them.
    fn all() -> impl Iterator<Item = &'static BackendKind>;
}

/// The type for which `backend` implements [`RegisteredKinds`].
pub struct KindRegistry;

impl BackendDefaults {
    pub const NONE: Self = Self { command: None, api_key_env: None, context: None, parallel: None };
}

impl Credentials {
    pub const NONE: Self = Self { token_variable: None, program_variables: &[] };
}

impl KindCapabilities {
    pub const NONE: Self =
        Self { is_program: false, has_web_search: false, reads_user_instructions: false };
}

impl BackendKind {
    /// The keys of `[backends.NAME]` that apply to every kind.
    const COMMON_KEYS: &[&str] =
        &["kind", "effort", "fallback", "model", "models", "parallel", "stall_timeout"];

    pub fn by_id(id: &str) -> Option<&'static Self> {
        KindRegistry::all().find(|kind| kind.id == id)
    }

    /// The kind of the ready-made backend called `name`, if there is one.
    pub(super) fn of_ready_made(name: &str) -> Option<&'static Self> {
        Self::by_id(name).filter(|kind| kind.is_ready_made)
    }

    /// The values that `kind` may have in a config file.
    pub(super) fn config_names() -> Vec<&'static str> {
        let selectable =
            KindRegistry::all().filter(|kind| matches!(kind.selector, KindSelector::Id));
        selectable.map(|kind| kind.id).collect()
    }

    /// The value of `kind` in the table of a backend of this kind.
    pub fn config_name(&self) -> &'static str {
        match self.selector {
            KindSelector::Id => self.id,
            KindSelector::Program { parent, .. } => parent,
        }
    }

    /// The special case of this kind for an agent program, given the program's name without a
    /// folder.
    pub(super) fn for_program(&self, program: &str) -> Option<&'static Self> {
        KindRegistry::all().find(|kind| match kind.selector {
            KindSelector::Id => false,
            KindSelector::Program { parent, programs } => {
                parent == self.id && programs.contains(&program)
            }
        })
    }

    pub(super) fn takes_key(&self, key: &str) -> bool {
        Self::COMMON_KEYS.contains(&key) || self.keys.contains(&key)
    }

    pub fn is_program(&self) -> bool {
        self.capabilities.is_program
    }

    pub fn calls_a_model(&self) -> bool {
        self.billing != BillingModel::NoModel
    }
}

impl PartialEq for BackendKind {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl fmt::Debug for BackendKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id)
    }
}
