//! Reads and writes one repository's pull requests and issues, through `gh api`.
//!
//! The GraphQL queries are the `.graphql` files in this folder.

pub(super) mod api;
pub(super) mod checks;
pub(super) mod comments;
pub(super) mod issues;
mod job_log;
pub(super) mod pull_requests;
pub(super) mod reviews;
pub(super) mod status;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::api::Request;
use super::{Error, Repository, Result};

/// The most items that GitHub returns at once.
const PAGE_SIZE: usize = 100;

/// GitHub's API for one repository. It holds no connection and no login, and clones are cheap.
#[derive(Clone, Debug)]
pub struct GitHub {
    repository: Repository,
}

/// One page of a GraphQL list.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page<T> {
    /// GitHub puts `null` in the place of an item that the login may not see.
    nodes: Vec<Option<T>>,
    #[serde(default)]
    page_info: PageInfo,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageInfo {
    has_next_page: bool,
    end_cursor: Option<String>,
}

impl<T> Page<T> {
    /// Moves the page's items to the end of `items`, and returns the cursor of the next page.
    fn append_to(self, items: &mut Vec<T>) -> Option<String> {
        items.extend(self.nodes.into_iter().flatten());
        self.page_info.end_cursor.filter(|_| self.page_info.has_next_page)
    }
}

impl GitHub {
    /// `gh` sends the user's login to the repository's host. So take the repository from a
    /// [`Remote`](super::Remote), or check it with [`Repository::is_on_github`].
    pub fn new(repository: Repository) -> Self {
        Self { repository }
    }

    pub fn repository(&self) -> &Repository {
        &self.repository
    }

    /// Calls the REST endpoint at `path`, which counts from `repos/OWNER/NAME`.
    fn rest<T: DeserializeOwned>(
        &self,
        method: &'static str,
        path: &str,
        body: Option<Value>,
        what: &str,
    ) -> Result<T> {
        let path = &format!("repos/{}{path}", self.repository);
        Request { host: &self.repository.host, method, path, body, what }.json()
    }

    /// Runs a GraphQL query, and reads the part of its data that the JSON pointer `part` selects.
    /// The variables `owner` and `name` are added.
    fn graphql<T: DeserializeOwned>(
        &self,
        query: &str,
        mut variables: Value,
        part: &str,
        what: &str,
    ) -> Result<T> {
        variables["owner"] = json!(self.repository.owner);
        variables["name"] = json!(self.repository.name);
        let body = Some(json!({"query": query, "variables": variables}));
        let host = &self.repository.host;
        let answer: Value = Request { host, method: "POST", path: "graphql", body, what }.json()?;
        let data = answer["data"].pointer(part).filter(|data| !data.is_null());
        let data = data.ok_or_else(|| Error::NotFound { what: what.to_owned() })?;
        T::deserialize(data)
            .map_err(|cause| Error::UnreadableAnswer { what: what.to_owned(), cause })
    }

    fn describe_pull_request(&self, number: u32) -> String {
        format!("pull request #{number} of {}", self.repository)
    }
}
