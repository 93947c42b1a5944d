//! Where an API backend's server is, and which variable holds the key for it.

use reqwest::Url;

use super::{BackendConfig, BackendKind};
use crate::environment::Lookup;

impl BackendKind {
    /// The address of the vendor's own API, and the variable by which its SDK is given another.
    fn usual_address(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Anthropic => Some(("https://api.anthropic.com/v1", "ANTHROPIC_BASE_URL")),
            Self::OpenAi => Some(("https://api.openai.com/v1", "OPENAI_BASE_URL")),
            Self::Gemini => {
                Some(("https://generativelanguage.googleapis.com/v1beta", "GOOGLE_GEMINI_BASE_URL"))
            }
            Self::Ollama => Some(("http://127.0.0.1:11434", "OLLAMA_HOST")),
            Self::Claude | Self::Codex | Self::Acp | Self::Command | Self::Script => None,
        }
    }
}

impl BackendConfig {
    /// The config's `base_url`, or else the one in the SDK's usual variable, or else the vendor's.
    pub fn address(&self, env: Lookup<'_>) -> Option<String> {
        let (vendors, _) = self.kind.usual_address()?;
        let given = self.address_variable(env).and_then(env).map(|value| match self.kind {
            BackendKind::Ollama => ollama_address(value.trim()),
            _ => value.trim().to_owned(),
        });
        Some(self.base_url.clone().or(given).unwrap_or_else(|| vendors.to_owned()))
    }

    /// The variable that the address comes from, if one does.
    ///
    /// It is ignored if the config names another key than the usual one, because that key wasn't
    /// meant for the server in the variable.
    pub fn address_variable(&self, env: Lookup<'_>) -> Option<&'static str> {
        let (_, variable) = self.kind.usual_address()?;
        (self.base_url.is_none() && self.has_usual_key() && env(variable).is_some())
            .then_some(variable)
    }

    /// Whether it calls another server than the one that its kind usually does.
    pub fn is_moved(&self, env: Lookup<'_>) -> bool {
        let origin = |address: &str| Url::parse(address).ok().map(|url| url.origin());
        match (self.address(env), self.kind.usual_address()) {
            (Some(address), Some((vendors, _))) => origin(&address) != origin(vendors),
            _ => false,
        }
    }

    /// Whether another server is taken to have the vendor's models: for a ready-made backend with no
    /// model of its own, and for an address from the SDK's variable.
    pub fn is_gateway(&self, name: &str) -> bool {
        self.base_url.is_none()
            || matches!(name, "anthropic" | "openai" | "gemini") && self.model.is_none()
    }

    /// The variable that holds its key. Anthropic's SDK takes a bearer token if there is no key.
    pub fn key_variable(&self, env: Lookup<'_>) -> Option<&str> {
        let variable = self.api_key_env.as_deref()?;
        let takes_token = matches!(self.kind, BackendKind::Anthropic | BackendKind::Claude)
            && self.base_url.is_none()
            && self.has_usual_key()
            && env(variable).is_none()
            && env(Self::ANTHROPIC_TOKEN).is_some();
        Some(if takes_token { Self::ANTHROPIC_TOKEN } else { variable })
    }

    /// The variable that holds a bearer token for Anthropic's API.
    pub const ANTHROPIC_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";

    /// A ready-made backend that was pointed at another server may well do without its key.
    pub fn needs_key(&self, env: Lookup<'_>) -> bool {
        !self.is_moved(env) || !self.has_usual_key()
    }

    fn has_usual_key(&self) -> bool {
        self.api_key_env == Self::ready_made(self.kind).api_key_env
    }
}

/// `OLLAMA_HOST` may leave out the scheme, the host or the port. It also tells the server where to
/// listen, so `0.0.0.0` means this machine.
fn ollama_address(value: &str) -> String {
    if value.contains("://") {
        return value.replacen("://0.0.0.0", "://127.0.0.1", 1);
    }
    let (authority, path) = value.split_once('/').unwrap_or((value, ""));
    let with_port = authority.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let (host, port) = with_port.unwrap_or((authority, "11434"));
    let host = if matches!(host, "" | "0.0.0.0" | "[::]") { "127.0.0.1" } else { host };
    format!("http://{host}:{port}/{path}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ollama_host_is_read_as_people_set_it() {
        for (value, address) in [
            ("0.0.0.0", "http://127.0.0.1:11434/"),
            (":8000", "http://127.0.0.1:8000/"),
            ("box", "http://box:11434/"),
            ("[::1]", "http://[::1]:11434/"),
            ("box:80/llm", "http://box:80/llm"),
            ("https://box", "https://box"),
        ] {
            assert_eq!(ollama_address(value), address);
        }
    }
}
