//! The descriptors of the model APIs.

use std::sync::Arc;

use super::Api;
use super::endpoint::ApiFamily;
use crate::backend::descriptor::{CommandIsolation, Descriptor};
use crate::config::{
    BackendDefaults, BackendKind, BillingModel, Credentials, DefaultServer, KindCapabilities,
    KindSelector,
};
use crate::models::Vendor;

/// The variable that holds a bearer token for Anthropic's API.
pub const ANTHROPIC_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";

const KEYS: &[&str] = &["base_url", "headers", "api_key_env", "context"];

/// Anthropic's Messages API.
pub const ANTHROPIC: Descriptor = Descriptor {
    kind: BackendKind {
        id: "anthropic",
        selector: KindSelector::Id,
        is_ready_made: true,
        keys: KEYS,
        defaults: BackendDefaults {
            api_key_env: Some("ANTHROPIC_API_KEY"),
            ..BackendDefaults::NONE
        },
        server: Some(DefaultServer {
            address: "https://api.anthropic.com/v1",
            variable: "ANTHROPIC_BASE_URL",
            parse_variable: str::to_owned,
        }),
        vendor: Some(Vendor::Anthropic),
        credentials: Credentials { token_variable: Some(ANTHROPIC_TOKEN), program_variables: &[] },
        billing: BillingModel::Key,
        capabilities: KindCapabilities::NONE,
        caveats: &[],
    },
    commands: CommandIsolation::BuiltInTools,
    open_session: None,
    open: |request| Ok(Arc::new(Api::new(request, ApiFamily::Anthropic)?)),
};

/// OpenAI's API, and the servers that are compatible with it.
pub const OPENAI: Descriptor = Descriptor {
    kind: BackendKind {
        id: "openai",
        selector: KindSelector::Id,
        is_ready_made: true,
        keys: KEYS,
        defaults: BackendDefaults { api_key_env: Some("OPENAI_API_KEY"), ..BackendDefaults::NONE },
        server: Some(DefaultServer {
            address: "https://api.openai.com/v1",
            variable: "OPENAI_BASE_URL",
            parse_variable: str::to_owned,
        }),
        vendor: Some(Vendor::OpenAi),
        credentials: Credentials::NONE,
        billing: BillingModel::Key,
        capabilities: KindCapabilities::NONE,
        caveats: &[],
    },
    commands: CommandIsolation::BuiltInTools,
    open_session: None,
    open: |request| Ok(Arc::new(Api::new(request, ApiFamily::OpenAi)?)),
};

/// Google's Gemini API.
pub const GEMINI: Descriptor = Descriptor {
    kind: BackendKind {
        id: "gemini",
        selector: KindSelector::Id,
        is_ready_made: true,
        keys: KEYS,
        defaults: BackendDefaults { api_key_env: Some("GEMINI_API_KEY"), ..BackendDefaults::NONE },
        server: Some(DefaultServer {
            address: "https://generativelanguage.googleapis.com/v1beta",
            variable: "GOOGLE_GEMINI_BASE_URL",
            parse_variable: str::to_owned,
        }),
        vendor: Some(Vendor::Gemini),
        credentials: Credentials::NONE,
        billing: BillingModel::Key,
        capabilities: KindCapabilities::NONE,
        caveats: &[],
    },
    commands: CommandIsolation::BuiltInTools,
    open_session: None,
    open: |request| Ok(Arc::new(Api::new(request, ApiFamily::Gemini)?)),
};

/// An Ollama server.
pub const OLLAMA: Descriptor = Descriptor {
    kind: BackendKind {
        id: "ollama",
        selector: KindSelector::Id,
        is_ready_made: true,
        keys: KEYS,
        defaults: BackendDefaults {
            context: Some(32_768),
            parallel: Some(1),
            ..BackendDefaults::NONE
        },
        server: Some(DefaultServer {
            address: "http://127.0.0.1:11434",
            variable: "OLLAMA_HOST",
            parse_variable: ollama_address,
        }),
        vendor: None,
        credentials: Credentials::NONE,
        billing: BillingModel::LocalServer,
        capabilities: KindCapabilities::NONE,
        caveats: &[],
    },
    commands: CommandIsolation::BuiltInTools,
    open_session: None,
    open: |request| Ok(Arc::new(Api::new(request, ApiFamily::Ollama)?)),
};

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
