//! What pays for a backend's work, and which variables are its keys.

use std::fmt;

use super::{BackendConfig, BillingModel};
use crate::environment::{self, Lookup};

/// What pays for a backend, as far as the config tells. `Display` gives a few words for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Billing {
    /// The key in this variable.
    Key(String),
    /// Whatever the program is logged in with, which may be a key as well as a subscription.
    Login,
    Free,
    /// A server that takes no key, or an agent program that the user supplies. It may still cost
    /// money.
    Unknown,
}

impl BackendConfig {
    /// What pays for this backend, given the variables that are set.
    pub fn billing(&self, env: Lookup<'_>) -> Billing {
        let is_set = |variable: &&str| env(variable).is_some() || self.env.contains_key(*variable);
        match (self.kind.billing, self.key_variable(env)) {
            (BillingModel::KeyOrLogin, key) => {
                key.filter(is_set).map_or(Billing::Login, |key| Billing::Key(key.to_owned()))
            }
            (_, Some(key)) if self.needs_key(env) || is_set(&key) => Billing::Key(key.to_owned()),
            (BillingModel::LocalServer, None) if self.headers.is_empty() => Billing::Free,
            (BillingModel::NoModel, _) => Billing::Free,
            (BillingModel::Key | BillingModel::LocalServer, _) => Billing::Unknown,
        }
    }

    /// Every variable that may hold a key of this backend. They are kept from the programs of other
    /// backends.
    pub fn key_variables(&self) -> impl Iterator<Item = &str> {
        let program_variables = self.kind.credentials.program_variables;
        let credentials = self.headers.iter().filter(|(name, _)| is_credential_header(name));
        let in_headers = credentials.flat_map(|(_, value)| environment::named_in(value));
        self.api_key_env
            .as_deref()
            .into_iter()
            .chain(program_variables.iter().copied())
            .chain(in_headers)
    }
}

/// Whether a header's name says that its value is a secret.
pub fn is_credential_header(name: &str) -> bool {
    let name = name.to_lowercase();
    ["auth", "key", "token", "secret", "cookie", "password"].iter().any(|word| name.contains(word))
}

impl fmt::Display for Billing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(variable) => f.pad(&format!("key in {variable}")),
            Self::Login => f.pad("its own login"),
            Self::Free => f.pad("free"),
            Self::Unknown => f.pad("no key"),
        }
    }
}
