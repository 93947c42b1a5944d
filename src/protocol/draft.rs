//! Reads an agent's draft of commit messages and of a pull request.

use super::json::{Json, Object};
use super::scan::{SpanKind, scan};

/// What an agent has written about a change.
#[derive(Clone, Debug, PartialEq)]
pub struct Draft {
    /// There is at least one commit.
    pub commits: Vec<DraftCommit>,
    /// The title of a pull request, on one line.
    pub title: Option<String>,
    /// The description of a pull request.
    pub description: Option<String>,
}

/// The message of one commit, and the files that it should take.
#[derive(Clone, Debug, PartialEq)]
pub struct DraftCommit {
    pub message: String,
    pub files: Vec<String>,
}

impl Draft {
    /// Finds the draft in a reply. The error tells the agent what to correct.
    pub fn read(reply: &str) -> Result<Self, String> {
        let spans = scan(reply);
        let object = spans.iter().rev().find_map(|span| match &span.kind {
            SpanKind::Data(object) if object.get("commits").is_some() => Some(object),
            _ => None,
        });
        let object = object.ok_or("The reply lacks a valid JSON object with `commits`")?;
        let commits = items(object, "commits").iter().map(DraftCommit::read);
        let commits = commits.collect::<Option<Vec<_>>>().filter(|commits| !commits.is_empty());
        Ok(Self {
            commits: commits.ok_or("Each of `commits` needs a `subject` in your own words")?,
            title: text(object, "title").map(on_one_line),
            description: text(object, "description").map(str::to_owned),
        })
    }
}

impl DraftCommit {
    fn read(value: &Json) -> Option<Self> {
        let Json::Object(object) = value else { return None };
        let subject = on_one_line(text(object, "subject")?);
        let message = match text(object, "body") {
            Some(body) => format!("{subject}\n\n{body}"),
            None => subject,
        };
        let files = items(object, "files").iter().filter_map(Json::text).map(str::to_owned);
        Some(Self { message, files: files.collect() })
    }
}

fn items<'a>(object: &'a Object, key: &str) -> &'a [Json] {
    object.get(key).map(Json::items).unwrap_or_default()
}

/// The text of a field. A `<placeholder>` that was copied from the instructions counts as no text.
fn text<'a>(object: &'a Object, key: &str) -> Option<&'a str> {
    let is_placeholder = |text: &str| text.starts_with("<the ") && text.ends_with('>');
    object.get(key)?.text().filter(|text| !is_placeholder(text))
}

fn on_one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
