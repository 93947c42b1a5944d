//! The structured output of a reviewer: findings, and perhaps a verdict.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::fields::{inner, level, scalar, single_value, text_field};
use crate::protocol::json::{Json, Object};

const MAX_FINDINGS: usize = 200;

/// A reviewer's findings and verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub findings: Vec<Finding>,
    /// Whether the reviewer's own verdict is `fail`.
    pub failed: bool,
}

/// One problem that a reviewer has found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub severity: RatingLevel,
    pub issue: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub fix: Option<String>,
}

/// A rating on a scale of three, used for severity, risk, uncertainty and how demanding a task is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum RatingLevel {
    Low,
    Medium,
    High,
}

impl Review {
    /// The findings of HIGH severity.
    pub fn high(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.severity == RatingLevel::High)
    }

    /// Makes the findings' paths relative to `folder`, in which the reviewer worked, so that they
    /// mean the same to everyone else.
    pub fn make_paths_relative_to(&mut self, folder: &Path) {
        for file in self.findings.iter_mut().filter_map(|finding| finding.file.as_mut()) {
            if let Ok(inside) = Path::new(file).strip_prefix(folder) {
                *file = inside.display().to_string();
            }
        }
    }

    /// Whether the review stops the work. A HIGH finding does, whatever the verdict is.
    pub fn blocks(&self) -> bool {
        self.failed || self.high().next().is_some()
    }
}

impl RatingLevel {
    pub const ALL: [Self; 3] = [Self::Low, Self::Medium, Self::High];
}

impl fmt::Display for RatingLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Writes the finding on one line.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = match (&self.file, self.line) {
            (Some(file), Some(line)) => format!(" {file}:{line}"),
            (Some(file), None) => format!(" {file}"),
            (None, _) => String::new(),
        };
        let stop = if self.issue.trim_end().ends_with(['.', '?', '!']) { "" } else { "." };
        let fix = self.fix.as_ref().map(|fix| format!("{stop} Fix: {fix}")).unwrap_or_default();
        let line = format!("{}{place}: {}{fix}", self.severity, self.issue);
        f.write_str(&line.replace('\n', " "))
    }
}

/// Reads a review. If it `decides` whether the work continues, it can pass only with an explicit
/// verdict.
pub(in crate::protocol) fn review(object: &Object, decides: bool) -> Result<Review, String> {
    let vote =
        inner(object, "vote").ok().map(|vote| single_value(vote, "verdict")).transpose()?.flatten();
    let verdict = single_value(object, "verdict")?.or(vote);
    let failed =
        match verdict.map(|verdict| verdict.text().unwrap_or_default().to_lowercase()).as_deref() {
            None | Some("pass" | "approve") => false,
            Some("fail" | "block") => true,
            Some(_) => return Err("`verdict` must be pass or fail".into()),
        };
    let findings = match single_value(object, "findings")? {
        Some(Json::List(listed)) if listed.len() > MAX_FINDINGS => {
            return Err(format!("Give at most {MAX_FINDINGS} findings"));
        }
        Some(Json::List(listed)) => listed.iter().map(finding).collect::<Result<_, _>>()?,
        None if verdict.is_some() => Vec::new(),
        _ => return Err("`findings` must be a list".into()),
    };
    let review = Review { findings, failed };
    if decides && verdict.is_none() && !review.blocks() {
        return Err("The answer lacks its `verdict`".into());
    }
    Ok(review)
}

fn finding(value: &Json) -> Result<Finding, String> {
    let Json::Object(object) = value else { return Err("Each finding must be an object".into()) };
    // A range counts as its first line.
    let line = object
        .get("line")
        .and_then(scalar)
        .and_then(|line| line.split('-').next()?.trim().parse().ok());
    Ok(Finding {
        severity: single_value(object, "severity")?
            .and_then(level)
            .ok_or("`severity` must be HIGH, MEDIUM or LOW")?,
        issue: text_field(object, "issue").ok_or("Each finding needs an `issue`")?,
        file: text_field(object, "file").map(|file| file.trim_start_matches("./").to_owned()),
        line: line.filter(|line| *line > 0),
        fix: text_field(object, "fix"),
    })
}
