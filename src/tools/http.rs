//! What every HTTP client of ours shares.

use std::error::Error;
use std::net::IpAddr;

use reqwest::{ClientBuilder, Url};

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
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
        client = client.no_proxy();
    }
    client
}

/// An HTTP error's own words say little; those of its last source name the cause.
pub fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
