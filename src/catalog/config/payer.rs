//! What pays for a backend's work, and which variables are its keys.

use std::fmt;

use reqwest::Url;

use super::{BackendConfig, BackendKind, Profile};

/// `Display` gives a few words for a header or a picker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Payer {
    /// The key in this variable.
    Key(String),
    /// Whatever the program is logged in with. Dollars are then an estimate.
    Login,
    Free,
    /// A server that takes no key, or a program of the user's.
    Unknown,
}

impl BackendConfig {
    /// `is_set` says whether our own environment has a variable.
    pub fn payer(&self, is_set: impl Fn(&str) -> bool) -> Payer {
        let has = |variable: &&str| is_set(variable) || self.env.contains_key(*variable);
        match (self.kind, self.api_key_env.as_deref()) {
            (BackendKind::Claude | BackendKind::Codex | BackendKind::Acp, key) => {
                key.filter(has).map_or(Payer::Login, |key| Payer::Key(key.to_owned()))
            }
            (_, Some(key)) if self.needs_key() || is_set(key) => Payer::Key(key.to_owned()),
            (BackendKind::Ollama | BackendKind::Script, None) => Payer::Free,
            _ => Payer::Unknown,
        }
    }

    /// Whether it calls another server than the one that its kind usually does.
    pub fn is_moved(&self) -> bool {
        let origin =
            |config: &Self| Url::parse(config.base_url.as_ref()?).ok().map(|it| it.origin());
        self.base_url.is_some() && origin(self) != origin(&Self::ready_made(self.kind))
    }

    /// Whether it keeps the vendor's models at another address, as a ready-made backend with no
    /// model of its own does.
    pub fn is_gateway(&self, name: &str) -> bool {
        matches!(name, "anthropic" | "openai" | "gemini") && self.model.is_none()
    }

    /// A ready-made backend that was pointed at another server may well do without its key.
    pub fn needs_key(&self) -> bool {
        !self.is_moved() || self.api_key_env != Self::ready_made(self.kind).api_key_env
    }

    /// Every variable that may hold a key of this backend. No other's child gets them.
    pub fn key_variables(&self) -> impl Iterator<Item = &str> {
        let usual: &[&str] = match (self.kind, self.profile) {
            (BackendKind::Claude, _) => &["ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
            (BackendKind::Codex, _) => &["OPENAI_API_KEY", "CODEX_API_KEY"],
            (_, Some(Profile::GeminiCli)) => &["GOOGLE_API_KEY"],
            (_, Some(Profile::Opencode)) => &["OPENCODE_API_KEY"],
            _ => &[],
        };
        self.api_key_env.as_deref().into_iter().chain(usual.iter().copied())
    }
}

impl fmt::Display for Payer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(variable) => f.pad(&format!("key in {variable}")),
            Self::Login => f.pad("its own login"),
            Self::Free => f.pad("free"),
            Self::Unknown => f.pad("no key"),
        }
    }
}
