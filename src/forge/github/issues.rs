//! Reads issues.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::comments::{self, Author, AuthorNode, Comment, CommentNode};
use super::{GitHub, Page};
use crate::forge::{Result, outside_text};

/// An issue with its comments. GitHub treats a pull request as a kind of issue, and so does this.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Issue {
    pub number: u32,
    pub url: String,
    pub title: String,
    /// The Markdown, without the parts that GitHub's page doesn't show.
    pub body: String,
    pub author: Author,
    pub is_closed: bool,
    pub is_pull_request: bool,
    /// The comments, oldest first.
    pub comments: Vec<Comment>,
}

/// An open issue, as a list shows it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IssueSummary {
    pub number: u32,
    pub url: String,
    pub title: String,
    pub labels: Vec<String>,
    pub updated_at: Timestamp,
}

#[derive(Deserialize)]
struct IssueNode {
    #[serde(rename = "__typename")]
    kind: String,
    title: String,
    body: String,
    url: String,
    closed: bool,
    author: Option<AuthorNode>,
    comments: Page<CommentNode>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SummaryNode {
    number: u32,
    title: String,
    url: String,
    updated_at: Timestamp,
    labels: Option<Page<LabelNode>>,
}

#[derive(Deserialize)]
struct LabelNode {
    name: String,
}

impl GitHub {
    pub fn issue(&self, number: u32) -> Result<Issue> {
        let what = format!("#{number} of {}", self.repository);
        let read = |after: Option<String>| -> Result<IssueNode> {
            let variables = json!({"number": number, "after": after});
            let part = "/repository/issueOrPullRequest";
            self.graphql(include_str!("issue.graphql"), variables, part, &what)
        };
        let issue = read(None)?;
        let mut nodes = Vec::new();
        let mut page = issue.comments;
        while let Some(cursor) = page.append_to(&mut nodes) {
            page = read(Some(cursor))?.comments;
        }
        Ok(Issue {
            number,
            url: issue.url,
            title: issue.title,
            body: outside_text::visible_markdown(&issue.body),
            author: Author::from_node(issue.author),
            is_closed: issue.closed,
            is_pull_request: issue.kind == "PullRequest",
            comments: comments::visible(nodes),
        })
    }

    /// Lists up to `limit` open issues, with the most recently updated first.
    pub fn open_issues(&self, limit: usize) -> Result<Vec<IssueSummary>> {
        let what = format!("the issues of {}", self.repository);
        let mut nodes: Vec<SummaryNode> = Vec::new();
        let mut after = None;
        while nodes.len() < limit {
            let query = include_str!("open_issues.graphql");
            let page: Page<_> =
                self.graphql(query, json!({"after": after}), "/repository/issues", &what)?;
            after = page.append_to(&mut nodes);
            if after.is_none() {
                break;
            }
        }
        let summary = |SummaryNode { number, title, url, updated_at, labels }| {
            let labels = labels.into_iter().flat_map(|page| page.nodes).flatten();
            let labels = labels.map(|label| label.name).collect();
            IssueSummary { number, url, title, labels, updated_at }
        };
        Ok(nodes.into_iter().take(limit).map(summary).collect())
    }
}
