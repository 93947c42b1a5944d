//! The kinds of structured output that a step can be required to give, and how that output is found
//! in a reply.
//!
//! Nothing is guessed. Output that is missing, broken, or given twice in different ways is refused.

pub(super) mod ballot;
pub(super) mod consensus;
pub(super) mod fields;
pub(super) mod review;

use serde::{Deserialize, Serialize};

use self::consensus::{Proposal, Rating, Score, Weights};
use self::fields::inner;
use self::review::review;
use super::json::Object;
use super::scan::{Span, SpanKind, scan};
use super::{Ballot, Review, Vote};

/// The most objects in a reply that may look like the output, including quoted ones.
const MAX_ANSWERS: usize = 50;

/// The kind of structured output that a reply must contain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputSchema {
    /// A list of findings, with an optional verdict.
    Review,
    /// A review that decides whether the work continues. Leaving out the verdict is not a pass.
    Verdict,
    /// The options to vote on, or none if nothing is in dispute.
    Ballot,
    /// A ballot with exactly two options.
    Sides,
    /// A vote for one of this many options.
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

/// The structured output that was read from a reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StructuredOutput {
    Review(Review),
    Ballot(Ballot),
    Vote(Vote),
    Score(Score),
    Proposal(Proposal),
    Rating(Rating),
    Weights(Weights),
}

impl OutputSchema {
    /// Explains how to write this output. It goes into the prompt, and into the error for an agent
    /// that got it wrong.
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
                if forced {
                    "You must choose a side, and rate your uncertainty."
                } else {
                    "If neither side has made its case, give \"tie\" as the option."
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

    /// Finds and parses the output in a reply. The error tells the agent what to correct.
    pub fn read(self, text: &str) -> Result<StructuredOutput, String> {
        self.find(text).map_err(|cause| format!("{cause}. {}", self.instructions()))
    }

    fn find(self, text: &str) -> Result<StructuredOutput, String> {
        let spans = scan(text);
        // If broken output were ignored, a sample that the reply quotes could be taken for it.
        if self.has_key_outside_objects(text, &spans) {
            return Err("The JSON of the answer is broken".into());
        }
        let candidates = spans.iter().filter_map(|span| Some((span, object(span)?)));
        let candidates: Vec<_> =
            candidates.filter(|(_, object)| self.has_schema_key(object)).collect();
        if candidates.len() > MAX_ANSWERS {
            return Err("The reply holds too many answers".into());
        }
        let unquoted =
            candidates.into_iter().filter(|(span, _)| !is_quoted(&text[..span.range.start]));
        let mut objects = unquoted.map(|(_, object)| object);
        let first = objects.next().ok_or("The reply lacks the required JSON object")?;
        let output = self.parse(first)?;
        if objects.any(|other| self.parse(other).as_ref() != Ok(&output)) {
            return Err("The reply holds two different answers".into());
        }
        Ok(output)
    }

    /// Whether one of this schema's keys occurs in prose or in an object that can't be parsed.
    fn has_key_outside_objects(self, text: &str, spans: &[Span]) -> bool {
        let has_key =
            |part: &str| self.keys().iter().any(|key| part.contains(&format!("\"{key}\":")));
        let mut from = 0;
        for span in spans.iter().filter(|span| !matches!(span.kind, SpanKind::Broken { .. })) {
            if has_key(&text[from..span.range.start]) {
                return true;
            }
            from = span.range.end;
        }
        has_key(&text[from..])
    }

    /// The top-level keys that mark an object as output of this schema.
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

    fn has_schema_key(self, object: &Object) -> bool {
        object.keys().any(|key| self.keys().contains(&key))
    }

    fn parse(self, object: &Object) -> Result<StructuredOutput, String> {
        match self {
            Self::Review | Self::Verdict => {
                review(object, self == Self::Verdict).map(StructuredOutput::Review)
            }
            Self::Ballot | Self::Sides => {
                self.ballot(inner(object, "ballot")?).map(StructuredOutput::Ballot)
            }
            Self::Vote { .. } | Self::Ruling { .. } => {
                self.vote(inner(object, "vote")?).map(StructuredOutput::Vote)
            }
            Self::Score => {
                consensus::score(inner(object, "vote")?, object).map(StructuredOutput::Score)
            }
            Self::Proposal => {
                consensus::proposal(inner(object, "decision")?).map(StructuredOutput::Proposal)
            }
            Self::Rating => {
                consensus::rating(inner(object, "rating")?).map(StructuredOutput::Rating)
            }
            Self::Weights => consensus::weights(object).map(StructuredOutput::Weights),
        }
    }

    /// The reply's prose, without the object that [`Self::read`] reads.
    pub fn strip(self, text: &str) -> String {
        let text = super::prose(text);
        let spans = scan(&text);
        let candidates = spans
            .iter()
            .rfind(|span| object(span).is_some_and(|object| self.has_schema_key(object)));
        let Some(Span { range, .. }) = candidates else { return text };
        let (before, after) = (text[..range.start].trim_end(), text[range.end..].trim_start());
        let (before, after) = match (
            before.trim_end_matches("json").strip_suffix("```"),
            after.strip_prefix("```"),
        ) {
            (Some(before_fence), Some(after_fence)) => (before_fence, after_fence),
            _ => (before, after),
        };
        [before.trim(), after.trim()].join("\n\n").trim().to_owned()
    }
}

/// Whether the text that follows `before` is in a quotation, inline code, a line of a diff, or a
/// code block that isn't JSON.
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
        SpanKind::Data(object) => Some(object),
        SpanKind::HubMessage(message) => Some(&message.object),
        SpanKind::Thought | SpanKind::Quote { .. } | SpanKind::Broken { .. } => None,
    }
}
