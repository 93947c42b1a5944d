//! Where a connection goes: a host and a port, and what kind of address that is.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};

use reqwest::Url;

use crate::permissions::normalize_host;

pub const LOOPBACK: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// A host in its normal spelling, and a port. `Display` leaves out the ports 80 and 443.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Destination {
    pub host: String,
    pub port: u16,
}

impl Destination {
    pub fn new(host: &str, port: u16) -> Option<Self> {
        if port == 0 {
            return None;
        }
        Some(Self { host: normalize_host(host)?, port })
    }

    pub fn of_address(address: IpAddr, port: u16) -> Self {
        match address.to_canonical() {
            IpAddr::V4(address) => Self { host: address.to_string(), port },
            IpAddr::V6(address) => Self { host: format!("[{address}]"), port },
        }
    }

    /// Returns `None` unless `url` is an HTTP or HTTPS address.
    pub fn of_url(url: &Url) -> Option<Self> {
        if !matches!(url.scheme(), "http" | "https") {
            return None;
        }
        Self::new(url.host_str()?, url.port_or_known_default()?)
    }

    /// The addresses that are known without the name service: a literal one, or those of
    /// `localhost`.
    pub fn known_addresses(&self) -> Option<Vec<IpAddr>> {
        if self.host == "localhost" || self.host.ends_with(".localhost") {
            return Some(LOOPBACK.into());
        }
        Some(vec![self.host.trim_matches(['[', ']']).parse().ok()?])
    }

    /// The kind of address, if that is known without the name service.
    pub fn known_scope(&self) -> Option<AddressScope> {
        self.known_addresses()?.first().copied().map(AddressScope::of)
    }

    /// Returns `host:port`. Unlike `Display`, it includes the ports 80 and 443.
    pub fn authority(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            80 | 443 => f.write_str(&self.host),
            _ => f.write_str(&self.authority()),
        }
    }
}

/// The kind of an IP address, which decides the setting that governs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressScope {
    /// An address of the user's machine, which `sandbox.ports` governs.
    ThisMachine,
    /// A link-local address, at which cloud providers serve a machine's credentials.
    /// `sandbox.hosts` must list it literally.
    LinkLocal,
    /// Any other address, which `sandbox.hosts` and the rules govern.
    Remote,
}

impl AddressScope {
    pub fn of(address: IpAddr) -> Self {
        match address.to_canonical() {
            IpAddr::V4(address) if address.is_link_local() => Self::LinkLocal,
            IpAddr::V6(address) if address.is_unicast_link_local() => Self::LinkLocal,
            address
                if address.is_loopback() || address.is_unspecified() || is_own_address(address) =>
            {
                Self::ThisMachine
            }
            _ => Self::Remote,
        }
    }
}

/// Whether one of this machine's interfaces has the address. This sends no packet.
fn is_own_address(address: IpAddr) -> bool {
    // Linux can be set to let a socket bind to any address, but then finds no route from it.
    match UdpSocket::bind((address, 0)) {
        Ok(socket) => {
            socket.local_addr().and_then(|local_address| socket.connect(local_address)).is_ok()
        }
        // Any other failure, such as a lack of descriptors, must not open this machine's ports.
        Err(error) => ![rustix::io::Errno::ADDRNOTAVAIL, rustix::io::Errno::AFNOSUPPORT]
            .iter()
            .any(|errno| error.raw_os_error() == Some(errno.raw_os_error())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_address_has_the_same_scope() {
        let scope =
            |host| Destination::new(host, 80).and_then(|destination| destination.known_scope());
        for host in ["LOCALHOST.", "a.localhost", "127.1", "0x7f000001", "0", "[::]", "[::1]"] {
            assert_eq!(scope(host), Some(AddressScope::ThisMachine), "{host}");
        }
        for host in ["169.254.7.7", "0xa9fe0707", "[::ffff:169.254.7.7]", "[fe80::7]"] {
            assert_eq!(scope(host), Some(AddressScope::LinkLocal), "{host}");
        }
        assert_eq!(scope("example.com"), None);
    }
}
