//! Finds everything in a reply that is not plain prose, in one pass.

use std::collections::HashSet;
use std::ops::Range;

use super::json::{self, JsonError, ParsedObject};
use super::message::{HubMessage, KEYS, REQUEST, RESULTS};

const THOUGHT_TAGS: &[&str] = &["think", "thinking", "thought", "reasoning", "scratchpad"];
const QUOTE_TAGS: &[&str] = &[
    "tool_response",
    "tool_responses",
    "tool_result",
    "tool_results",
    "tool_use_result",
    "tool_output",
    "function_response",
    "function_result",
    "function_results",
    "function_output",
    RESULTS,
];

/// A part of a reply that is not plain prose.
#[derive(Debug)]
pub struct Span {
    pub range: Range<usize>,
    pub kind: SpanKind,
}

/// What a [`Span`] contains.
#[derive(Debug)]
pub enum SpanKind {
    Thought,
    /// The output of a tool or of other agents, which the agent only repeats.
    Quote {
        holds_request: bool,
    },
    HubMessage(HubMessage),
    /// A complete object that is not meant for the hub.
    Data(json::Object),
    /// An object that is meant for the hub, but has a syntax error at the offset `at`.
    Broken {
        topic: Topic,
        error: JsonError,
        at: usize,
    },
}

/// What a broken object was meant to be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topic {
    Request,
    Question,
    Notes,
    /// The object ends too early to tell.
    Unknown,
}

/// The spans of `text`, in order and without overlap.
pub fn scan(text: &str) -> Vec<Span> {
    let lower = text.to_ascii_lowercase();
    let mut scanner = Scanner {
        text,
        lower: &lower,
        spans: Vec::new(),
        unclosed: HashSet::new(),
        last_failure: None,
    };
    let mut at = 0;
    while let Some(byte) = lower.as_bytes().get(at) {
        let end = match byte {
            b'<' => scanner.tag(at),
            b'{' => scanner.object(at),
            b'd' => scanner.loose_request(at),
            _ => None,
        };
        at = end.unwrap_or(at + 1);
    }
    for span in &mut scanner.spans {
        if let SpanKind::Quote { holds_request } = &mut span.kind {
            *holds_request = lower[span.range.clone()].contains(REQUEST);
        }
    }
    scanner.spans
}

/// The state of a scan. Each scanning method looks at one offset and, if something starts there,
/// returns the offset at which to continue.
struct Scanner<'a> {
    text: &'a str,
    /// `text` in lower case, with the same offsets.
    lower: &'a str,
    spans: Vec<Span>,
    /// The tags that don't close in the rest of the text, so that the search isn't repeated.
    unclosed: HashSet<&'static str>,
    /// The last object that failed to parse, up to its error. It may still turn out to be a
    /// request.
    last_failure: Option<(Range<usize>, JsonError)>,
}

impl Scanner<'_> {
    /// Scans a tag that opens or closes a block of thinking or of quoted output.
    fn tag(&mut self, start: usize) -> Option<usize> {
        let (before, rest) = (&self.lower[..start], &self.lower[start + 1..]);
        let (closes, rest) = rest.strip_prefix('/').map_or((false, rest), |rest| (true, rest));
        let (name, rest) = THOUGHT_TAGS.iter().chain(QUOTE_TAGS).find_map(|&name| {
            let rest = rest.strip_prefix(name)?;
            (rest.starts_with('>') || !closes && rest.starts_with(' ')).then_some((name, rest))
        })?;
        if is_quoted(before, &rest[1..]) {
            return None;
        }
        let kind = if THOUGHT_TAGS.contains(&name) {
            SpanKind::Thought
        } else {
            SpanKind::Quote { holds_request: false }
        };
        let closer = format!("</{name}>");

        if closes {
            // A closing tag without an opening one. Either the chat template opened the block, or
            // an earlier closing tag inside the block ended it too soon.
            let earlier = self.spans.iter().rfind(|span| match span.kind {
                SpanKind::Thought => matches!(kind, SpanKind::Thought),
                SpanKind::Quote { .. } => matches!(kind, SpanKind::Quote { .. }),
                SpanKind::HubMessage(_) | SpanKind::Data(_) | SpanKind::Broken { .. } => false,
            });
            return self
                .push(earlier.map_or(0, |span| span.range.start)..start + closer.len(), kind);
        }
        let mut closers =
            self.lower[start..].match_indices(&closer).map(|(offset, _)| start + offset);
        if !self.unclosed.contains(name)
            && let Some(at) =
                closers.find(|&at| !is_quoted(&self.lower[..at], &self.lower[at + closer.len()..]))
        {
            return self.push(start..at + closer.len(), kind);
        }
        self.unclosed.insert(name);
        // In the middle of a sentence, a tag that never closes is only being talked about.
        let opens_block = rest[1..].trim_start_matches(' ').starts_with(['{', '\n', '\r']);
        if starts_line(before) || opens_block {
            self.push(start..self.text.len(), kind)
        } else {
            None
        }
    }

    fn object(&mut self, start: usize) -> Option<usize> {
        let Some(ParsedObject { object, end, keys }) = json::object_at(self.text, start) else {
            return self.first_key_cut_off(start);
        };
        let has = |key: &str| keys.iter().any(|read| read == key);
        let before = &self.text[..start];
        let mid_sentence = before
            .strip_suffix('`')
            .is_some_and(|prose| !prose.ends_with('`') && !starts_line(prose));
        let error = match object {
            Ok(object) if has(RESULTS) && object.get(REQUEST).is_none() => {
                return self.push(start..end, SpanKind::Quote { holds_request: false });
            }
            Ok(object) => {
                let kind = HubMessage::of(object, mid_sentence)
                    .map_or_else(SpanKind::Data, SpanKind::HubMessage);
                return self.push(start..end, kind);
            }
            Err(error) => error,
        };
        if has(RESULTS) && !has(REQUEST) {
            return self.push(
                start..self.block_end(start).max(end),
                SpanKind::Quote { holds_request: false },
            );
        }

        let ours = !mid_sentence && keys.iter().all(|key| KEYS.contains(&key.as_str()));
        let unclosed = error == JsonError::Unclosed;
        // An error after a string, such as an unescaped quote, suggests a real attempt. A sketch
        // like `{"question": string}` fails elsewhere.
        let attempted = ours && (unclosed || self.text[..end].trim_end().ends_with('"'));
        let mut mentions = self.lower[start..end].match_indices(REQUEST);
        let topic = if mentions.any(|(offset, _)| self.is_request_key(start + offset))
            || has(REQUEST) && unclosed
        {
            Topic::Request
        } else if attempted && has("question") {
            Topic::Question
        } else if ours && has("plan") && unclosed || error == JsonError::TooDeep {
            Topic::Request
        } else if attempted && (has("notes") || has("decisions")) {
            Topic::Notes
        } else {
            // A quote left open in prose runs on to the first quote of the next real object.
            let swallowed = self.text[start + 1..end].strip_suffix('"').map(str::trim_end);
            if let Some(prose) = swallowed.and_then(|rest| rest.strip_suffix('{'))
                && prose.trim_end_matches(' ').ends_with('\n')
            {
                return Some(start + 1 + prose.len());
            }
            self.last_failure = Some((start..end, error));
            return Some(end);
        };
        // Broken notes don't make a reply unusable, so the text after their error is still scanned.
        let past = if topic == Topic::Notes { end } else { self.block_end(start).max(end) };
        self.last_failure = if topic == Topic::Notes { Some((start..end, error)) } else { None };
        self.push(start..past, SpanKind::Broken { topic, error, at: end })
    }

    /// Scans an object that is cut off inside its first key, like `{"deleg`.
    fn first_key_cut_off(&mut self, start: usize) -> Option<usize> {
        let begun = self.lower[start + 1..].trim_start().strip_prefix('"')?;
        let begun = begun.strip_suffix('"').unwrap_or(begun);
        let key = KEYS.into_iter().find(|key| !begun.is_empty() && key.starts_with(begun))?;
        let topic = if key == REQUEST && begun.len() > "de".len() {
            Topic::Request
        } else {
            Topic::Unknown
        };
        let end = self.text.len();
        self.push(start..end, SpanKind::Broken { topic, error: JsonError::Unclosed, at: end })
    }

    /// Scans the request's key where it occurs outside any object that can be parsed.
    fn loose_request(&mut self, at: usize) -> Option<usize> {
        if !self.lower[at..].starts_with(REQUEST) || !self.is_request_key(at) {
            return None;
        }
        let same_paragraph =
            |(range, _): &(Range<usize>, JsonError)| !self.text[range.end..at].contains("\n\n");
        let (start, error, error_at) = match self.last_failure.take().filter(same_paragraph) {
            Some((range, error)) => (range.start, error, range.end),
            None => (
                at,
                JsonError::Expected("a JSON object, with its keys and strings in double quotes"),
                at,
            ),
        };
        self.push(
            start..self.block_end(at),
            SpanKind::Broken { topic: Topic::Request, error, at: error_at },
        )
    }

    /// Whether the word at `at` introduces a request, in any notation, and isn't just mentioned.
    fn is_request_key(&self, at: usize) -> bool {
        const QUOTES: [char; 4] = ['"', '\'', '“', '”'];
        let (before, after) = (&self.lower[..at], &self.lower[at + REQUEST.len()..]);
        let in_object =
            before.strip_suffix(QUOTES).unwrap_or(before).trim_end().ends_with(['{', ',']);
        let quoted = after.starts_with(QUOTES);
        let after = after.strip_prefix(QUOTES).unwrap_or(after).trim_start();
        let (colon, value) = after
            .strip_prefix([':', '='])
            .map_or((false, after), |value| (true, value.trim_start()));
        match value.strip_prefix(['{', '[']) {
            Some(inside) => {
                let signs_of_a_key =
                    [in_object, quoted, colon].into_iter().filter(|&sign| sign).count();
                signs_of_a_key >= 2 && !self.starts_with_ellipsis(self.lower.len() - inside.len())
            }
            None => {
                colon
                    && ["agent:", "agents:", "- agent:", "type:"]
                        .iter()
                        .any(|yaml| value.starts_with(yaml))
            }
        }
    }

    /// Whether an ellipsis follows. It marks a sketch of JSON, as opposed to an attempt at it.
    fn starts_with_ellipsis(&self, at: usize) -> bool {
        let rest = self.text[at..].trim_start();
        rest.starts_with("...") || rest.starts_with('…')
    }

    /// The offset just past the brace that matches the first one from `start`. Quotes are ignored,
    /// because in broken JSON they may not pair up.
    fn block_end(&self, start: usize) -> usize {
        let mut depth = 0_isize;
        let last = self.text[start..].match_indices(['{', '}']).find(|&(_, brace)| {
            depth += if brace == "{" { 1 } else { -1 };
            depth <= 0
        });
        last.map_or(self.text.len(), |(offset, _)| start + offset + 1)
    }

    /// Adds a span in place of those that it covers.
    fn push(&mut self, mut range: Range<usize>, kind: SpanKind) -> Option<usize> {
        while let Some(covered) = self.spans.pop_if(|span| span.range.end > range.start) {
            range.start = range.start.min(covered.range.start);
        }
        let end = range.end;
        self.spans.push(Span { range, kind });
        Some(end)
    }
}

/// Whether the text between `before` and `after` is in quotes, as in "the `</think>` tag".
fn is_quoted(before: &str, after: &str) -> bool {
    !before.ends_with("```")
        && ['`', '"', '\'']
            .into_iter()
            .any(|quote| before.ends_with(quote) && after.starts_with(quote))
}

fn starts_line(before: &str) -> bool {
    before.trim_end_matches([' ', '\t', '\u{feff}']).chars().next_back().is_none_or(|c| c == '\n')
}
