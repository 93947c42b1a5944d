//! Where an API backend's server is, and which variable holds the key for it.

use reqwest::Url;

use super::{BackendConfig, BackendKind};
use crate::environment::Lookup;

impl BackendConfig {
    /// The server's address: the config's `base_url`, or else the one in the SDK's usual variable,
    /// or else the default.
    pub fn address(&self, env: Lookup<'_>) -> Option<String> {
        let server = self.kind.server?;
        let in_variable = self.address_variable(env).and_then(env);
        let in_variable = in_variable.map(|value| (server.parse_variable)(value.trim()));
        Some(self.base_url.clone().or(in_variable).unwrap_or_else(|| server.address.to_owned()))
    }

    /// The variable that the address comes from, if one does.
    ///
    /// The variable is ignored if the config names another key than the usual one, because that key
    /// wasn't meant for the server in the variable.
    pub fn address_variable(&self, env: Lookup<'_>) -> Option<&'static str> {
        let variable = self.kind.server?.variable;
        (self.base_url.is_none() && self.has_usual_key() && env(variable).is_some())
            .then_some(variable)
    }

    /// Whether this backend calls a different server from its kind's default.
    pub fn has_custom_server(&self, env: Lookup<'_>) -> bool {
        let origin = |address: &str| Url::parse(address).ok().map(|url| url.origin());
        match (self.address(env), self.kind.server) {
            (Some(address), Some(server)) => origin(&address) != origin(server.address),
            _ => false,
        }
    }

    /// Whether a server that the vendor doesn't run is assumed to have the vendor's models. That is
    /// so for a ready-made backend with no `model`, and for an address from the SDK's variable.
    pub fn is_gateway(&self, name: &str) -> bool {
        let is_vendor_api = |kind: &BackendKind| kind.server.is_some() && kind.vendor.is_some();
        self.base_url.is_none()
            || BackendKind::of_ready_made(name).is_some_and(is_vendor_api) && self.model.is_none()
    }

    /// Whether the backend called `name` has no model to fall back on, so that the config or the
    /// operator has to name one. Only a vendor's own API, or a gateway to it, has a default model.
    pub fn needs_model(&self, name: &str, env: Lookup<'_>) -> bool {
        self.kind.server.is_some()
            && (self.kind.vendor.is_none() || self.has_custom_server(env) && !self.is_gateway(name))
    }

    /// The variable that holds its key. Anthropic's SDK takes a bearer token if there is no key.
    pub fn key_variable(&self, env: Lookup<'_>) -> Option<&str> {
        let variable = self.api_key_env.as_deref()?;
        let may_use_token =
            self.base_url.is_none() && self.has_usual_key() && env(variable).is_none();
        let token = self.kind.credentials.token_variable;
        Some(token.filter(|token| may_use_token && env(token).is_some()).unwrap_or(variable))
    }

    /// Whether a missing key is an error. A backend that keeps the default variable but calls
    /// another server may well need no key.
    pub fn needs_key(&self, env: Lookup<'_>) -> bool {
        !self.has_custom_server(env) || !self.has_usual_key()
    }

    fn has_usual_key(&self) -> bool {
        self.api_key_env.as_deref() == self.kind.defaults.api_key_env
    }
}
