//! Decides which remote a branch is pushed to, and which repository and branch a request targets.

use serde::{Deserialize, Serialize};

use super::{LocalRepository, tip_in};
use crate::forge::address::RemoteUrl;
use crate::forge::{Error, GitHub, Repository, Result};

/// The remotes that `gh` takes for the main repository, in its order of preference.
const BASE_REMOTES: [&str; 3] = ["upstream", "github", "origin"];

/// A git remote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remote {
    /// The remote's name in the user's repository, such as `origin`.
    pub name: String,
    /// The repository behind it, or `None` if that is not on GitHub.
    pub repository: Option<Repository>,
    /// What `git fetch` is given. It is the name, unless that would fetch from another repository.
    pub(super) fetch_from: String,
}

impl Remote {
    /// The API of the remote's repository, or [`Error::NotGitHub`].
    pub fn github(&self) -> Result<GitHub> {
        let repository = self.repository.clone();
        repository.map(GitHub::new).ok_or_else(|| Error::NotGitHub { remote: self.name.clone() })
    }
}

/// Where a new branch goes, and what its pull request targets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Destination {
    /// The remote that the branch is pushed to. With a fork, that is the fork.
    pub push: Remote,
    /// The remote whose repository gets the request.
    pub base: Remote,
    /// The branch of `base` that the request would be merged into.
    pub base_branch: String,
}

/// The `remote.*` and `branch.*` settings of the user's git, in the order in which git reads them.
struct Settings(Vec<(String, String)>);

impl Settings {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().rfind(|(found, _)| found == key).map(|(_, value)| value.as_str())
    }

    fn of_branch(&self, branch: Option<&str>, key: &str) -> Option<&str> {
        self.get(&format!("branch.{}.{key}", branch?))
    }

    /// A remote's URL as it is written. Git fetches from the first, if there are several.
    fn url(&self, remote: &str, key: &str) -> Option<&str> {
        let key = format!("remote.{remote}.{key}");
        self.0.iter().find(|(found, _)| *found == key).map(|(_, value)| value.as_str())
    }

    /// The names of the remotes, with the likeliest main repository first.
    fn remotes(&self) -> Vec<&str> {
        let keys = self.0.iter().map(|(key, _)| key);
        let mut names: Vec<_> =
            keys.filter_map(|key| key.strip_prefix("remote.")?.strip_suffix(".url")).collect();
        let rank = |name| BASE_REMOTES.iter().position(|known| *known == name);
        names.sort_by_key(|name| (rank(*name).unwrap_or(BASE_REMOTES.len()), *name));
        names.dedup();
        names
    }

    /// The remote that `gh repo set-default` has marked, and its mark: `base`, or `owner/name`.
    fn gh_default(&self) -> Option<(&str, &str)> {
        let marked = |name| Some((name, self.get(&format!("remote.{name}.gh-resolved"))?));
        self.remotes().into_iter().find_map(marked)
    }
}

impl LocalRepository {
    /// Works out where a new branch goes. This asks the remote for its branches.
    ///
    /// `based_on` is the user's local branch that the work started from. The request targets that
    /// branch if the base remote has it, and otherwise the remote's default branch.
    pub fn destination(&self, based_on: Option<&str>) -> Result<Destination> {
        let settings = self.settings()?;
        let push = self.push_remote(&settings, based_on)?;
        let host = |remote: &Remote| remote.repository.as_ref().map(|found| found.host.clone());
        let base = match settings.gh_default() {
            Some((name, mark)) => self.marked_remote(&settings, name, mark),
            None if settings.remotes().contains(&"upstream") => self.remote(&settings, "upstream"),
            None => self.main_remote(&settings),
        };
        // A request can't cross from one code host to another.
        let base = if host(&base) == host(&push) { base } else { push.clone() };

        let is_tracked = settings.of_branch(based_on, "remote") == Some(&base.name);
        let tracked = settings.of_branch(based_on, "merge").filter(|_| is_tracked);
        let same_name = based_on.map(|branch| format!("refs/heads/{branch}"));
        let wanted: Vec<_> = same_name.as_deref().into_iter().chain(tracked).collect();
        let listing = self.list_remote(&base, &[&["HEAD"], &wanted[..]].concat())?;
        let default =
            || listing.lines().find_map(|line| line.strip_prefix("ref: ")?.strip_suffix("\tHEAD"));
        let existing = wanted.into_iter().find(|name| tip_in(&listing, name).is_some());
        let branch = existing.or_else(default).and_then(|name| name.strip_prefix("refs/heads/"));
        let branch = branch.ok_or_else(|| Error::NoDefaultBranch { remote: base.name.clone() })?;
        Ok(Destination { base_branch: branch.to_owned(), push, base })
    }

    /// The remote whose issues and pull requests a bare number refers to. This makes no request.
    pub fn base_remote(&self) -> Result<Remote> {
        let settings = self.settings()?;
        Ok(match settings.gh_default() {
            Some((name, mark)) => self.marked_remote(&settings, name, mark),
            None => self.main_remote(&settings),
        })
    }

    /// The remote from which `repository` can be fetched, if the user has one.
    pub fn remote_of(&self, repository: &Repository) -> Result<Option<Remote>> {
        let settings = self.settings()?;
        let named = settings.remotes().into_iter().map(|name| self.remote(&settings, name));
        let mut remotes = [self.base_remote()?].into_iter().chain(named);
        Ok(remotes
            .find(|remote| remote.repository.as_ref().is_some_and(|it| it.is_same(repository))))
    }

    /// Reads the settings, and fails unless they have a remote.
    fn settings(&self) -> Result<Settings> {
        let listing = match self.query(&["config", "-z", "--get-regexp", r"^(remote|branch)\."]) {
            // Git fails if no setting matches.
            Err(Error::Failed { .. }) => String::new(),
            listing => listing?,
        };
        let pairs = listing.split('\0').filter_map(|record| record.split_once('\n'));
        let settings = Settings(pairs.map(|(key, value)| (key.into(), value.into())).collect());
        if settings.remotes().is_empty() {
            return Err(Error::NoRemote { place: self.folder.clone() });
        }
        Ok(settings)
    }

    /// The first remote that is on GitHub, or else the first of all.
    fn main_remote(&self, settings: &Settings) -> Remote {
        let names = settings.remotes();
        let mut remotes = names.iter().map(|name| self.remote(settings, name));
        let on_github = remotes.find(|remote| remote.repository.is_some());
        on_github.unwrap_or_else(|| self.remote(settings, names.first().unwrap_or(&"origin")))
    }

    fn remote(&self, settings: &Settings, name: &str) -> Remote {
        let rewritten = self.query(&["remote", "get-url", "--", name]).ok();
        let repository = github_repository(rewritten.as_deref(), settings.url(name, "url"));
        Remote { name: name.to_owned(), repository, fetch_from: name.to_owned() }
    }

    /// The repository that `gh repo set-default` chose. A mark other than `base` names one that has
    /// no remote of its own, which is fetched from the same server as the marked remote.
    fn marked_remote(&self, settings: &Settings, name: &str, mark: &str) -> Remote {
        let remote = self.remote(settings, name);
        let other = remote.repository.as_ref().and_then(|own| {
            let other = Repository::from_path(&own.host, mark).filter(|it| !it.is_same(own))?;
            let (start, end) = settings.url(name, "url")?.rsplit_once(&own.to_string())?;
            let fetch_from = without_password(&format!("{start}{other}{end}"));
            Some(Remote { name: other.to_string(), repository: Some(other), fetch_from })
        });
        other.unwrap_or(remote)
    }

    fn push_remote(&self, settings: &Settings, based_on: Option<&str>) -> Result<Remote> {
        let names = settings.remotes();
        // `origin` comes before the branch's own remote, because in a fork the main branch often
        // tracks `upstream`, to which the user can't push.
        let candidates = [
            settings.of_branch(based_on, "pushremote"),
            settings.get("remote.pushdefault"),
            Some("origin"),
            settings.of_branch(based_on, "remote"),
            names.first().copied().filter(|_| names.len() == 1),
        ];
        let Some(name) = candidates.into_iter().flatten().find(|name| names.contains(name)) else {
            let remotes = names.into_iter().map(str::to_owned).collect();
            return Err(Error::AmbiguousRemote { remotes });
        };
        let remote = self.remote(settings, name);
        let Some(written) = settings.url(name, "pushurl") else { return Ok(remote) };
        let rewritten = self.query(&["remote", "get-url", "--push", "--", name]).ok();
        let repository = github_repository(rewritten.as_deref(), Some(written));
        if repository.is_some() && repository == remote.repository {
            return Ok(remote);
        }
        Ok(Remote { repository, fetch_from: without_password(written), ..remote })
    }
}

/// The GitHub repository behind a remote. `insteadOf` may turn a short name into a GitHub address,
/// or a GitHub address into that of a mirror, so both forms of the URL count.
fn github_repository(rewritten: Option<&str>, written: Option<&str>) -> Option<Repository> {
    let urls = rewritten.into_iter().chain(written.filter(|url| Some(*url) != rewritten));
    urls.filter_map(RemoteUrl::parse).find_map(|url| url.github_repository())
}

/// Removes the login from a web URL, because a [`Remote`] may be stored.
fn without_password(url: &str) -> String {
    match reqwest::Url::parse(url) {
        Ok(mut parsed) if parsed.scheme().starts_with("http") && url.contains('@') => {
            let _ = parsed.set_password(None);
            let _ = parsed.set_username("");
            parsed.into()
        }
        Ok(_) | Err(_) => url.to_owned(),
    }
}
