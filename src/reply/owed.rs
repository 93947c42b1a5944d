//! The structured answers that a step can owe: findings, a ballot or a vote.
//!
//! Nothing is guessed. An answer that is missing, broken or given twice in two ways is refused.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::consensus::{self, Proposal, Rating, Score, Weights};
use super::json::{Json, Object};
use super::scan::{Kind, Span, scan};
use crate::text::cut_middle;

const MAX_FINDINGS: usize = 200;
const MAX_OPTIONS: usize = 9;
/// Quoted ones included.
const MAX_ANSWERS: usize = 50;
/// Keeps the events that carry an answer small. The whole reply is kept too.
const FIELD_BYTES: usize = 2_000;

/// What a reply must hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Review,
    /// A review that decides whether the work goes on, so silence in it is no pass.
    Verdict,
    /// What to vote on, or that nothing is in dispute.
    Ballot,
    /// A ballot with exactly two options.
    Sides,
    Vote {
        options: usize,
    },
    /// A vote for one of two sides. Unless it is forced, it may be a tie.
    Ruling {
        forced: bool,
    },
    Score,
    Proposal,
    Rating,
    Weights,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Statement {
    Review(Review),
    Ballot(Ballot),
    Vote(Vote),
    Score(Score),
    Proposal(Proposal),
    Rating(Rating),
    Weights(Weights),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub findings: Vec<Finding>,
    /// The agent's own verdict is `fail`.
    pub failed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Level,
    pub issue: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Level {
    Low,
    Medium,
    High,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ballot {
    pub question: String,
    pub options: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vote {
    /// Counts from 0. `None` is a judge's tie.
    pub option: Option<usize>,
    pub reason: String,
    pub uncertainty: Option<Level>,
}

impl Review {
    pub fn high(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.severity == Level::High)
    }

    /// Names the files from the folder in which the agent worked, as everyone else knows them.
    pub fn count_paths_from(&mut self, folder: &Path) {
        for file in self.findings.iter_mut().filter_map(|finding| finding.file.as_mut()) {
            if let Ok(inside) = Path::new(file).strip_prefix(folder) {
                *file = inside.display().to_string();
            }
        }
    }

    /// A HIGH finding blocks, whatever verdict stands beside it.
    pub fn blocks(&self) -> bool {
        self.failed || self.high().next().is_some()
    }
}

impl Level {
    pub const ALL: [Self; 3] = [Self::Low, Self::Medium, Self::High];
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One line.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = match (&self.file, self.line) {
            (Some(file), Some(line)) => format!(" {file}:{line}"),
            (Some(file), None) => format!(" {file}"),
            (None, _) => String::new(),
        };
        let fix = self.fix.as_ref().map(|fix| format!(" Fix: {fix}")).unwrap_or_default();
        let line = format!("{}{place}: {}{fix}", self.severity, self.issue);
        f.write_str(&line.replace('\n', " "))
    }
}

impl Form {
    /// How to write it, for the prompt and for the agent that got it wrong.
    pub fn instructions(self) -> String {
        let (example, rules) = match self {
            Self::Review | Self::Verdict => (
                r#"{"findings": [{"severity": "<HIGH, MEDIUM or LOW>", "issue": "<what is wrong>", "file": "<relative path>", "line": 1, "fix": "<what to do>"}], "verdict": "<pass or fail>"}"#,
                "HIGH means that the work can't be accepted as it is, and fails it. With nothing to report, give an empty list.",
            ),
            Self::Ballot => (
                r#"{"ballot": {"question": "<what is in dispute>", "options": ["<one position>", "<another position>"]}}"#,
                "If nothing that matters is in dispute, give an empty list of options.",
            ),
            Self::Sides => (
                r#"{"ballot": {"question": "<what is to be decided>", "options": ["<one position>", "<another position>"]}}"#,
                "Give exactly two options.",
            ),
            Self::Vote { .. } => (
                r#"{"vote": {"option": "<its number>", "reason": "<why>"}}"#,
                "Choose exactly one option.",
            ),
            Self::Ruling { forced } => (
                r#"{"vote": {"option": "<1 or 2>", "reason": "<why>", "uncertainty": "<low, medium or high>"}}"#,
                match forced {
                    true => "You must choose a side, and rate your uncertainty.",
                    false => "If neither side has made its case, give \"tie\" as the option.",
                },
            ),
            Self::Score => (
                r#"{"vote": {"verdict": "<pass or fail>", "score": "<a number from 0 to 1>", "issues": ["<where, what is wrong, and what to do>"], "risk": "<low, medium or high>"}}"#,
                "Begin an issue that must not ship with `HIGH:`. With nothing to fix, give an empty list.",
            ),
            Self::Proposal => (
                r#"{"decision": {"action": "<proceed, iterate, escalate or abort>", "reason": "<why>", "backlog": ["<an item that can wait>"]}}"#,
                "With nothing deferred, give an empty backlog.",
            ),
            Self::Rating => (
                r#"{"rating": {"complexity": "<low, medium or high>", "stakes": "<low, medium or high>", "compliance": "<low, medium or high>", "reason": "<why>"}}"#,
                "Rate all three.",
            ),
            Self::Weights => (
                r#"{"weights": [{"validator": "<its name>", "weight": "<a number>"}]}"#,
                "A validator that is left out has the weight 1.",
            ),
        };
        format!(
            "End your final reply with one object of this form. {rules}\n\n```json\n{example}\n```"
        )
    }

    /// The error says what is wrong, for the agent to mend.
    pub fn read(self, text: &str) -> Result<Statement, String> {
        self.find(text).map_err(|cause| format!("{cause}. {}", self.instructions()))
    }

    fn find(self, text: &str) -> Result<Statement, String> {
        let spans = scan(text);
        let mut from = 0;
        // Were a broken answer passed over, a sample that the reply quotes could stand in for it.
        for read in spans
            .iter()
            .filter(|span| !matches!(span.kind, Kind::Broken { .. }))
            .map(|span| span.range.clone())
            .chain(std::iter::once(text.len()..text.len()))
        {
            if self.keys().iter().any(|key| text[from..read.start].contains(&format!("\"{key}\":")))
            {
                return Err("The JSON of the answer is broken".into());
            }
            from = read.end;
        }
        let meant = spans.iter().filter_map(|span| Some((span, object(span)?)));
        let meant: Vec<_> = meant.filter(|(_, object)| self.is_meant(object)).collect();
        if meant.len() > MAX_ANSWERS {
            return Err("The reply holds too many answers".into());
        }
        let own = meant.into_iter().filter(|(span, _)| !is_quoted(&text[..span.range.start]));
        let mut objects = own.map(|(_, object)| object);
        let first = objects.next().ok_or("The reply lacks the JSON object that it owes")?;
        let statement = self.parse(first)?;
        if objects.any(|other| self.parse(other).as_ref() != Ok(&statement)) {
            return Err("The reply holds two different answers".into());
        }
        Ok(statement)
    }

    fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Review | Self::Verdict => &["findings", "verdict", "vote"],
            Self::Ballot | Self::Sides => &["ballot"],
            Self::Vote { .. } | Self::Ruling { .. } | Self::Score => &["vote"],
            Self::Proposal => &["decision"],
            Self::Rating => &["rating"],
            Self::Weights => &["weights"],
        }
    }

    fn is_meant(self, object: &Object) -> bool {
        object.keys().any(|key| self.keys().contains(&key))
    }

    fn parse(self, object: &Object) -> Result<Statement, String> {
        match self {
            Self::Review | Self::Verdict => {
                review(object, self == Self::Verdict).map(Statement::Review)
            }
            Self::Ballot | Self::Sides => {
                self.ballot(inner(object, "ballot")?).map(Statement::Ballot)
            }
            Self::Vote { .. } | Self::Ruling { .. } => {
                self.vote(inner(object, "vote")?).map(Statement::Vote)
            }
            Self::Score => consensus::score(inner(object, "vote")?, object).map(Statement::Score),
            Self::Proposal => {
                consensus::proposal(inner(object, "decision")?).map(Statement::Proposal)
            }
            Self::Rating => consensus::rating(inner(object, "rating")?).map(Statement::Rating),
            Self::Weights => consensus::weights(object).map(Statement::Weights),
        }
    }

    fn ballot(self, object: &Object) -> Result<Ballot, String> {
        let Some(Json::List(listed)) = only(object, "options")? else {
            return Err("`options` must be a list".into());
        };
        let options: Option<Vec<_>> = listed.iter().map(words).collect();
        let options = options.ok_or("Each option must be a sentence of your own")?;
        match (self, options.len()) {
            (_, 2) | (Self::Ballot, 0 | 3..=MAX_OPTIONS) => {
                Ok(Ballot { question: field(object, "question").unwrap_or_default(), options })
            }
            (_, size) => Err(format!("A ballot can't have {}", crate::text::count(size, "option"))),
        }
    }

    fn vote(self, object: &Object) -> Result<Vote, String> {
        let options = if let Self::Vote { options } = self { options } else { 2 };
        let option = match only(object, "option")?.and_then(scalar) {
            Some(tie)
                if tie.eq_ignore_ascii_case("tie") && self == (Self::Ruling { forced: false }) =>
            {
                None
            }
            written => {
                let number = written.and_then(|number| number.parse::<usize>().ok());
                let number = number.filter(|number| (1..=options).contains(number));
                Some(number.ok_or(format!("`option` must be a number from 1 to {options}"))? - 1)
            }
        };
        let uncertainty = object.get("uncertainty").and_then(level);
        if self == (Self::Ruling { forced: true }) && uncertainty.is_none() {
            return Err("`uncertainty` must be low, medium or high".into());
        }
        Ok(Vote { option, reason: field(object, "reason").unwrap_or_default(), uncertainty })
    }

    /// The reply's prose, without the object that [`Form::read`] reads.
    pub fn strip(self, text: &str) -> String {
        let text = super::prose(text);
        let spans = scan(&text);
        let meant =
            spans.iter().rfind(|span| object(span).is_some_and(|object| self.is_meant(object)));
        let Some(Span { range, .. }) = meant else { return text };
        let (before, after) = (text[..range.start].trim_end(), text[range.end..].trim_start());
        let fenced =
            before.trim_end_matches("json").strip_suffix("```").zip(after.strip_prefix("```"));
        let (before, after) = fenced.unwrap_or((before, after));
        [before.trim(), after.trim()].join("\n\n").trim().to_owned()
    }
}

/// Whether what follows is in a quotation, inline code, a line of a diff, or a listing that isn't JSON.
fn is_quoted(before: &str) -> bool {
    let (earlier, line) = before.rsplit_once('\n').unwrap_or(("", before));
    let fences = earlier.lines().filter_map(|line| line.trim().strip_prefix("```"));
    let open = fences.fold(None, |open: Option<&str>, language| open.xor(Some(language)));
    let language = open.unwrap_or_default().trim_matches(['`', ' ']).to_lowercase();
    let is_listing = !(language.is_empty() || language.starts_with("json"));
    let is_inline = line.ends_with('`') && !line.ends_with("```");
    let is_diff = line.starts_with('+') || (open.is_some() && line.starts_with('-'));
    is_listing || is_inline || is_diff || line.trim_start().starts_with('>')
}

fn object(span: &Span) -> Option<&Object> {
    match &span.kind {
        Kind::Data(object) => Some(object),
        Kind::Message(message) => Some(&message.object),
        _ => None,
    }
}

pub(super) fn only<'a>(object: &'a Object, key: &str) -> Result<Option<&'a Json>, String> {
    let mut values = object.all(key);
    let first = values.next();
    if values.any(|other| Some(other) != first) {
        Err(format!("`{key}` is given twice"))
    } else {
        Ok(first)
    }
}

fn inner<'a>(object: &'a Object, key: &str) -> Result<&'a Object, String> {
    match only(object, key)? {
        Some(Json::Object(inner)) => Ok(inner),
        _ => Err(format!("`{key}` must be an object")),
    }
}

fn review(object: &Object, decides: bool) -> Result<Review, String> {
    let vote = inner(object, "vote").ok().map(|vote| only(vote, "verdict")).transpose()?.flatten();
    let verdict = only(object, "verdict")?.or(vote);
    let failed =
        match verdict.map(|verdict| verdict.text().unwrap_or_default().to_lowercase()).as_deref() {
            None | Some("pass" | "approve") => false,
            Some("fail" | "block") => true,
            Some(_) => return Err("`verdict` must be pass or fail".into()),
        };
    let findings = match only(object, "findings")? {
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
        severity: only(object, "severity")?
            .and_then(level)
            .ok_or("`severity` must be HIGH, MEDIUM or LOW")?,
        issue: field(object, "issue").ok_or("Each finding needs an `issue`")?,
        file: field(object, "file").map(|file| file.trim_start_matches("./").to_owned()),
        line: line.filter(|line| *line > 0),
        fix: field(object, "fix"),
    })
}

pub(super) fn level(value: &Json) -> Option<Level> {
    match value.text()?.to_lowercase().as_str() {
        "critical" | "high" => Some(Level::High),
        "medium" => Some(Level::Medium),
        "low" => Some(Level::Low),
        _ => None,
    }
}

pub(super) fn scalar(value: &Json) -> Option<&str> {
    if let Json::Number(number) = value { Some(number) } else { value.text() }
}

pub(super) fn field(object: &Object, key: &str) -> Option<String> {
    object.get(key).and_then(words)
}

/// Text, unless it is a `<placeholder>` of the instructions.
pub(super) fn words(value: &Json) -> Option<String> {
    let is_placeholder = |text: &str| {
        text.starts_with('<')
            && [Form::Review, Form::Ballot, Form::Score, Form::Proposal]
                .iter()
                .any(|form| form.instructions().contains(text))
    };
    Some(cut_middle(value.text().filter(|text| !is_placeholder(text))?, FIELD_BYTES).into_owned())
}
