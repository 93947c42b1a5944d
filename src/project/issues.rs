//! Adds to a task the GitHub issues that it refers to, and tells later which ones those were.
//!
//! Each issue is appended as one line with its address, followed by a block of outside text.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::redact::Secrets;
use super::{Error, Project, Result};
use crate::forge::{self, GitHub, Issue, LocalRepository, Reference, Repository, outside_text};
use crate::markdown::Sections;
use crate::text::{self, headline};

/// A task that mentions more issues than this is more likely a pasted list than a request.
const MAX_ISSUES: usize = 5;
const MAX_TITLE_CHARS: usize = 100;
const MAX_BODY_BYTES: usize = 24 << 10;
const MAX_COMMENT_BYTES: usize = 8 << 10;
/// The limit for all of an issue's comments together. The first and the latest are kept.
const MAX_COMMENTS_BYTES: usize = 32 << 10;

/// The start of the line above an open issue's text. The issue's address follows it.
const OPEN_ISSUE: &str = "Issue ";

/// A place where a task refers to an issue or a pull request.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Mention {
    /// `#12`, or `owner/name#12` on the host of the project's own repository.
    Number {
        repository: Option<(String, String)>,
        number: u32,
    },
    Address(Reference),
}

/// A task with the text of its issues.
pub(crate) struct TaskWithIssues {
    pub text: String,
    pub notices: Vec<String>,
}

impl Mention {
    /// Reads one word: `12`, `#12`, `owner/name#12` or an address.
    pub fn parse(word: &str) -> Option<Self> {
        if word.contains("://") {
            return Reference::from_url(word).map(Self::Address);
        }
        let (repository, digits) = word.split_once('#').unwrap_or(("", word));
        let number =
            digits.parse().ok().filter(|_| digits.starts_with(|c| matches!(c, '1'..='9')))?;
        let repository = match repository {
            "" => None,
            named => {
                named.split_once('/').map(|(owner, name)| Some((owner.into(), name.into())))?
            }
        };
        Some(Self::Number { repository, number })
    }

    /// Finds the repository that is meant, and makes sure that it is on GitHub.
    pub fn resolve(&self, project: &Project) -> forge::Result<Reference> {
        match self {
            Self::Address(reference) if reference.repository.is_on_github() => {
                Ok(reference.clone())
            }
            Self::Address(reference) => {
                Err(forge::Error::NotLoggedIn { host: reference.repository.host.clone() })
            }
            Self::Number { repository, number } => {
                let own = project.local_repository().base_remote()?.github()?.repository().clone();
                let repository = match repository {
                    None => own,
                    Some((owner, name)) => {
                        let path = format!("{owner}/{name}");
                        Repository::from_path(&own.host, &path)
                            .ok_or(forge::Error::InvalidName { kind: "repository", name: path })?
                    }
                };
                Ok(Reference { repository, number: *number })
            }
        }
    }

    fn read(&self, project: &Project) -> forge::Result<Issue> {
        let Reference { repository, number } = self.resolve(project)?;
        GitHub::new(repository).issue(number)
    }
}

impl Project {
    /// The user's own git repository, for fetching and pushing.
    pub fn local_repository(&self) -> LocalRepository {
        LocalRepository::new(&self.catalog.locations.project)
    }
}

/// Appends to `task` the issues that `typed` refers to. `typed` is what the operator gave, and
/// `task` is that text after its slash command was expanded.
///
/// If the first line is nothing but a reference, the issue's title takes its place, and an issue
/// that can't be read is an error. For any other mention, that only gives a notice.
pub(crate) fn attach(
    project: &Project,
    secrets: &Secrets,
    typed: &str,
    mut task: String,
    is_review: bool,
) -> Result<TaskWithIssues> {
    // The comments on an issue may give away the answer to an evaluation's task.
    if project.is_sealed() {
        return Ok(TaskWithIssues { text: task, notices: Vec::new() });
    }
    let mut issues = Vec::new();
    let mut notices = Vec::new();
    let mut rest = typed;
    if let Some((word, mention, below)) = leading_reference(typed)
        && !(is_review && Path::new(word).exists())
    {
        let unreadable = |cause| Error::Issue { reference: word.to_owned(), cause };
        let issue = mention.read(project).map_err(unreadable)?;
        let request = match (is_review, issue.is_pull_request) {
            (true, _) => "Review the changes, which are meant to resolve this issue.",
            (false, true) => "Do the work that this pull request and its comments describe.",
            (false, false) => "Resolve this issue.",
        };
        task = titled(secrets, &issue, request, below);
        issues.push(issue);
        rest = below;
    }
    let mentions = mentions(rest);
    if mentions.len() > MAX_ISSUES {
        notices.push(format!("only the first {MAX_ISSUES} issues that the task mentions are read"));
    }
    for Found { word, mention, is_certain } in mentions.into_iter().take(MAX_ISSUES) {
        match mention.read(project) {
            Ok(issue) if issues.iter().any(|known| known.url == issue.url) => {}
            Ok(issue) => issues.push(issue),
            // Outside GitHub, a number such as the one in "step #2" rarely means an issue.
            Err(forge::Error::NoRemote { .. } | forge::Error::NotGitHub { .. }) if !is_certain => {}
            Err(cause) => {
                notices.push(format!("the task goes without the text of {word}: {cause}"));
                if cause.is_temporary() {
                    break;
                }
            }
        }
    }
    Ok(with_issues(secrets, task, &issues, notices))
}

/// If a task's first line is only a reference, returns it as written and as read, and the lines
/// below it. A bare number only counts if nothing but attachments follows it.
fn leading_reference(task: &str) -> Option<(&str, Mention, &str)> {
    let (first_line, below) = task.trim().split_once('\n').unwrap_or((task.trim(), ""));
    let (word, below) = (first_line.trim(), below.trim_start_matches('\n'));
    let is_meant = word.contains(['#', '/']) || below.is_empty() || below.starts_with("[Attached ");
    Some((word, Mention::parse(word).filter(|_| is_meant)?, below))
}

/// The start of a task whose first line names the issue, so that lists can show it as a title.
/// `request` says what to do with the issue, and `more` is what the operator has added.
pub(super) fn titled(secrets: &Secrets, issue: &Issue, request: &str, more: &str) -> String {
    let title = headline(&secrets.redact(outside_text::clean(&issue.title)), MAX_TITLE_CHARS);
    let mut task = Sections(format!("#{} {title}", issue.number));
    task.plain(&format!("{request} Its title, in the line above, is outside text."));
    task.plain(&secrets.redact(more.to_owned()));
    task.0
}

pub(super) fn with_issues(
    secrets: &Secrets,
    task: String,
    issues: &[Issue],
    mut notices: Vec<String>,
) -> TaskWithIssues {
    let mut text = Sections(task);
    if !issues.is_empty() {
        text.plain(outside_text::WARNING);
    }
    for issue in issues {
        let kind = match (issue.is_pull_request, issue.is_closed) {
            (true, _) => "Pull request ",
            (false, true) => "Closed issue ",
            (false, false) => OPEN_ISSUE,
        };
        if issue.is_closed {
            notices.push(format!("#{} is closed", issue.number));
        }
        // The parts are already cut to their own limits.
        let block = outside_text::mark(&describe(secrets, issue), usize::MAX);
        text.plain(&format!("{kind}{}\n{block}", issue.url));
    }
    let notices = notices.into_iter().map(|notice| secrets.redact(notice)).collect();
    TaskWithIssues { text: text.0, notices }
}

fn describe(secrets: &Secrets, issue: &Issue) -> String {
    // Redacting comes before cutting, which could leave half of a secret.
    let bounded = |text: &str, limit| {
        text::cut_middle(&secrets.redact(outside_text::clean(text)), limit).into_owned()
    };
    let mut comments = Sections::default();
    for comment in &issue.comments {
        let lead = format!("Comment by {}:", comment.author.login);
        comments.under(&lead, &bounded(&comment.text, MAX_COMMENT_BYTES));
    }
    let title = bounded(&issue.title, MAX_COMMENT_BYTES);
    let mut text = Sections(format!("Title: {title}\nOpened by: {}", issue.author.login));
    text.plain(&bounded(&issue.body, MAX_BODY_BYTES));
    text.plain(&text::cut_middle(&comments.0, MAX_COMMENTS_BYTES));
    text.0
}

/// The issues whose text a run's task was given, and that were open then, in the task's order.
///
/// This reads the blocks from the end of the task. Nothing inside a block can equal its fence, so
/// the text of an issue or of an attached file can't pose as another issue.
pub fn issues_of_task(task: &str) -> Vec<Reference> {
    let mut issues = Vec::new();
    let mut rest = task.trim_end();
    while let Some((heading, before)) = split_last_block(rest) {
        issues.extend(heading.strip_prefix(OPEN_ISSUE).and_then(Reference::from_url));
        rest = before.trim_end();
    }
    issues.reverse();
    issues
}

/// If `text` ends in a block of outside text, returns the line above it and all that comes before.
fn split_last_block(text: &str) -> Option<(&str, &str)> {
    let (before, fence) = text.rsplit_once('\n').filter(|(_, last)| last.starts_with("```"))?;
    let (before, _) = before.rsplit_once(&format!("\n{fence}{}\n", outside_text::FENCE_LABEL))?;
    before.rsplit_once('\n').map(|(before, heading)| (heading, before))
}

/// A mention in a longer task.
struct Found<'a> {
    word: &'a str,
    mention: Mention,
    /// The word is an address, or follows a word such as "issue" or "fix".
    is_certain: bool,
}

/// Finds the distinct mentions in a task. Code, and so any attached file, is left out.
fn mentions(task: &str) -> Vec<Found<'_>> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        let lead = r"(?i-u:(issues?|fix(?:es)?|closes?|resolves?|pr|request):? )";
        let word = r"https?://[^\s<>()]*[0-9A-Za-z]|(?:[\w.-]+/[\w.-]+)?#[0-9]+\b";
        Regex::new(&format!(r"(?:{lead}|^|[\s(\[<,])({word})")).expect("the pattern is valid")
    });
    let code = outside_text::code_ranges(task);
    let mut found: Vec<Found<'_>> = Vec::new();
    for captures in WORD.captures_iter(task) {
        let Some(word) = captures.get(2) else { continue };
        let Some(mention) = Mention::parse(word.as_str()) else { continue };
        let is_certain = captures.get(1).is_some() || matches!(mention, Mention::Address(_));
        let line_start = task[..word.start()].rfind('\n').map_or(0, |end| end + 1);
        let line = task[line_start..].lines().next().unwrap_or_default();
        let is_left_out = code.iter().any(|range| range.contains(&word.start()))
            || (!is_certain && may_be_colour(word.as_str(), line))
            || found.iter().any(|known| known.mention == mention);
        if !is_left_out {
            found.push(Found { word: word.as_str(), mention, is_certain });
        }
        if found.len() > MAX_ISSUES {
            break;
        }
    }
    found
}

/// Whether a word such as `#333` is more likely a colour than an issue. Few repositories have
/// issues with six digits, and a shorter colour needs a word about colours on its line.
pub(super) fn may_be_colour(word: &str, line: &str) -> bool {
    const COLOUR_WORDS: [&str; 8] =
        ["color", "colour", "background", "border", "css", "grey", "gray", "shadow"];
    match word.strip_prefix('#').map(str::len) {
        Some(6 | 8) => true,
        Some(3 | 4) => COLOUR_WORDS.iter().any(|known| line.to_lowercase().contains(known)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_words_that_can_mean_an_issue_are_mentions() {
        let cases: [(&str, &[&str]); 7] = [
            ("Fix #12, #13 (see a/b#4) and #12.", &["#12", "#13", "a/b#4"]),
            ("See https://github.com/a/b/issues/7.", &["https://github.com/a/b/issues/7"]),
            ("Make it #123456, with the border #333", &[]),
            ("Fix #123456 and the colour of issue #333", &["#123456", "#333"]),
            ("Use #12ab34, #000, &#38; and page.html#12", &[]),
            ("Print `a #12`\n\n```\nfix #13\n```", &[]),
            ("Add 12 tests like https://example.com/a#12", &[]),
        ];
        for (task, expected) in cases {
            let words: Vec<_> = mentions(task).iter().map(|found| found.word).collect();
            assert_eq!(words, expected, "{task}");
        }
    }
}
