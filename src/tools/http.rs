//! Settings and helpers that all HTTP clients in this program share.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{ClientBuilder, Response, Url};

/// A request follows no further redirect once it has visited this many addresses.
const MAX_REDIRECTS: usize = 5;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// A client for the server of `url`. Proxy variables apply, except to loopback addresses.
pub fn client(url: &Url) -> ClientBuilder {
    let mut client = reqwest::Client::builder().user_agent(concat!(
        env!("CARGO_PKG_NAME"),
        "/",
        env!("CARGO_PKG_VERSION")
    ));
    if url.scheme() == "http" {
        client = client.tls_certs_only([]);
    }
    if is_loopback(url) {
        client = client.no_proxy();
    }
    client
}

/// Whether the host of `url` is `localhost` or a loopback address.
pub(super) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// A client that follows no redirect to another server, which would get the request's keys and body.
pub fn client_for_one_server(url: &Url) -> ClientBuilder {
    let origin = url.origin();
    let redirects = Policy::custom(move |hop| {
        let stays = hop.url().origin() == origin && hop.previous().len() < MAX_REDIRECTS;
        if stays { hop.follow() } else { hop.stop() }
    });
    client(url).redirect(redirects).connect_timeout(CONNECT_TIMEOUT)
}

/// Reads a body up to its end, or until `limit` bytes have come.
pub async fn read_start(response: &mut Response, limit: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() < limit
        && let Some(chunk) = response.chunk().await?
    {
        body.extend(chunk);
    }
    body.truncate(limit);
    Ok(body)
}

/// Makes a header whose value is kept out of debug output. The error says what is wrong with it.
pub fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    let bad = |part| format!("the {part} of the header `{name}` has characters that HTTP forbids");
    let mut value = HeaderValue::from_str(value.trim()).map_err(|_| bad("value"))?;
    value.set_sensitive(true);
    Ok((name.trim().parse().map_err(|_| bad("name"))?, value))
}

/// The message of an error's innermost source. An HTTP error's own message rarely names the cause.
pub fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
