//! Where an API is, and the key and the connection that reach it.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::{Method, RequestBuilder, Response, Url};

use super::descriptors::ANTHROPIC_TOKEN;
use super::error::CallError;
use super::progress::FlushClock;
use super::shared_prefix::SentPrefixes;
use crate::config::BackendConfig;
use crate::environment::{self, Lookup};
use crate::tools::http;
use crate::turn::Failure;

const STALL_TIMEOUT: Duration = Duration::from_secs(300);

/// Anthropic's SDK and Claude Code take more headers from this variable, one on each line.
const ANTHROPIC_HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";

/// Whose conventions a server follows for its paths, its headers and its protocols.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApiFamily {
    Anthropic,
    OpenAi,
    Gemini,
    Ollama,
}

/// A model API's address, with the headers and the HTTP client for it.
pub struct Endpoint {
    /// The backend's name in the config.
    pub name: String,
    pub family: ApiFamily,
    /// Whether this is the vendor's own hosted service.
    pub is_vendor_hosted: bool,
    /// Where the operator sets the address, in words for a message.
    pub address_setting: String,
    pub key_variable: Option<String>,
    pub stall_timeout: Duration,
    pub flush_clock: FlushClock,
    pub sent_prefixes: SentPrefixes,
    base: Url,
    key: Option<String>,
    headers: HeaderMap,
    http: reqwest::Client,
    has_answered: AtomicBool,
}

impl Endpoint {
    pub fn new(
        name: &str,
        family: ApiFamily,
        config: &BackendConfig,
        env: Lookup<'_>,
    ) -> Result<Self, Failure> {
        let address_setting = match config.address_variable(env) {
            Some(variable) => format!("the variable {variable}"),
            None => format!("`base_url` under [backends.{name}]"),
        };
        let base = config.address(env).and_then(|address| Url::parse(&address).ok());
        let base =
            base.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
                Failure::Setup(format!(
                    "{address_setting} isn't a web address; begin it with http:// or https://"
                ))
            })?;
        let variable = config.key_variable(env);
        let key = match variable.map(|variable| read_key(name, variable, env)) {
            Some(Err(_)) if !config.needs_key(env) => None,
            key => key.transpose()?,
        };
        let variable_and_key = variable.zip(key.as_deref());
        let headers = headers(family, config, &base, variable_and_key, env).map_err(|cause| {
            Failure::Setup(format!("{cause}; check `headers` under [backends.{name}]"))
        })?;
        let stall_timeout = config.stall_timeout.unwrap_or(STALL_TIMEOUT);
        let http = http::client_for_one_server(&base).read_timeout(stall_timeout).build();
        let http = http.map_err(|error| {
            let cause = http::root_cause(&error);
            Failure::Setup(format!("can't prepare a connection for backend `{name}`: {cause}"))
        })?;
        Ok(Self {
            name: name.to_owned(),
            family,
            is_vendor_hosted: config.kind.vendor.is_some() && !config.has_custom_server(env),
            address_setting,
            key_variable: if key.is_some() { variable.map(str::to_owned) } else { None },
            stall_timeout,
            flush_clock: FlushClock::starting_now(),
            sent_prefixes: SentPrefixes::default(),
            base,
            key,
            headers,
            http,
            has_answered: AtomicBool::new(false),
        })
    }

    /// Whether the configured address ends in `path`. That is how a user chooses one of OpenAI's
    /// two APIs.
    pub fn ends_in(&self, path: &str) -> bool {
        self.base.path().trim_end_matches('/').ends_with(path)
    }

    /// Whether the server has been reached at any time in this run.
    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Ordering::Relaxed)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, url(self.family, &self.base, path)).headers(self.headers.clone())
    }

    /// Sends a request, and gives the response whatever its status is.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, CallError> {
        let response =
            request.send().await.map_err(|error| CallError::from_transport(&error, self))?;
        self.has_answered.store(true, Ordering::Relaxed);
        Ok(response)
    }

    /// Removes the key from a server's message, since some servers quote it.
    pub fn redact(&self, text: &str) -> String {
        match (&self.key_variable, &self.key) {
            (Some(variable), Some(key)) => text.replace(key, &format!("${variable}")),
            _ => text.to_owned(),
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

/// The address of `path`, which may have a query, given a base address as people write it.
fn url(family: ApiFamily, base: &Url, path: &str) -> Url {
    let (path, query) = path.split_once('?').unwrap_or((path, ""));
    let given = base.path().trim_end_matches('/');
    let mut url = base.clone();
    let root = match family {
        ApiFamily::Anthropic => {
            format!("{}/v1", given.trim_end_matches("/messages").trim_end_matches("/v1"))
        }
        ApiFamily::Gemini if given.contains("/v1") => given.to_owned(),
        ApiFamily::Gemini => format!("{given}/v1beta"),
        ApiFamily::Ollama => {
            format!("{}/api", given.trim_end_matches("/v1").trim_end_matches("/api"))
        }
        ApiFamily::OpenAi => match given
            .trim_end_matches("/chat/completions")
            .trim_end_matches("/responses")
        {
            // Of Azure's older addresses, those of a deployment serve only Chat Completions.
            root if is_azure(base)
                && root.contains("/deployments/")
                && path != "chat/completions" =>
            {
                url.set_query(None);
                "/openai/v1".to_owned()
            }
            "" | "/openai" if is_azure(base) && base.query().is_none() => "/openai/v1".to_owned(),
            "" => "/v1".to_owned(),
            root => root.to_owned(),
        },
    };
    url.set_path(&format!("{root}/{path}"));
    if let Some((name, value)) = query.split_once('=') {
        url.query_pairs_mut().append_pair(name, value);
    }
    url
}

fn is_azure(base: &Url) -> bool {
    let domains = [".azure.com", ".azure.us", ".azure.cn", ".azure-api.net"];
    base.host_str().is_some_and(|host| domains.iter().any(|domain| host.ends_with(domain)))
}

/// The headers of every request. `key` is the key's variable and its value. The config's own headers
/// come last, so that they can replace the others.
fn headers(
    family: ApiFamily,
    config: &BackendConfig,
    base: &Url,
    key: Option<(&str, &str)>,
    env: Lookup<'_>,
) -> Result<HeaderMap, String> {
    let mut all = Vec::new();
    if let Some((variable, key)) = key {
        // Azure takes a key in a header of its own, and an Entra ID token, which is a JWT, as a bearer.
        let is_azure_key = is_azure(base) && !key.starts_with("eyJ");
        all.push(match family {
            ApiFamily::Anthropic if variable != ANTHROPIC_TOKEN => http::header("x-api-key", key)?,
            ApiFamily::Gemini => http::header("x-goog-api-key", key)?,
            ApiFamily::OpenAi if is_azure_key => http::header("api-key", key)?,
            ApiFamily::Anthropic | ApiFamily::OpenAi | ApiFamily::Ollama => {
                http::header("authorization", &format!("Bearer {key}"))?
            }
        });
    }
    if family == ApiFamily::Anthropic {
        all.push(http::header("anthropic-version", "2023-06-01")?);
        let lines =
            if config.address_variable(env).is_some() { env(ANTHROPIC_HEADERS) } else { None };
        for (name, value) in
            lines.iter().flat_map(|text| text.lines()).flat_map(|line| line.split_once(':'))
        {
            all.push(http::header(name, value)?);
        }
    }
    for (name, value) in &config.headers {
        let value = environment::expand(value, env).map_err(|unset| unset.to_string())?;
        all.push(http::header(name, &value)?);
    }
    let mut headers = HeaderMap::new();
    for (name, value) in all {
        headers.insert(name, value);
    }
    Ok(headers)
}

fn read_key(backend: &str, variable: &str, env: Lookup<'_>) -> Result<String, Failure> {
    let key = env(variable).unwrap_or_default().trim().to_owned();
    let problem = if key.is_empty() {
        "isn't set"
    } else if !key.chars().all(|c| c.is_ascii_graphic()) {
        "holds characters that no key has"
    } else {
        return Ok(key);
    };
    Err(Failure::Setup(format!(
        "backend `{backend}` takes its key from {variable}, which {problem}; \
         run `export {variable}=<your key>` and start again"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    const AZURE: &str = "https://mine.openai.azure.com";

    #[test]
    fn azures_addresses_work_as_its_portal_shows_them() {
        let deployment = "/openai/deployments/d/chat/completions?api-version=1";
        for (given, path, expected) in [
            ("/", "responses", "/openai/v1/responses"),
            ("/openai/v1/", "chat/completions", "/openai/v1/chat/completions"),
            ("/openai/responses?api-version=1", "responses", "/openai/responses?api-version=1"),
            (deployment, "chat/completions", deployment),
            (deployment, "responses", "/openai/v1/responses"),
        ] {
            let base = Url::parse(&format!("{AZURE}{given}")).unwrap();
            let url = url(ApiFamily::OpenAi, &base, path);
            assert_eq!(url.as_str(), format!("{AZURE}{expected}"));
        }
    }

    #[test]
    fn azure_gets_a_key_and_a_token_in_different_headers() {
        let config =
            BackendConfig::ready_made(crate::config::BackendKind::by_id("openai").unwrap());
        let base = AZURE.parse().unwrap();
        let sent = |key| {
            headers(ApiFamily::OpenAi, &config, &base, Some(("KEY", key)), &|_| None).unwrap()
        };
        assert_eq!(sent("dummy")["api-key"], "dummy");
        assert_eq!(sent("eyJdummy")["authorization"], "Bearer eyJdummy");
    }
}
