//! A run's findings as a review of a pull request.

use super::outcome;
use crate::engine::Run;
use crate::forge::{NewReview, ReviewComment, outside_text};
use crate::markdown::Sections;
use crate::protocol::Finding;
use crate::store::RunId;
use crate::text::count;

/// Returns the review to post, or `None` unless the run has completed a review of a pull request.
/// `locate` turns a finding's file into its path from the top of the repository.
pub fn pull_request_review(
    id: &RunId,
    run: &Run,
    locate: impl Fn(&str) -> String,
) -> Option<NewReview> {
    let request = run.review_target.as_ref()?.pull_request.as_ref()?;
    let verdict = run.verdict()?;
    let findings = outcome::findings(run)?;
    let mut summary = Sections(format!(
        "AI agents reviewed {} with harness-tui, and report {}.",
        request.head,
        count(findings.len(), "finding")
    ));
    summary.plain(&format!("**Verdict:** {verdict}"));
    let comment = |finding: &Finding| {
        let mut text = Sections(format!("**{}** {}", finding.severity, finding.issue));
        text.plain(&finding.fix.as_ref().map(|fix| format!("Fix: {fix}")).unwrap_or_default());
        ReviewComment {
            path: finding.file.as_deref().map(&locate),
            line: finding.line.filter(|line| *line > 0),
            text: outside_text::for_posting(&text.0),
        }
    };
    Some(NewReview {
        key: id.to_string(),
        commit: request.head.clone(),
        summary: outside_text::for_posting(&summary.0),
        comments: findings.into_iter().map(comment).collect(),
    })
}
