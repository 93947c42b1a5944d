//! Posts a review with line comments on a pull request.

use std::ops::Range;

use serde::Deserialize;
use serde_json::json;

use super::{GitHub, PAGE_SIZE};
use crate::forge::git::commit_id;
use crate::forge::{Error, Result};
use crate::markdown::Sections;
use crate::text;

/// GitHub refuses a comment of more than 65,536 characters.
const MAX_BODY_BYTES: usize = 60_000;

/// A review to post. It is always a plain comment, which neither approves nor requests changes.
#[derive(Clone, Debug)]
pub struct NewReview {
    /// Identifies this review, so that it is posted only once. It must not contain `-->`.
    pub key: String,
    /// The commit that was reviewed, in whose files the comments' lines count.
    pub commit: String,
    pub summary: String,
    pub comments: Vec<ReviewComment>,
}

/// One point of a review. If its line isn't in the diff, it goes into the review's body.
#[derive(Clone, Debug)]
pub struct ReviewComment {
    /// The file's path from the top of the repository.
    pub path: Option<String>,
    pub line: Option<u32>,
    pub text: String,
}

/// The result of posting a review.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PostedReview {
    New {
        url: String,
        line_comments: usize,
    },
    /// A review with this key was there already, and nothing was added.
    Existing {
        url: String,
    },
}

#[derive(Deserialize)]
struct RestReview {
    html_url: String,
    body: Option<String>,
}

#[derive(Deserialize)]
struct RestComparison {
    #[serde(default)]
    files: Vec<RestFile>,
}

#[derive(Deserialize)]
struct RestFile {
    filename: String,
    /// It is missing for a binary file, and for a very large change.
    patch: Option<String>,
}

impl GitHub {
    /// Posts a review in one piece, unless the request has one with the same key.
    pub fn post_review(&self, number: u32, review: &NewReview) -> Result<PostedReview> {
        let marker = format!("<!-- harness-tui review {} -->", review.key);
        if let Some(url) = self.find_review(number, &marker)? {
            return Ok(PostedReview::Existing { url });
        }
        let base = self.pull_request(number)?.base_commit;
        let path = format!("/compare/{}...{}", commit_id(&base)?, commit_id(&review.commit)?);
        let what = format!("the diff of {}", self.describe_pull_request(number));
        let diff: RestComparison = self.rest("GET", &path, None, &what)?;
        let (on_lines, in_body): (Vec<_>, Vec<_>) =
            review.comments.iter().partition(|comment| diff.shows(comment));
        match self.send_review(number, review, &marker, &on_lines, &in_body) {
            // GitHub refuses the whole review if it can't place one of the comments.
            Err(Error::Refused { .. }) if !on_lines.is_empty() => {
                let all: Vec<_> = review.comments.iter().collect();
                self.send_review(number, review, &marker, &[], &all)
            }
            outcome => outcome,
        }
    }

    /// The address of the request's review whose body contains `marker`.
    fn find_review(&self, number: u32, marker: &str) -> Result<Option<String>> {
        let what = self.describe_pull_request(number);
        let mut page = 1;
        loop {
            let path = format!("/pulls/{number}/reviews?per_page={PAGE_SIZE}&page={page}");
            let reviews: Vec<RestReview> = self.rest("GET", &path, None, &what)?;
            let is_last = reviews.len() < PAGE_SIZE;
            let is_marked =
                |it: &RestReview| it.body.as_ref().is_some_and(|it| it.contains(marker));
            let found = reviews.into_iter().find(is_marked);
            if found.is_some() || is_last {
                return Ok(found.map(|review| review.html_url));
            }
            page += 1;
        }
    }

    fn send_review(
        &self,
        number: u32,
        review: &NewReview,
        marker: &str,
        on_lines: &[&ReviewComment],
        in_body: &[&ReviewComment],
    ) -> Result<PostedReview> {
        let mut body = Sections::default();
        body.plain(&review.summary);
        for comment in in_body {
            body.plain(&comment.with_place());
        }
        let comments = on_lines.iter().map(|comment| {
            let body = text::cut_middle(&comment.text, MAX_BODY_BYTES);
            json!({"path": comment.path, "line": comment.line, "side": "RIGHT", "body": body})
        });
        let fields = json!({
            "commit_id": review.commit,
            "event": "COMMENT",
            "body": format!("{marker}\n\n{}", text::cut_middle(&body.0, MAX_BODY_BYTES)),
            "comments": comments.collect::<Vec<_>>(),
        });
        let what = format!("a review of {}", self.describe_pull_request(number));
        let path = format!("/pulls/{number}/reviews");
        let posted: RestReview = self.rest("POST", &path, Some(fields), &what)?;
        Ok(PostedReview::New { url: posted.html_url, line_comments: on_lines.len() })
    }
}

impl ReviewComment {
    fn with_place(&self) -> String {
        let Some(path) = &self.path else { return self.text.clone() };
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("`{}{line}`: {}", path.replace(['`', '\n'], " "), self.text)
    }
}

impl RestComparison {
    /// Whether the comment's line is in one of the diff's hunks.
    fn shows(&self, comment: &ReviewComment) -> bool {
        let (Some(path), Some(line)) = (&comment.path, comment.line) else { return false };
        let files = self.files.iter().filter(|file| file.filename == *path);
        let lines = files.filter_map(|file| file.patch.as_deref()).flat_map(str::lines);
        lines.filter_map(new_lines_of_hunk).any(|hunk| hunk.contains(&line))
    }
}

/// Reads the lines of the new file from a hunk's header, such as `@@ -1,3 +1,4 @@`.
fn new_lines_of_hunk(header: &str) -> Option<Range<u32>> {
    let range = header.strip_prefix("@@ -")?.split(' ').nth(1)?.strip_prefix('+')?;
    let (start, length) = range.split_once(',').unwrap_or((range, "1"));
    let start: u32 = start.parse().ok()?;
    Some(start..start.saturating_add(length.parse().ok()?))
}
