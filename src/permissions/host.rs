//! Patterns for hosts, as `sandbox.hosts` and `Network(…)` rules write them.

use reqwest::Url;

/// The longest name that DNS allows, with its final dot.
const MAX_HOST_BYTES: usize = 254;

/// A pattern for hosts: `api.example.com`, `*.example.com` or `*`, with an optional `:port`.
///
/// A pattern without a port matches every port. `*.example.com` matches subdomains at any depth,
/// but not `example.com` itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPattern {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Hosts {
    All,
    /// The hosts that end in this suffix, which starts with a dot.
    Subdomains(String),
    One(String),
}

impl HostPattern {
    /// Parses a pattern. Returns `None` for other text, such as a URL or a name with a wildcard in
    /// its middle.
    pub fn parse(text: &str) -> Option<Self> {
        // The colons of an IPv6 address in brackets don't start a port.
        let host_and_port = if text.ends_with(']') { None } else { text.rsplit_once(':') };
        let (host, port) = match host_and_port {
            Some((host, "*")) => (host, None),
            Some((host, port)) => (host, Some(port.parse().ok().filter(|port| *port > 0)?)),
            None => (text, None),
        };
        let hosts = match host.strip_prefix("*.") {
            Some(domain) => Hosts::Subdomains(format!(".{}", normalize_host(domain)?)),
            None if host == "*" => Hosts::All,
            None => Hosts::One(normalize_host(host)?),
        };
        Some(Self { hosts, port })
    }

    /// Whether the pattern covers a connection. `host` must be in the form that [`normalize_host`]
    /// gives.
    pub(crate) fn matches(&self, host: &str, port: u16) -> bool {
        self.port.is_none_or(|required| required == port)
            && match &self.hosts {
                Hosts::All => true,
                Hosts::Subdomains(suffix) => host.ends_with(suffix),
                Hosts::One(own) => own == host,
            }
    }

    pub(crate) fn has_wildcard(&self) -> bool {
        !matches!(self.hosts, Hosts::One(_))
    }
}

/// The one spelling of a host that rules are compared with, or `None` if `text` is not a host.
///
/// A name is in lower case and Punycode, without a final dot. An IPv4 address is in dotted decimal,
/// however it was written, and any other IPv6 address is in brackets.
pub(crate) fn normalize_host(text: &str) -> Option<String> {
    if let Some(inner) = text.strip_prefix('[') {
        let address: std::net::Ipv6Addr = inner.strip_suffix(']')?.parse().ok()?;
        let mapped = address.to_ipv4_mapped();
        return Some(mapped.map_or_else(|| format!("[{address}]"), |address| address.to_string()));
    }
    let is_name_character = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
    if text.len() > MAX_HOST_BYTES || !text.chars().all(is_name_character) {
        return None;
    }
    let url = Url::parse(&format!("http://{text}/")).ok()?;
    let host = url.host_str()?;
    let host = host.strip_suffix('.').unwrap_or(host);
    host.split('.').all(|label| !label.is_empty()).then(|| host.to_owned())
}
