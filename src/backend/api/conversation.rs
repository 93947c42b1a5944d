//! A conversation with a model, in a form that is independent of the protocol.
//!
//! The serialized forms here are part of the journal's format.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::backend::Exchange;
use crate::backend::turn_context::IMAGES_DROPPED;
use crate::turn::Content;
use crate::turn::{Image, Todo};

/// An image counts as this much text. Vendors scale one down to about 1,600 tokens.
const IMAGE_BYTES: usize = 6000;

/// Begins a turn whose saved conversation may still say that a background job is running.
pub const JOBS_HAVE_ENDED: &str = "All background jobs that you started before this message have \
    ended, and files that you kept in $TMPDIR may be gone. Start a job again if you still need \
    it. New jobs are numbered from 1.";

/// One message of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    User(Content),
    Assistant(AssistantMessage),
    /// One result for each call of the message before.
    Tools {
        results: Vec<ToolResult>,
    },
    /// A summary that replaces all messages before it. It is sent as a user message.
    Summary {
        text: String,
        /// The user's messages that `text` quotes, which the next summary has to quote again.
        requests: Vec<String>,
        /// The to-do list that `text` quotes, for the next summary.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        todos: Vec<Todo>,
        /// Whether the replaced messages started a job after the last [`JOBS_HAVE_ENDED`].
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        has_started_job: bool,
    },
}

/// What one model call produced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AssistantMessage {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub thoughts: Vec<ReasoningBlock>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
}

/// A piece of reasoning that the API wants back as it was given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReasoningBlock {
    Text(String),
    Signature(String),
    /// An encrypted block.
    Opaque(Value),
    /// One of the `reasoning_details` of OpenRouter and its like.
    Detail(Value),
    /// An output item of the Responses API. Its messages are among these, because the API refuses
    /// one that comes back without the reasoning before it.
    Item(Value),
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// The arguments, as an object. Until the call has been checked, this may be a string with
    /// whatever the model sent instead.
    pub input: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<Signature>,
}

/// The thought signature of a tool call. Gemini refuses one of its calls that is sent back without
/// it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Signature {
    Native(String),
    /// The call's `extra_content`, which holds it under Chat Completions.
    Extra(Map<String, Value>),
}

/// The output of one tool call, as the model gets it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub id: String,
    pub name: String,
    pub output: String,
    pub failed: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

impl ToolResult {
    /// The output, with a prefix if the call failed, for a protocol that has no field to say so.
    pub fn output_with_status(&self) -> String {
        if self.failed { format!("Error: {}", self.output) } else { self.output.clone() }
    }
}

/// The messages of the earlier turns and of this one, from the latest summary on.
pub struct Conversation {
    pub messages: Vec<Message>,
    /// Where this turn's messages begin.
    start: usize,
    ids: HashSet<String>,
}

impl Conversation {
    pub fn new(history: Vec<Exchange>, prompt: Content) -> Self {
        let mut messages: Vec<Message> = history.into_iter().flat_map(restore).collect();
        let summary =
            messages.iter().rposition(|message| matches!(message, Message::Summary { .. }));
        messages.drain(..summary.unwrap_or(0));
        let ids = messages.iter().flat_map(Message::calls).map(|call| call.id.clone()).collect();
        let start = messages.len();
        if has_started_job(&messages) {
            messages.push(Message::User(JOBS_HAVE_ENDED.into()));
        }
        messages.push(Message::User(prompt));
        Self { messages, start, ids }
    }

    /// Makes the id of `call` unique. Some servers repeat or omit ids, and APIs refuse such calls
    /// as input.
    pub fn assign_unique_id(&mut self, call: &mut ToolCall) {
        let stem = if call.id.is_empty() { "call_".to_owned() } else { call.id.clone() };
        let mut number = self.ids.len();
        while call.id.is_empty() || !self.ids.insert(call.id.clone()) {
            call.id = format!("{stem}{number}");
            number += 1;
        }
    }

    /// Drops all reasoning, and says whether there was any.
    pub fn drop_reasoning(&mut self) -> bool {
        let mut any = false;
        for message in &mut self.messages {
            if let Message::Assistant(assistant_message) = message {
                any |= !std::mem::take(&mut assistant_message.thoughts).is_empty();
            }
        }
        any
    }

    /// Replaces each image by a remark, and says whether there was any.
    pub fn drop_images(&mut self) -> bool {
        let mut any = false;
        let mut drop_from = |text: &mut String, images: &mut Vec<Image>| {
            if !images.is_empty() {
                images.clear();
                *text += &format!("\n{IMAGES_DROPPED}");
                any = true;
            }
        };
        for message in &mut self.messages {
            match message {
                Message::User(Content { text, images }) => drop_from(text, images),
                Message::Tools { results } => {
                    for result in results {
                        drop_from(&mut result.output, &mut result.images);
                    }
                }
                Message::Assistant(_) | Message::Summary { .. } => {}
            }
        }
        any
    }

    /// Replaces the first `count` messages by their summary.
    pub fn summarize(&mut self, count: usize, summary: Message) {
        self.messages.splice(..count, [summary]);
        self.start = 0;
    }

    /// This turn's messages, for [`Exchange::conversation`].
    pub fn save(&self) -> Option<String> {
        serde_json::to_string(&self.messages[self.start..]).ok()
    }
}

/// The index at which the newest exchange begins: the model's last message, and all that follows it.
pub fn newest_exchange(messages: &[Message]) -> usize {
    messages.iter().rposition(|message| matches!(message, Message::Assistant(_))).unwrap_or(0)
}

/// Whether the model has started a background job since it was last told that its jobs have ended.
pub fn has_started_job(messages: &[Message]) -> bool {
    let is_notice = |message: &Message| matches!(message, Message::User(content) if content.text == JOBS_HAVE_ENDED);
    let starts_job = |call: &ToolCall| {
        // Some models write the flag as a string, which the Bash tool accepts.
        let in_background = &call.input["run_in_background"];
        call.name == "Bash" && (*in_background == true || *in_background == "true")
    };
    messages.iter().rev().take_while(|message| !is_notice(message)).any(|message| {
        matches!(message, Message::Summary { has_started_job: true, .. })
            || message.calls().iter().any(starts_job)
    })
}

/// The messages of an earlier turn. If this backend didn't save them, they are its prompt and its
/// reply.
fn restore(exchange: Exchange) -> Vec<Message> {
    let saved = exchange.conversation.and_then(|saved| serde_json::from_str(&saved).ok());
    saved.unwrap_or_else(|| {
        let assistant_message =
            AssistantMessage { text: exchange.reply, ..AssistantMessage::default() };
        vec![Message::User(exchange.prompt), Message::Assistant(assistant_message)]
    })
}

impl Message {
    /// The tool calls in this message.
    pub fn calls(&self) -> &[ToolCall] {
        match self {
            Self::Assistant(assistant_message) => &assistant_message.calls,
            Self::User(_) | Self::Tools { .. } | Self::Summary { .. } => &[],
        }
    }

    /// The tool results in this message.
    pub fn results(&self) -> &[ToolResult] {
        match self {
            Self::Tools { results } => results,
            Self::User(_) | Self::Assistant(_) | Self::Summary { .. } => &[],
        }
    }

    /// Whether this is a reply with neither text nor a tool call.
    pub fn is_blank(&self) -> bool {
        let Self::Assistant(AssistantMessage { text, calls, .. }) = self else { return false };
        text.trim().is_empty() && calls.is_empty()
    }

    /// Roughly the bytes that the model has to read.
    pub fn size(&self) -> usize {
        const FRAME: usize = 32;
        match self {
            Self::User(Content { text, images }) => FRAME + text.len() + IMAGE_BYTES * images.len(),
            Self::Summary { text, .. } => FRAME + text.len(),
            Self::Tools { results } => results
                .iter()
                .map(|result| FRAME + result.output.len() + IMAGE_BYTES * result.images.len())
                .sum(),
            Self::Assistant(AssistantMessage { text, thoughts, calls }) => {
                let thoughts = thoughts.iter().map(|thought| match thought {
                    ReasoningBlock::Text(text) => text.len(),
                    ReasoningBlock::Signature(_)
                    | ReasoningBlock::Opaque(_)
                    | ReasoningBlock::Detail(_)
                    | ReasoningBlock::Item(_) => FRAME,
                });
                let calls = calls.iter().map(|call| FRAME + call.input.to_string().len());
                FRAME + text.len() + thoughts.chain(calls).sum::<usize>()
            }
        }
    }
}
