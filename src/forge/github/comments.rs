//! The comments on pull requests and issues, and what their authors may do.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::GitHub;
use crate::forge::address::is_plain_name;
use crate::forge::{Error, Result, outside_text};

/// Who wrote a comment.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Author {
    /// The account's name. It is `ghost` for a deleted account, as on GitHub's pages.
    pub login: String,
    /// Whether the account is a person's. An app may have the same login as an unrelated person.
    pub is_user: bool,
}

/// A comment in a conversation or in a review thread, or the body of a review.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Comment {
    /// GitHub's id for it, which is unique across all kinds of comment and survives an edit.
    pub id: String,
    pub author: Author,
    /// The Markdown, without the parts that GitHub's page doesn't show.
    pub text: String,
    pub url: String,
    pub created_at: Timestamp,
}

/// A discussion about one place in a request's diff.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReviewThread {
    pub id: String,
    /// The file's path from the top of the repository.
    pub path: String,
    /// The last line that the thread is about, or `None` if it is about the whole file.
    pub line: Option<u32>,
    /// The code has changed since, and `line` counts in the commit that was commented on.
    pub is_outdated: bool,
    /// The thread is about the old side of the diff, and `line` counts in the base's file.
    pub is_on_old_side: bool,
    /// The comments, oldest first. Anyone can reply in a thread, so check each one's author.
    pub comments: Vec<Comment>,
}

#[derive(Deserialize)]
pub(super) struct AuthorNode {
    login: String,
    #[serde(rename = "__typename")]
    kind: String,
}

impl Author {
    pub(super) fn from_node(node: Option<AuthorNode>) -> Self {
        match node {
            Some(AuthorNode { login, kind }) => Self { login, is_user: kind == "User" },
            None => Self { login: "ghost".to_owned(), is_user: false },
        }
    }
}

/// Any kind of comment, as the GraphQL queries select it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CommentNode {
    id: String,
    author: Option<AuthorNode>,
    body: String,
    url: String,
    created_at: Timestamp,
    #[serde(default)]
    is_minimized: bool,
    state: Option<String>,
}

/// Keeps the comments that a visitor to the page sees, and that still stand. That leaves out empty
/// and hidden ones, dismissed reviews, and the drafts of the user's own unfinished review.
pub(super) fn visible(nodes: Vec<CommentNode>) -> Vec<Comment> {
    let stands = |node: &CommentNode| {
        !node.is_minimized && !matches!(node.state.as_deref(), Some("PENDING" | "DISMISSED"))
    };
    let comments = nodes.into_iter().filter(stands).map(|node| Comment {
        id: node.id,
        author: Author::from_node(node.author),
        text: outside_text::visible_markdown(&node.body),
        url: node.url,
        created_at: node.created_at,
    });
    comments.filter(|comment| !comment.text.is_empty()).collect()
}

impl GitHub {
    /// Whether an author may push to the repository now. Apps and deleted accounts never count.
    ///
    /// This makes one request. GitHub only answers a login that may push too, and gives any other
    /// [`Error::Forbidden`].
    pub fn has_write_access(&self, author: &Author) -> Result<bool> {
        #[derive(Deserialize)]
        struct Access {
            /// GitHub reports the role `maintain` as `write`, and `triage` as `read`.
            permission: String,
        }
        if !author.is_user || !is_plain_name(&author.login) {
            return Ok(false);
        }
        let path = format!("/collaborators/{}/permission", author.login);
        let what = format!("the list of who may write to {}", self.repository);
        match self.rest::<Access>("GET", &path, None, &what) {
            Ok(access) => Ok(matches!(access.permission.as_str(), "admin" | "write")),
            Err(Error::NotFound { .. }) => Ok(false),
            Err(error) => Err(error),
        }
    }
}
