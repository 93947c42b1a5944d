//! Works out from git's output why a fetch or a push failed.

use super::remotes::Remote;
use crate::forge::process::{Output, excerpt};
use crate::forge::{Error, PushRejection};

const NO_LOGIN: &[&str] = &[
    "could not read Username",
    "could not read Password",
    "Authentication failed",
    "Permission denied (",
    "Host key verification failed",
];
const NO_NETWORK: &[&str] = &[
    "Could not resolve",
    "Failed to connect",
    "Couldn't connect",
    "Could not connect",
    "Connection refused",
    "Connection reset",
    "Network is unreachable",
    "timed out",
];
const NO_REPOSITORY: &[&str] =
    &["Repository not found", "' not found", "does not appear to be a git repository"];
const NO_WRITE_ACCESS: &[&str] =
    &["Permission to ", "returned error: 403", "not allowed to push", "Write access to repository"];
/// What GitHub's branch protection and rulesets, and GitLab's protection, print.
const PROTECTED: &[&str] = &["protected branch", "Protected branch", "GH006", "GH013"];

/// The cause of any failed command that contacts a remote.
pub(super) fn of_contact(remote: &Remote, output: &Output) -> Error {
    let name = remote.name.clone();
    if let Some(message) = line_with(&output.stderr, NO_LOGIN) {
        Error::GitLogin { remote: name, message }
    } else if line_with(&output.stderr, &["returned error: 429"]).is_some() {
        Error::RateLimited { host: name, retry_after: None }
    } else if let Some(message) = line_with(&output.stderr, NO_NETWORK) {
        Error::Network { host: name, message }
    } else if line_with(&output.stderr, NO_REPOSITORY).is_some() {
        Error::NotFound { what: format!("the repository of the remote {name}") }
    } else {
        output.failure()
    }
}

/// The cause of a failed `git push --porcelain` of `refspec`.
pub(super) fn of_push(remote: &Remote, branch: &str, refspec: &str, output: &Output) -> Error {
    let rejected = format!("!\t{refspec}\t");
    let summary = output.stdout.lines().find_map(|line| line.strip_prefix(&rejected));
    let from_server = output.stderr.lines().filter_map(|line| line.strip_prefix("remote:"));
    let lines: Vec<_> = from_server.map(str::trim).chain(summary).collect();
    let message = excerpt(&lines.join("\n"));
    let last_line = output.stderr.lines().next_back().unwrap_or_default();
    let reason = match summary {
        Some(summary) if summary.starts_with("[rejected]") => PushRejection::NotFastForward,
        Some(_) if line_with(&message, PROTECTED).is_some() => {
            PushRejection::ProtectedBranch { message }
        }
        Some(_) => PushRejection::Declined { message },
        // Git reached the server, and gave up before it sent the ref. Only the hook causes that.
        None if last_line.contains("failed to push some refs") => {
            let stderr = output.stderr.trim_end().strip_suffix(last_line).unwrap_or_default();
            PushRejection::PrePushHook { output: excerpt(&format!("{}{stderr}", output.stdout)) }
        }
        None => match line_with(&output.stderr, NO_WRITE_ACCESS) {
            Some(message) => PushRejection::NoWriteAccess { message },
            None => return of_contact(remote, output),
        },
    };
    Error::PushRejected { remote: remote.name.clone(), branch: branch.to_owned(), reason }
}

/// The first line of `output` that contains one of the phrases.
fn line_with(output: &str, phrases: &[&str]) -> Option<String> {
    let line = output.lines().find(|line| phrases.iter().any(|phrase| line.contains(phrase)))?;
    Some(excerpt(line.trim_start_matches("fatal: ").trim_end_matches('.')))
}
