//! The WebFetch tool. Permission is given for each host, so a redirect to another host is checked
//! again.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::redirect::Policy;
use reqwest::{Response, Url};

use super::html;
use crate::permissions::{Rule, Tool};
use crate::text;
use crate::tools::MAX_OUTPUT_BYTES;
use crate::tools::call::PermissionQuestion;
use crate::tools::files::path_policy::PathPolicy;
use crate::tools::http::{client, is_loopback, read_start, root_cause};

/// How much of the page is quoted when a server answers with an error.
const ERROR_PAGE_BYTES: usize = 2000;

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 10;
const MAX_BODY_BYTES: usize = 2 << 20;

/// A WebFetch call that no rule denies.
pub(in crate::tools) struct Fetch {
    url: Url,
    /// Whether a rule lets the address be fetched without asking.
    is_allowed: bool,
    policy: PathPolicy,
}

impl Fetch {
    pub fn new(address: &str, policy: PathPolicy) -> Result<Self, String> {
        let url = Url::parse(address).map_err(|error| {
            format!("`{address}` is no address: {error}. Give all of it, from https:// on.")
        })?;
        Ok(Self { is_allowed: judge(&url, &policy)?, url, policy })
    }

    pub fn question(&self) -> Option<PermissionQuestion> {
        let host = host(&self.url);
        if let Some(rule) = self.policy.ask.iter().find(|rule| covers(rule, &self.url)) {
            return Some(PermissionQuestion::by_rule(rule));
        }
        (!self.is_allowed).then(|| PermissionQuestion {
            reason: format!("no rule allows fetching from {host}"),
            rules: vec![format!("WebFetch(domain:{host})")],
        })
    }

    pub async fn run(self) -> Result<String, String> {
        let mut url = self.url.clone();
        let failed = |error| self.describe_failure(&error);
        for _ in 0..=MAX_REDIRECTS {
            let client =
                client(&url).redirect(Policy::none()).timeout(TIMEOUT).build().map_err(failed)?;
            let mut response = client.get(url.clone()).send().await.map_err(failed)?;
            let Some(next) = redirect(&response) else {
                let body = read_start(&mut response, MAX_BODY_BYTES + 1).await.map_err(failed)?;
                let page = tokio::task::spawn_blocking(move || page(&response, &body)).await;
                return page.map_err(|_| format!("The page at {url} can't be read."))?;
            };
            if !judge(&next, &self.policy)? && host(&next) != host(&self.url) {
                return Ok(format!("{url} redirects to another host. To go on, fetch {next}"));
            }
            url = next;
        }
        Err(format!("{} redirects more than {MAX_REDIRECTS} times. Try another address.", self.url))
    }

    fn describe_failure(&self, error: &reqwest::Error) -> String {
        let mut message = format!("Can't fetch {}: {}.", self.url, root_cause(error));
        // Many servers print `0.0.0.0` as their address.
        let is_local = is_loopback(&self.url) || host(&self.url) == "0.0.0.0";
        if error.is_connect() && is_local {
            message += " If you started this server, use curl in Bash: your commands may run in a \
                        sandbox with its own localhost, which WebFetch can't reach.";
        }
        message
    }
}

/// Returns whether the address may be fetched without asking. The error tells the model why it may
/// not be fetched at all.
fn judge(url: &Url, policy: &PathPolicy) -> Result<bool, String> {
    if !matches!(url.scheme(), "http" | "https") {
        return Err(format!("`{url}` can't be fetched. Use an http or https address."));
    }
    let covers = |rule: &Rule| covers(rule, url);
    if let Some(rule) = policy.deny.iter().find(|rule| covers(rule)) {
        return Err(rule.refusal(host(url)));
    }
    match policy.grant.partial(Tool::WebFetch) {
        Some(only) if !only.admits(covers) => Err(only.notice()),
        _ => Ok(policy.allow.iter().any(covers) && !policy.ask.iter().any(covers)),
    }
}

fn covers(rule: &Rule, url: &Url) -> bool {
    rule.is_for(Tool::WebFetch) && rule.covers_name(host(url))
}

fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_end_matches('.')
}

fn redirect(response: &Response) -> Option<Url> {
    if !response.status().is_redirection() {
        return None;
    }
    let location = response.headers().get(LOCATION)?.to_str().ok()?;
    response.url().join(location).ok()
}

/// Turns a response into text for the model.
fn page(response: &Response, body: &[u8]) -> Result<String, String> {
    let (url, status) = (response.url(), response.status());
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    let mut page = text::decode(body).into_owned();
    if page.contains('\0') {
        return Err(format!("{url} is not text. Download it with a command, if you need it."));
    }
    if kind.is_some_and(|kind| kind.contains("html")) {
        page = html::to_text(&page);
    }
    let mut page = text::cut_middle(&page, MAX_OUTPUT_BYTES).into_owned();
    if body.len() > MAX_BODY_BYTES {
        page += &format!("\n[Only the first {} MiB were fetched.]", MAX_BODY_BYTES >> 20);
    }
    if status.is_success() {
        Ok(page)
    } else {
        Err(format!("{url} answers {status}.\n{}", text::cut_middle(&page, ERROR_PAGE_BYTES)))
    }
}
