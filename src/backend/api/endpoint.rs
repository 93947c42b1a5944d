//! Where an API is, and the key and the connection that reach it.

use std::fmt;
use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Method, RequestBuilder, Url};

use super::progress::Beat;
use crate::catalog::BackendConfig;
use crate::tools::http;
use crate::turn::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const STALL_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Anthropic,
    OpenAi,
    Gemini,
    Ollama,
}

impl Protocol {
    /// The path that requests go under, given the one in `base_url`.
    fn root(self, path: &str) -> String {
        let path = path.trim_end_matches('/');
        match self {
            Self::Anthropic => format!("{}/v1", path.trim_end_matches("/v1")),
            Self::OpenAi if path.is_empty() => "/v1".to_owned(),
            Self::Gemini if path.is_empty() => "/v1beta".to_owned(),
            Self::OpenAi | Self::Gemini => path.trim_end_matches("/chat/completions").to_owned(),
            Self::Ollama => {
                format!("{}/api", path.trim_end_matches("/v1").trim_end_matches("/api"))
            }
        }
    }
}

pub struct Key {
    pub variable: String,
    secret: String,
}

pub struct Endpoint {
    /// The backend's name in the config.
    pub name: String,
    pub protocol: Protocol,
    /// Whether this is the vendor's own service.
    pub vendor: bool,
    pub key: Option<Key>,
    pub stall_timeout: Duration,
    pub http: reqwest::Client,
    pub beat: Beat,
    base: Url,
}

impl Endpoint {
    pub fn new(
        name: &str,
        protocol: Protocol,
        config: &BackendConfig,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, Failure> {
        let usual = BackendConfig::ready_made(config.kind);
        let home = usual.base_url.as_deref().unwrap_or_default();
        let address = config.base_url.as_deref().unwrap_or(home);
        let base = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or_else(|| {
            Failure::Setup(format!(
                "`base_url` under [backends.{name}] isn't a web address; write it like \"{home}\""
            ))
        })?;
        let vendor = protocol != Protocol::Ollama && !config.is_moved();
        let key = match config.api_key_env.as_deref().map(|key| Key::read(name, key, env)) {
            Some(Err(_)) if !config.needs_key() => None,
            key => key.transpose()?,
        };
        let stall_timeout = config.stall_timeout.unwrap_or(STALL_TIMEOUT);
        let http = client(&base, stall_timeout).map_err(|error| {
            let cause = http::root_cause(&error);
            Failure::Setup(format!("can't prepare a connection for backend `{name}`: {cause}"))
        })?;
        let (name, beat) = (name.to_owned(), Beat::starting_now());
        Ok(Self { name, protocol, vendor, key, stall_timeout, http, beat, base })
    }

    pub fn url(&self, path: &str) -> Url {
        let root = self.protocol.root(self.base.path());
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{path}", root.trim_end_matches("/responses")));
        url
    }

    /// Whether `base_url` asks for OpenAI's Responses API in place of Chat Completions.
    pub fn names_responses(&self) -> bool {
        self.base.path().trim_end_matches('/').ends_with("/responses")
    }

    pub fn headers(&self) -> Vec<(&'static str, String)> {
        let key = self.key.as_ref().map(|Key { secret, .. }| match self.protocol {
            Protocol::Anthropic => ("x-api-key", secret.clone()),
            Protocol::Gemini => ("x-goog-api-key", secret.clone()),
            Protocol::OpenAi | Protocol::Ollama => ("authorization", format!("Bearer {secret}")),
        });
        let version = ("anthropic-version", "2023-06-01".to_owned());
        key.into_iter().chain((self.protocol == Protocol::Anthropic).then_some(version)).collect()
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, self.url(path));
        self.headers()
            .into_iter()
            .fold(request, |request, (name, value)| request.header(name, value))
    }

    /// Takes the key out of what a server said, since some quote it.
    pub fn redact(&self, text: &str) -> String {
        match &self.key {
            Some(Key { variable, secret }) => text.replace(secret, &format!("${variable}")),
            None => text.to_owned(),
        }
    }
}

/// The address without the parts that may hold a secret.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = self.base.origin().ascii_serialization();
        write!(f, "{origin}{}", self.base.path().trim_end_matches('/'))
    }
}

impl Key {
    fn read(
        backend: &str,
        variable: &str,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, Failure> {
        let secret = env(variable).unwrap_or_default().trim().to_owned();
        let problem = if secret.is_empty() {
            "isn't set"
        } else if !secret.chars().all(|c| c.is_ascii_graphic()) {
            "holds characters that no key has"
        } else {
            return Ok(Self { variable: variable.to_owned(), secret });
        };
        Err(Failure::Setup(format!(
            "backend `{backend}` takes its key from {variable}, which {problem}; \
             run `export {variable}=<your key>` and start again"
        )))
    }
}

fn client(base: &Url, stall_timeout: Duration) -> reqwest::Result<reqwest::Client> {
    let origin = base.origin();
    // reqwest would carry `x-api-key`, and the conversation, to wherever it is sent.
    let redirects = Policy::custom(move |hop| {
        let stays = hop.url().origin() == origin && hop.previous().len() < 5;
        if stays { hop.follow() } else { hop.stop() }
    });
    http::client(base)
        .redirect(redirects)
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(stall_timeout)
        .build()
}
