//! OpenAI's Chat Completions, as it and the many compatible servers speak it. genai loses some of
//! their tool calls, and spends several times the CPU on each token.

use serde::Deserialize;
use serde_json::{Value, json};

use super::call::{Completion, Counts, Request, Stop};
use super::conversation::{Message, Said, Signature, Thought, ToolCall};
use super::deltas::{Calls, Details};
use super::endpoint::Endpoint;
use super::error::{CallError, Kind};
use super::lines::{Lines, parse};
use super::progress::Progress;
use crate::backend::loose::Loose as _;
use crate::turn::Usage;

#[derive(Deserialize)]
struct Chunk {
    error: Option<Value>,
    /// Of an error that is sent bare.
    message: Option<Value>,
    choices: Option<Vec<Choice>>,
    usage: Option<Value>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    /// The whole reply, from a server that doesn't stream.
    message: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta {
    /// Text, or from Mistral a list of parts.
    content: Value,
    /// Servers that send this need it back; some others refuse the field.
    reasoning_content: Option<String>,
    reasoning: Value,
    reasoning_details: Value,
    refusal: Option<String>,
    tool_calls: Value,
}

pub async fn complete(
    endpoint: &Endpoint,
    request: &Request<'_>,
    progress: &mut Progress<'_>,
) -> Result<Completion, CallError> {
    let mut lines = Lines::post(endpoint, "chat/completions", &body(request)).await?;
    let (mut draft, mut reason, mut tokens) = (Draft::default(), None, None);
    loop {
        let data = match progress.wait(lines.next_event()).await {
            Ok(Some(data)) if data != "[DONE]" => data,
            // Once the reply is whole, only the count of its tokens can be lost.
            Err(error) if reason.is_none() || error.kind == Kind::Endless => return Err(error),
            _ => break,
        };
        let Chunk { error, message, choices, usage } = parse(&data)?;
        if error.is_some() || message.is_some() && choices.is_none() {
            return Err(CallError::in_stream(&parse(&data)?));
        }
        tokens = usage.as_ref().and_then(counted).or(tokens);
        let Some(choice) = choices.into_iter().flatten().next() else { continue };
        reason = choice.finish_reason.filter(|reason| !reason.is_empty()).or(reason);
        let whole = choice.message.filter(|_| progress.generated == 0);
        if let Some(delta) = choice.delta.or(whole) {
            draft.add(delta, progress).await;
        }
    }
    lines.finish().await;
    Ok(draft.finish(reason.ok_or_else(CallError::cut)?, tokens))
}

/// The reply so far.
#[derive(Default)]
struct Draft {
    text: String,
    reasoning: String,
    refusal: String,
    details: Details,
    calls: Calls,
}

impl Draft {
    async fn add(&mut self, mut delta: Delta, progress: &mut Progress<'_>) {
        self.reasoning.extend(delta.reasoning_content.as_deref());
        self.refusal.extend(delta.refusal.as_deref());
        let (thought, mut said) = delta.take_words();
        said.extend(delta.refusal);
        self.text.push_str(&said);
        for piece in delta.reasoning_details.items() {
            self.details.add(piece);
            // Beside a thought, they only repeat it.
            if thought.is_empty() {
                progress.generated += piece.to_string().len();
            }
        }
        for piece in delta.tool_calls.items() {
            progress.generated += self.calls.add(piece);
        }
        progress.thought(thought).await;
        progress.text(said).await;
    }

    fn finish(self, reason: String, tokens: Option<Usage>) -> Completion {
        let Self { text, reasoning, refusal, details, calls } = self;
        let reasoning = (!reasoning.is_empty()).then_some(Thought::Text(reasoning));
        let thoughts = reasoning.into_iter().chain(details.into_thoughts()).collect();
        let said = Said { text, thoughts, calls: calls.into_calls() };
        let stop =
            if refusal.is_empty() { Stop::named(reason, &said) } else { Stop::Filtered(refusal) };
        Completion { stop, said, tokens }
    }
}

impl Delta {
    /// What the model thought, and what it said.
    fn take_words(&mut self) -> (String, String) {
        let thought = self.reasoning_content.take().filter(|thought| !thought.is_empty());
        let thought = thought.unwrap_or_else(|| text_of(&self.reasoning));
        match self.content.take() {
            Value::String(said) => (thought, said),
            parts => {
                let thinking = parts.items().iter().map(|part| &part["thinking"]);
                (thinking.map(text_of).chain([thought]).collect(), text_of(&parts))
            }
        }
    }
}

fn text_of(content: &Value) -> String {
    match content {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        text => text.text().to_owned(),
    }
}

fn counted(usage: &Value) -> Option<Usage> {
    let cache = &usage["prompt_tokens_details"];
    let counts = Counts {
        prompt: usage["prompt_tokens"].count(),
        output: usage["completion_tokens"].count(),
        total: usage["total_tokens"].count(),
        cache_read: cache["cached_tokens"].count(),
        cache_write: cache["cache_write_tokens"]
            .count()
            .max(cache["cache_creation_tokens"].count()),
    };
    counts.usage()
}

fn body(request: &Request<'_>) -> Value {
    let system = Some(request.system).filter(|system| !system.trim().is_empty());
    let mut messages =
        Vec::from_iter(system.map(|text| json!({"role": "system", "content": text})));
    for message in request.messages.iter().filter(|message| !message.is_blank()) {
        match message {
            Message::User { text } => messages.push(json!({"role": "user", "content": text})),
            Message::Assistant(said) => messages.push(assistant(said)),
            Message::Tools { results } => messages.extend(results.iter().map(|result| {
                json!({"role": "tool", "tool_call_id": result.id, "content": result.flagged()})
            })),
        }
    }
    let mut body = json!({"model": request.model.id, "stream": true, "stream_options": {"include_usage": true}});
    body["messages"] = messages.into();
    if !request.tools.is_empty() {
        body["tools"] = request.functions();
    }
    if let Some(most) = request.model.max_tokens {
        body["max_completion_tokens"] = most.into();
    }
    body
}

fn assistant(Said { text, thoughts, calls }: &Said) -> Value {
    let mut message = json!({"role": "assistant", "content": text});
    if !calls.is_empty() {
        message["tool_calls"] = calls.iter().map(tool_call).collect();
    }
    if let [Thought::Text(reasoning)] | [Thought::Text(reasoning), Thought::Detail(_), ..] =
        thoughts.as_slice()
    {
        message["reasoning_content"] = reasoning.as_str().into();
    }
    let details = Vec::from_iter(thoughts.iter().filter_map(|thought| match thought {
        Thought::Detail(detail) => Some(detail),
        _ => None,
    }));
    if !details.is_empty() {
        message["reasoning_details"] = json!(details);
    }
    message
}

fn tool_call(ToolCall { id, name, input, signature }: &ToolCall) -> Value {
    let function = json!({"name": name, "arguments": input.to_string()});
    let mut call = json!({"type": "function", "id": id, "function": function});
    if let Some(Signature::Extra(extra)) = signature {
        call["extra_content"] = extra.clone().into();
    }
    call
}
