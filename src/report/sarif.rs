//! A run's findings as SARIF 2.1.0, which code hosts show beside the lines.

use serde_json::{Value, json};

use super::outcome;
use crate::engine::RunStatus;
use crate::engine::{Run, StageRun};
use crate::protocol::{Finding, RatingLevel};

/// Returns the run's review findings as a SARIF log, or `None` if the run has no review.
pub fn sarif(run: &Run) -> Option<Value> {
    let results: Vec<_> = outcome::findings(run)?.into_iter().map(result).collect();
    let is_whole = |stage_run: &StageRun| {
        stage_run.jobs_without_result().chain(stage_run.missing_delegates()).next().is_none()
    };
    let is_complete_review =
        run.status() == RunStatus::Completed && run.current_stage_runs().iter().all(is_whole);
    Some(json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": env!("CARGO_PKG_NAME"),
                "version": env!("CARGO_PKG_VERSION"),
                "rules": [{"id": "review", "shortDescription": {"text": "A finding of a reviewing agent"}}],
            }},
            "invocations": [{"executionSuccessful": is_complete_review}],
            "results": results,
        }],
    }))
}

fn result(finding: &Finding) -> Value {
    let level = match finding.severity {
        RatingLevel::High => "error",
        RatingLevel::Medium => "warning",
        RatingLevel::Low => "note",
    };
    let fix = finding.fix.as_ref().map(|fix| format!("\n\nFix: {fix}")).unwrap_or_default();
    let mut result = json!({"ruleId": "review", "level": level, "message": {"text": finding.issue.clone() + &fix}});
    // GitHub rejects a whole upload if one result has no location, so this falls back on the top folder.
    let mut place =
        json!({"artifactLocation": {"uri": finding.file.as_deref().map_or(".".to_owned(), uri)}});
    if finding.file.is_some()
        && let Some(line) = finding.line
    {
        place["region"] = json!({"startLine": line});
    }
    result["locations"] = json!([{"physicalLocation": place}]);
    result
}

fn uri(path: &str) -> String {
    let escape = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    path.bytes().map(escape).collect()
}
