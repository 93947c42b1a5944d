//! Reads the addresses of repositories, issues and pull requests.

use std::fmt;
use std::process::Command;
use std::time::Duration;

use reqwest::Url;
use serde::{Deserialize, Serialize};

use super::{github, process};

/// A repository on a code host. Each part holds only letters, digits, `-`, `_` and `.`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repository {
    pub host: String,
    pub owner: String,
    pub name: String,
}

impl Repository {
    /// Reads a path such as `/acme/widgets.git`.
    pub fn from_path(host: &str, path: &str) -> Option<Self> {
        let path = path.trim_matches('/');
        let (owner, name) = path.strip_suffix(".git").unwrap_or(path).split_once('/')?;
        [host, owner, name].into_iter().all(is_plain_name).then(|| Self {
            host: canonical_host(host),
            owner: owner.to_owned(),
            name: name.to_owned(),
        })
    }

    /// Whether both name the same repository. GitHub ignores the case of names.
    pub fn is_same(&self, other: &Self) -> bool {
        self.host == other.host
            && self.owner.eq_ignore_ascii_case(&other.owner)
            && self.name.eq_ignore_ascii_case(&other.name)
    }

    /// Whether the host is GitHub's own, or a server that the user has set `gh` up for. This makes
    /// no request.
    pub fn is_on_github(&self) -> bool {
        github::api::is_github(&self.host)
    }
}

/// Shows the repository as `owner/name`.
impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.owner, self.name)
    }
}

/// An issue or a pull request. The two share one series of numbers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reference {
    pub repository: Repository,
    pub number: u32,
}

impl Reference {
    /// Reads a web address such as `https://github.com/acme/widgets/pull/34/files`.
    pub fn from_url(url: &str) -> Option<Self> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "https" | "http"))?;
        let segments: Vec<_> = url.path_segments()?.collect();
        let [owner, name, "issues" | "pull", number, ..] = segments[..] else { return None };
        let repository = Repository::from_path(url.host_str()?, &format!("{owner}/{name}"))?;
        Some(Self { repository, number: number.parse().ok()? })
    }

    /// How a description in the repository `here` refers to this: `#12`, or `acme/widgets#12`.
    pub fn relative_to(&self, here: &Repository) -> String {
        if self.repository.is_same(here) { format!("#{}", self.number) } else { self.to_string() }
    }
}

/// Shows the reference as `owner/name#12`.
impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.repository, self.number)
    }
}

/// The parts of a git remote's URL. It holds no password.
#[derive(Debug, PartialEq)]
pub(super) struct RemoteUrl {
    pub host: String,
    path: String,
    is_ssh: bool,
}

impl RemoteUrl {
    /// Reads a URL, or git's short form `user@host:path`. A local path gives `None`.
    pub fn parse(url: &str) -> Option<Self> {
        if url.contains("://") {
            let url = Url::parse(url).ok()?;
            let (host, path) = (url.host_str()?.to_owned(), url.path().to_owned());
            return Some(Self { host, path, is_ssh: url.scheme().contains("ssh") });
        }
        let (login, path) = url.split_once(':').filter(|(login, _)| !login.contains('/'))?;
        let host = login.rsplit('@').next()?;
        Some(Self { host: host.to_owned(), path: path.to_owned(), is_ssh: true })
    }

    /// The repository that the URL names, if it is on GitHub. The host may be an ssh alias.
    pub fn github_repository(&self) -> Option<Repository> {
        let on =
            |host: &str| Repository::from_path(host, &self.path).filter(Repository::is_on_github);
        on(&self.host).or_else(|| on(&self.host_behind_ssh_alias()?))
    }

    fn host_behind_ssh_alias(&self) -> Option<String> {
        if !self.is_ssh || !is_plain_name(&self.host) {
            return None;
        }
        // `ssh -G` prints the settings for a host, and doesn't connect to it.
        let mut ssh = Command::new("ssh");
        ssh.args(["-G", "--", &self.host]);
        let settings = process::run(ssh, b"", Duration::from_secs(10)).ok()?.stdout;
        settings.lines().find_map(|line| line.strip_prefix("hostname ")).map(str::to_owned)
    }
}

/// Whether a name can be put into a URL's path as it is.
pub(super) fn is_plain_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.'))
}

fn canonical_host(host: &str) -> String {
    match host.to_ascii_lowercase().as_str() {
        "ssh.github.com" | "www.github.com" => "github.com".to_owned(),
        host => host.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_a_remote_names_the_same_repository() {
        for url in [
            "https://github.com/acme/widgets",
            "https://me:secret@GitHub.com/acme/widgets.git/",
            "git@github.com:acme/widgets.git",
            "github.com:/acme/widgets",
            "ssh://git@ssh.github.com:443/acme/widgets.git",
        ] {
            let found = RemoteUrl::parse(url).unwrap().github_repository().unwrap();
            assert_eq!(format!("{}/{found}", found.host), "github.com/acme/widgets", "{url}");
        }
        for path in ["/srv/widgets.git", "../a:b", "file:///srv/widgets.git"] {
            assert_eq!(RemoteUrl::parse(path), None);
        }
    }

    #[test]
    fn only_the_address_of_an_issue_or_a_pull_request_is_a_reference() {
        let read = |path| Reference::from_url(&format!("https://github.com/{path}"));
        assert_eq!(read("a/b/pull/34/files?w=1").unwrap().to_string(), "a/b#34");
        assert_eq!(read("a/b/issues/12#issuecomment-1").unwrap().to_string(), "a/b#12");
        for path in ["a/b/issues/new", "a/b/blob/12", "a/%7Brepo%7D/issues/1", "a/b"] {
            assert_eq!(read(path), None, "{path}");
        }
    }
}
