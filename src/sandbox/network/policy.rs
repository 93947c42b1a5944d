//! What the settings and the permission rules say about a destination. Nothing here does I/O.

use std::net::IpAddr;
use std::sync::Arc;

use super::destination::Destination;
use crate::config::SandboxConfig;
use crate::permissions::{HostPattern, Rule, Rules};

/// The settings and permission rules that apply to connections.
#[derive(Debug, Default)]
pub struct NetworkPolicy {
    hosts: Vec<HostPattern>,
    ports: Vec<u16>,
    rules: Arc<Rules>,
}

impl NetworkPolicy {
    pub fn new(config: &SandboxConfig, rules: Arc<Rules>) -> Self {
        // Loading the config has already reported the patterns that don't parse.
        let hosts = config.hosts.iter().filter_map(|host| HostPattern::parse(host)).collect();
        Self { hosts, ports: config.ports.clone(), rules }
    }

    pub fn ports(&self) -> &[u16] {
        &self.ports
    }

    pub fn deny_rule(&self, to: &Destination) -> Option<&Rule> {
        self.rules.deny_rules().iter().find(|rule| rule.covers_connection(&to.host, to.port))
    }

    pub fn ask_rule(&self, to: &Destination) -> Option<&Rule> {
        self.rules.ask_rules().iter().find(|rule| rule.covers_connection(&to.host, to.port))
    }

    /// Whether `sandbox.hosts` or an allow rule covers the destination.
    pub fn allows(&self, to: &Destination) -> bool {
        self.hosts.iter().any(|pattern| pattern.matches(&to.host, to.port))
            || self.rules.allow_rules().iter().any(|rule| rule.covers_connection(&to.host, to.port))
    }

    /// Whether `sandbox.hosts` has this very address, and not just a wildcard that covers it.
    pub fn lists_address(&self, address: IpAddr, port: u16) -> bool {
        let to = Destination::of_address(address, port);
        self.hosts
            .iter()
            .any(|pattern| !pattern.has_wildcard() && pattern.matches(&to.host, to.port))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_literal_entry_lists_a_link_local_address() {
        let lists = |host: &str| {
            let config = SandboxConfig { hosts: vec![host.into()], ..SandboxConfig::default() };
            NetworkPolicy::new(&config, Arc::default()).lists_address([169, 254, 7, 7].into(), 80)
        };
        assert!(lists("169.254.7.7") && lists("169.254.7.7:80"));
        assert!(!lists("*") && !lists("*:80") && !lists("169.254.7.7:81"));
    }
}
