//! Reads the state of a pull request: its checks, its reviews and its comments.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::checks::{self, Check, CheckNode, ChecksState};
use super::comments::{self, Comment, CommentNode, ReviewThread};
use super::pull_requests::PullRequestState;
use super::{GitHub, Page};
use crate::forge::Result;

/// The lists that `status.graphql` reads page by page, by the names of their variables.
const LISTS: [&str; 4] = ["checks", "threads", "reviews", "comments"];

/// The state of a pull request at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullRequestStatus {
    pub state: PullRequestState,
    pub is_draft: bool,
    /// The commit that `checks` belong to. Just after a push, it may still be the previous one.
    pub head_commit: String,
    /// GitHub has found that the request conflicts with its base branch.
    pub has_conflicts: bool,
    pub checks: Vec<Check>,
    /// It is `None` if no review is required, and nobody has approved or requested changes.
    pub review_decision: Option<ReviewDecision>,
    pub unresolved_threads: Vec<ReviewThread>,
    /// The bodies of the reviews that have one, oldest first.
    pub reviews: Vec<Comment>,
    /// The comments in the request's conversation, oldest first.
    pub comments: Vec<Comment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReviewDecision {
    #[serde(alias = "APPROVED")]
    Approved,
    #[serde(alias = "CHANGES_REQUESTED")]
    ChangesRequested,
    #[serde(alias = "REVIEW_REQUIRED")]
    ReviewRequired,
}

impl PullRequestStatus {
    pub fn checks_state(&self) -> ChecksState {
        ChecksState::of(&self.checks)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StatusNode {
    state: PullRequestState,
    is_draft: bool,
    head_ref_oid: String,
    mergeable: String,
    review_decision: Option<ReviewDecision>,
    latest_opinionated_reviews: Option<Page<Value>>,
    commits: Option<Page<PullRequestCommitNode>>,
    review_threads: Option<Page<ThreadNode>>,
    reviews: Option<Page<CommentNode>>,
    comments: Option<Page<CommentNode>>,
}

#[derive(Deserialize)]
struct PullRequestCommitNode {
    commit: CommitNode,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CommitNode {
    oid: String,
    status_check_rollup: Option<RollupNode>,
}

#[derive(Deserialize)]
struct RollupNode {
    contexts: Page<CheckNode>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ThreadNode {
    id: String,
    is_resolved: bool,
    is_outdated: bool,
    path: String,
    line: Option<u32>,
    original_line: Option<u32>,
    diff_side: String,
    comments: Page<CommentNode>,
}

impl StatusNode {
    /// GitHub only gives a decision where a rule requires reviews. Elsewhere, it follows from the
    /// latest review of each person with write access.
    fn decision(&self) -> Option<ReviewDecision> {
        let reviews = || self.latest_opinionated_reviews.iter().flat_map(|page| &page.nodes);
        let any = |state: &str| reviews().flatten().any(|review| review["state"] == state);
        self.review_decision
            .or(any("CHANGES_REQUESTED").then_some(ReviewDecision::ChangesRequested))
            .or(any("APPROVED").then_some(ReviewDecision::Approved))
    }

    /// Takes this page of the checks of `commit`. Those of any other commit are left out.
    fn take_checks(&mut self, commit: &str) -> Option<Page<CheckNode>> {
        let last = self.commits.take()?.nodes.pop()??.commit;
        Some(last.status_check_rollup.filter(|_| last.oid == commit)?.contexts)
    }
}

impl GitHub {
    /// Reads a request's state. That takes one API call, unless a list has over 100 items.
    pub fn status(&self, number: u32) -> Result<PullRequestStatus> {
        let what = self.describe_pull_request(number);
        let (mut checks, mut threads) = (Vec::new(), Vec::new());
        let (mut reviews, mut conversation) = (Vec::new(), Vec::new());
        let mut variables = json!({"number": number});
        for list in LISTS {
            variables[list] = json!(true);
        }
        let mut head = None;
        let node = loop {
            let query = include_str!("status.graphql");
            let mut node: StatusNode =
                self.graphql(query, variables.clone(), "/repository/pullRequest", &what)?;
            let head = head.get_or_insert_with(|| node.head_ref_oid.clone());
            let cursors = [
                node.take_checks(head).and_then(|page| page.append_to(&mut checks)),
                node.review_threads.take().and_then(|page| page.append_to(&mut threads)),
                node.reviews.take().and_then(|page| page.append_to(&mut reviews)),
                node.comments.take().and_then(|page| page.append_to(&mut conversation)),
            ];
            // After a push between two pages, the checks that were read are incomplete.
            if *head != node.head_ref_oid {
                checks.clear();
            }
            if cursors.iter().all(Option::is_none) {
                break node;
            }
            for (list, cursor) in LISTS.into_iter().zip(cursors) {
                variables[list] = json!(cursor.is_some());
                variables[format!("{list}After")] = json!(cursor);
            }
        };
        let mut unresolved_threads = Vec::new();
        for thread in threads.into_iter().filter(|thread| !thread.is_resolved) {
            unresolved_threads.push(self.read_thread(thread, &what)?);
        }
        unresolved_threads.retain(|thread| !thread.comments.is_empty());
        Ok(PullRequestStatus {
            review_decision: node.decision(),
            state: node.state,
            is_draft: node.is_draft,
            head_commit: node.head_ref_oid,
            has_conflicts: node.mergeable == "CONFLICTING",
            checks: checks::latest(checks),
            unresolved_threads,
            reviews: comments::visible(reviews),
            comments: comments::visible(conversation),
        })
    }

    fn read_thread(&self, thread: ThreadNode, what: &str) -> Result<ReviewThread> {
        let mut nodes = Vec::new();
        let mut page = thread.comments;
        while let Some(cursor) = page.append_to(&mut nodes) {
            let variables = json!({"id": thread.id, "after": cursor});
            let query = include_str!("thread_comments.graphql");
            page = self.graphql(query, variables, "/node/comments", what)?;
        }
        Ok(ReviewThread {
            id: thread.id,
            path: thread.path,
            line: thread.line.or(thread.original_line),
            is_outdated: thread.is_outdated,
            is_on_old_side: thread.diff_side == "LEFT",
            comments: comments::visible(nodes),
        })
    }
}
