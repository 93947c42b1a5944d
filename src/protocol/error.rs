//! The errors for a reply that the hub can't act on. Each says what to do instead.

use super::{MAX_BYTES, MAX_ENTRIES, MAX_NESTING, MAX_PASTED_BYTES};
use crate::text;

/// Why the hub can't act on a reply. The message is addressed to the agent, except for
/// [`Self::Pasted`].
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ReplyError {
    #[error("Your reply was empty. Reply with your result, or say what stopped you.")]
    Empty,
    #[error("Your reply is larger than {} MiB. Put long output in a file, and reply with a summary.", MAX_BYTES >> 20)]
    TooLarge,
    #[error(
        "Your reply nests JSON more than {MAX_NESTING} levels deep. Send it again without that nesting."
    )]
    TooDeep,
    #[error(
        "Your reply was cut short, so nothing in it was carried out. Send it again, shorter, and close every JSON object."
    )]
    CutShort,
    #[error(
        "The JSON in your reply can't be used: {0}. Nothing was carried out. \
         Send the whole reply again with that corrected, or without the JSON if you didn't mean it for the hub."
    )]
    Malformed(String),
    #[error(
        "There is no agent named {name}, so nothing was dispatched. Send the request again, choosing from: {}.",
        .valid.join(", ")
    )]
    UnknownAgent {
        name: String,
        /// The names that the agent may use, with the most similar one first.
        valid: Vec<String>,
    },
    #[error(
        "Your request has a cycle ({}), so none of those could start and nothing was dispatched. \
         Send it again without one of those dependencies.",
        .0.join(" waits for ")
    )]
    Cycle(Vec<String>),
    #[error(
        "Your reply holds two different delegation requests, so neither was dispatched. \
         Send one request, with every entry in its `agents`."
    )]
    TwoRequests,
    #[error(
        "Your reply repeats the placeholders of the example, so nothing was carried out. \
         Replace each <…> with real names and words for this task, or leave the JSON out."
    )]
    Echo,
    #[error(
        "Your request has {0} entries, and the limit is {MAX_ENTRIES}. Merge some, or ask for the rest in a later turn."
    )]
    TooManyEntries(usize),
    #[error(
        "You can't delegate in this step, so nothing was dispatched. \
         Do the work yourself, and reply with the result and no delegation_request."
    )]
    MayNotDelegate,
    #[error(
        "Your reply holds a tool call as text, so nothing was run. Call the tool through the \
         tool-calling interface. If that was only an example, send your result again without it."
    )]
    ToolCallAsText,
    /// An error of [`read_pasted`](super::read_pasted), which is worded for the operator.
    #[error("{}", .0.for_operator())]
    Pasted(Box<ReplyError>),
}

impl ReplyError {
    pub(super) fn unknown_agent<'a>(
        name: &str,
        valid: impl IntoIterator<Item = &'a String>,
    ) -> Self {
        let wanted = text::headline(name, NAME_WIDTH).to_lowercase();
        let likeness = |candidate: &str| strsim::jaro(&wanted, &candidate.to_lowercase());
        let mut valid: Vec<_> = valid.into_iter().cloned().collect();
        valid.sort_by(|a, b| likeness(b).total_cmp(&likeness(a)).then_with(|| a.cmp(b)));
        valid.dedup();
        Self::UnknownAgent { name: quote_briefly(name), valid }
    }

    /// A syntax error at byte `at` of `reply`. An agent can't count lines, so the message quotes
    /// the text there too.
    pub(super) fn syntax(reply: &str, at: usize, expected: &str) -> Self {
        let before = &reply[..at];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let line = before.matches('\n').count() + 1;
        let column = before[line_start..].chars().count() + 1;
        let near = quote_briefly(
            &reply[reply.floor_char_boundary(at.saturating_sub(NAME_WIDTH / 2)).max(line_start)..],
        );
        Self::Malformed(format!("expected {expected} at line {line}, column {column}, near {near}"))
    }

    fn for_operator(&self) -> String {
        match self {
            Self::Empty | Self::ToolCallAsText => "The text holds no delegation request. Paste the whole reply, with JSON such as \
                 {\"delegation_request\": {\"agent\": \"backend\", \"prompt\": \"Add a health check\"}}"
                .to_owned(),
            Self::TooLarge => format!("The text is larger than {} MiB. Paste only the request.", MAX_PASTED_BYTES >> 20),
            Self::TooDeep => format!("The text nests JSON more than {MAX_NESTING} levels deep. Paste only the request."),
            Self::CutShort => "The request's JSON never closes. Copy it again, up to its last brace.".to_owned(),
            Self::Malformed(problem) => format!("The request can't be read: {problem}. Correct that and try again."),
            Self::UnknownAgent { name, valid } => {
                format!("There is no agent named {name}. Change the request to use one of: {}.", valid.join(", "))
            }
            Self::Cycle(agents) => {
                format!("The request has a cycle: {}. Remove one of those from `depends_on`.", agents.join(" waits for "))
            }
            Self::TwoRequests => "The text holds two different requests. Paste only the one to carry out.".to_owned(),
            Self::Echo => "The request is only an example. Replace each <…> with a real name or prompt.".to_owned(),
            Self::TooManyEntries(count) => {
                format!("The request has {count} entries, and the limit is {MAX_ENTRIES}. Split it in two.")
            }
            Self::MayNotDelegate => "There are no agents to delegate to. `harness-tui validate` says why.".to_owned(),
            Self::Pasted(cause) => cause.for_operator(),
        }
    }
}

/// How many characters of a name an error quotes.
const NAME_WIDTH: usize = 60;

/// Quotes an agent's words for a message, as one short line without control characters.
pub(super) fn quote_briefly(words: &str) -> String {
    format!("`{}`", text::escape_controls(&text::headline(words, NAME_WIDTH)))
}
