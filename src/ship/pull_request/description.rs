//! The title and description of a pull request, and the section that says what was verified.

use serde::{Deserialize, Serialize};

use super::{Error, Result};
use crate::engine::{AskKind, Run};
use crate::forge::{Reference, Repository};
use crate::markdown::{Sections, bullets, code_span};
use crate::ship::commit::{CheckOutcome, LastCommit, SHORT_ID_DIGITS, Verification};
use crate::text::{count, headline};

/// The comments around the section that is rewritten after each push. GitHub doesn't show them.
const SECTION_START: &str = "<!-- verification: rewritten after each push -->";
const SECTION_END: &str = "<!-- end of verification -->";

const CLOSING_VERBS: &[&str] = &["fix", "close", "resolve", "solve", "implement"];

const COMMAND_CHARS: usize = 200;

/// The title and description of a pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequestText {
    pub title: String,
    pub description: String,
}

impl RequestText {
    /// Completes a draft with links to its issues, and a place for the verification.
    pub(super) fn new(title: String, description: &str, links: &[String]) -> Self {
        let mut text = Sections::default();
        // The draft must not be able to move the section, or to make up one of its own.
        text.plain(&description.replace(SECTION_START, "").replace(SECTION_END, ""));
        text.plain(&links.join("\n"));
        text.plain(&format!("{SECTION_START}\n{SECTION_END}"));
        Self { title, description: text.0 }
    }

    /// Both texts as one, for editing. The title is the first line, as in a commit message.
    pub fn to_editable(&self) -> String {
        format!("{}\n\n{}", self.title, self.description)
    }

    /// Reads a text of the form that [`Self::to_editable`] gives.
    pub fn from_editable(text: &str) -> Result<Self> {
        let text = text.trim().replace("\r\n", "\n");
        let (title, description) = text.split_once('\n').unwrap_or((&text, ""));
        if title.is_empty() {
            return Err(Error::EmptyTitle);
        }
        let description = description.trim_start_matches('\n').to_owned();
        Ok(Self { title: title.trim().to_owned(), description })
    }
}

/// Returns the line that links a request to an issue of its task. Merging the request closes the
/// issue only if the task's first line is that issue, or asks to fix it.
pub(super) fn link_to_issue(task: &str, issue: &Reference, here: &Repository) -> String {
    let first_line = task.lines().next().unwrap_or_default().to_lowercase();
    let words: Vec<_> = first_line.split_whitespace().filter(|word| *word != "issue").collect();
    let names_issue = |word: &&str| {
        let number = word.trim_end_matches(['.', ',', ':', ';']).rsplit_once(['#', '/']);
        number.is_some_and(|(_, number)| number == issue.number.to_string())
    };
    let closes = words.iter().position(names_issue).is_some_and(|position| {
        words[..position].last().is_none_or(|verb| CLOSING_VERBS.contains(verb))
    });
    format!("{} {}", if closes { "Closes" } else { "Related to" }, issue.relative_to(here))
}

/// Returns the description with its section on what was verified brought up to date. If the
/// operator has removed that section, it stays out.
pub(super) fn with_verification(
    description: &str,
    run: &Run,
    commit: &LastCommit,
    tip: &str,
) -> String {
    let parts = description
        .split_once(SECTION_START)
        .and_then(|(before, rest)| Some((before, rest.split_once(SECTION_END)?.1)));
    let Some((before, after)) = parts else { return description.to_owned() };
    let (verified, mut unverified) = findings(run, &commit.verification);
    if tip != commit.id {
        unverified.insert(0, format!("What has changed since, up to {tip:.SHORT_ID_DIGITS$}."));
    }
    let mut text = Sections::default();
    text.under(&format!("**Verified** on {:.SHORT_ID_DIGITS$}", commit.id), &bullets(verified));
    text.under("**Not verified**", &bullets(unverified));
    format!("{before}{SECTION_START}\n{}\n{SECTION_END}{after}", text.0)
}

/// Lists what was verified, and then what wasn't, as one sentence each.
fn findings(run: &Run, verification: &Verification) -> (Vec<String>, Vec<String>) {
    let Verification { check, hooks, blocker } = verification;
    let quoted = |text: &str| code_span(&headline(text, COMMAND_CHARS));
    let mut verified = Vec::new();
    let mut unverified = Vec::new();
    match check {
        CheckOutcome::Passed { command, summary } => {
            let summary = summary.as_ref().map(|summary| format!(": {}", quoted(summary)));
            verified.push(format!("{} passes{}.", quoted(command), summary.unwrap_or_default()));
            unverified.extend(run.caveats());
        }
        CheckOutcome::Failed { command } => unverified.push(format!("{} fails.", quoted(command))),
        CheckOutcome::NotConfigured => {
            unverified.push("No tests were run on this commit.".to_owned())
        }
    }
    verified.extend(hooks.iter().map(|hook| format!("The `{hook}` hook passes.")));
    if let Some(blocker) = blocker {
        unverified.push(format!("It was committed by force, although {}.", quoted(blocker)));
    }
    let unanswered = run.asks.all().iter().filter(|ask| {
        matches!(ask.kind, AskKind::Permission(_))
            && ask.answer.as_ref().is_some_and(|answer| answer.unattended)
    });
    if let denied @ 1.. = unanswered.count() {
        let actions = count(denied, "action");
        unverified.push(format!("The agents were denied {actions}, as nobody was there to ask."));
    }
    unverified
        .push("Anything that is not listed here, such as trying the change by hand.".to_owned());
    (verified, unverified)
}
