//! Turns a run's events into an OpenTelemetry trace that follows the GenAI conventions.
//!
//! ```text
//! invoke_workflow TEAM       from the run's start to its stop; a resume adds another below the first
//!   invoke_agent AGENT       one attempt
//!     chat MODEL
//!     execute_tool TOOL
//!   check                    or another step without an agent
//! ```
//!
//! The ids of the trace and of its workflow spans follow from the run, so a later hub adds to the
//! same trace.

mod export;

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write as _};
use std::time::Duration;

use jiff::Timestamp;
use opentelemetry::KeyValue;
use opentelemetry::trace::{SpanId, SpanKind, TraceId};
use serde_json::json;
use sha2::{Digest as _, Sha256};

use self::export::{Exporter, Span, is_set_to};
use crate::config::Config;
use crate::engine::{
    AttemptFailure, Event, EventEnvelope, Route, Run, SentPrompt, StepId, StepResult, StopReason,
    StoredText,
};
use crate::models::Vendor;
use crate::store::{Journal, RunId};
use crate::turn::{Activity, Usage};

/// The standard variable with which a user asks for prompts and replies in traces.
const CONTENT_VARIABLE: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";

/// Follows a run, and exports each span when it ends.
pub(in crate::hub) struct Tracer {
    exporter: Exporter,
    run: RunId,
    captures_content: bool,
    /// `None` while the run is stopped.
    workflow: Option<Span>,
    attempts: HashMap<StepId, Attempt>,
}

/// The open spans of a running step.
struct Attempt {
    span: Span,
    provider: Option<&'static str>,
    model: Option<String>,
    usage: Usage,
    /// The times at which a model call may have begun. Backends report only its end.
    call_starts: BTreeSet<Timestamp>,
    tool_calls: HashMap<String, Span>,
}

impl Tracer {
    /// Returns `None` unless the environment asks for traces. The error is a notice for the operator,
    /// and so is whatever `warn` gets later.
    pub fn new(
        id: &RunId,
        run: &Run,
        journal: &Journal,
        config: &Config,
        warn: impl Fn(String) + Send + Sync + 'static,
    ) -> Result<Option<Self>, String> {
        let trace = TraceId::from_bytes(hash(&format!("{id} {}", run.started)));
        let exporter = Exporter::from_environment(trace, warn);
        let exporter = exporter.map_err(|cause| format!("this run sends no trace: {cause}"))?;
        Ok(exporter.map(|exporter| {
            let captures_content = is_set_to(CONTENT_VARIABLE, "true");
            let mut tracer = Self {
                exporter,
                run: id.clone(),
                captures_content,
                workflow: None,
                attempts: HashMap::new(),
            };
            if !run.is_stopped() {
                tracer.reopen_spans(run, journal, config);
            }
            tracer
        }))
    }

    /// Rebuilds the spans that a hub which has died never ended, so that this one can end them.
    fn reopen_spans(&mut self, run: &Run, journal: &Journal, config: &Config) {
        for record in &journal.events(&self.run).unwrap_or_default() {
            match &record.event {
                Event::RunStarted { .. } | Event::RunResumed { .. } => {
                    self.workflow = Some(self.workflow_span(run, record));
                }
                Event::AttemptStarted { step, route } if run.running.contains(step) => {
                    self.begin_attempt(run, *step, route.as_ref(), record, config);
                }
                Event::PromptSent { step, sent_prompt } => {
                    self.on_prompt(*step, sent_prompt, record.at, journal);
                }
                Event::Spent { step, usage } => {
                    self.attempts.entry(*step).and_modify(|attempt| attempt.usage += *usage);
                }
                _ => {}
            }
        }
    }

    /// Records an event that is in the journal. `run` may already include later events.
    pub fn observe_event(
        &mut self,
        run: &Run,
        record: &EventEnvelope,
        journal: &Journal,
        config: &Config,
    ) {
        let at = record.at;
        match &record.event {
            Event::RunStarted { .. } | Event::RunResumed { .. } => {
                self.workflow = Some(self.workflow_span(run, record));
            }
            Event::RunStopped { stop } => self.end_workflow(run, stop, at),
            Event::AttemptStarted { step, route } => {
                self.end_attempt(*step, at, None);
                self.begin_attempt(run, *step, route.as_ref(), record, config);
            }
            Event::PromptSent { step, sent_prompt } => {
                self.on_prompt(*step, sent_prompt, at, journal)
            }
            Event::Spent { step, usage } => self.on_spent(*step, *usage, record),
            Event::Replied { step, reply, .. } if self.captures_content => {
                if let Some(attempt) = self.attempts.get_mut(step) {
                    let message = json!([{"role": "assistant", "parts": parts(journal, reply), "finish_reason": "stop"}]);
                    attempt
                        .span
                        .attributes
                        .push(KeyValue::new("gen_ai.output.messages", message.to_string()));
                }
            }
            Event::AttemptEnded { step, failure } => {
                let error = match failure {
                    AttemptFailure::Failed { .. } => Some("failed"),
                    AttemptFailure::Unavailable { .. } => Some("unavailable"),
                    AttemptFailure::Interrupted => Some("interrupted"),
                    _ => None,
                };
                self.end_attempt(*step, at, error);
            }
            Event::StepEnded { step, result } => {
                let error = match result {
                    StepResult::Failed { .. } => Some("failed"),
                    StepResult::Cancelled | StepResult::Superseded => Some("interrupted"),
                    StepResult::Completed | StepResult::Blocked { .. } | StepResult::Skipped => {
                        None
                    }
                };
                self.end_attempt(*step, at, error);
            }
            _ => {}
        }
    }

    /// Records a piece of a running step's transcript, from which keys have been redacted.
    pub fn observe_activity(&mut self, step: StepId, activity: &Activity) {
        let Some(attempt) = self.attempts.get_mut(&step) else { return };
        match activity {
            Activity::ToolStarted { call, tool, subject } => {
                let now = Timestamp::now();
                let mut attributes = vec![
                    KeyValue::new("gen_ai.operation.name", "execute_tool"),
                    KeyValue::new("gen_ai.tool.name", tool.clone()),
                    KeyValue::new("gen_ai.tool.call.id", call.clone()),
                ];
                if self.captures_content {
                    attributes.push(KeyValue::new("gen_ai.tool.call.arguments", subject.clone()));
                }
                let span = Span {
                    id: SpanId::from_bytes(hash(&format!("{} {call} {now}", attempt.span.id))),
                    parent: attempt.span.id,
                    name: format!("execute_tool {tool}"),
                    kind: SpanKind::Internal,
                    start: now,
                    attributes,
                };
                attempt.tool_calls.insert(call.clone(), span);
            }
            Activity::ToolEnded { call, output, failed, .. } => {
                let Some(mut span) = attempt.tool_calls.remove(call) else { return };
                if self.captures_content {
                    span.attributes.push(KeyValue::new("gen_ai.tool.call.result", output.clone()));
                }
                let now = Timestamp::now();
                attempt.call_starts.insert(now);
                self.exporter.end(span, now, failed.then_some("failed"));
            }
            _ => {}
        }
    }

    /// Sends the last spans, and gives up on them after `timeout`.
    pub async fn finish(self, timeout: Duration) {
        if let Some(warning) = self.exporter.finish(timeout).await {
            tracing::warn!("{warning}");
            // The run's record is closed, so this can't become a notice.
            let _ = writeln!(io::stderr(), "run {}: {warning}", self.run);
        }
    }

    /// The id of the span that the event with the number `seq` stands for.
    fn span_id(&self, seq: u64) -> SpanId {
        SpanId::from_bytes(hash(&format!("{} {seq}", self.run)))
    }

    fn workflow_span(&self, run: &Run, beginning: &EventEnvelope) -> Span {
        Span {
            id: self.span_id(beginning.seq),
            parent: if beginning.seq == 1 { SpanId::INVALID } else { self.span_id(1) },
            name: format!("invoke_workflow {}", run.team.name),
            kind: SpanKind::Internal,
            start: beginning.at,
            attributes: vec![
                KeyValue::new("gen_ai.operation.name", "invoke_workflow"),
                KeyValue::new("gen_ai.workflow.name", run.team.name.clone()),
                KeyValue::new("harness.run.id", self.run.to_string()),
            ],
        }
    }

    fn end_workflow(&mut self, run: &Run, stop: &StopReason, at: Timestamp) {
        for step in Vec::from_iter(self.attempts.keys().copied()) {
            self.end_attempt(step, at, Some("interrupted"));
        }
        let Some(mut span) = self.workflow.take() else { return };
        span.attributes.push(KeyValue::new("harness.run.status", stop.status().name()));
        span.attributes
            .extend(run.verdict().map(|it| KeyValue::new("harness.run.verdict", it.name())));
        span.attributes
            .extend(run.usage.cost().map(|usd| KeyValue::new("harness.run.cost_usd", usd)));
        self.exporter.end(span, at, matches!(stop, StopReason::Failed { .. }).then_some("failed"));
    }

    fn begin_attempt(
        &mut self,
        run: &Run,
        step: StepId,
        route: Option<&Route>,
        record: &EventEnvelope,
        config: &Config,
    ) {
        let Some(workflow) = &self.workflow else { return };
        let kind = route.and_then(|route| config.backends.get(&route.backend)).map(|it| it.kind);
        let provider = kind.map(|kind| match kind.vendor {
            Some(Vendor::Anthropic) => "anthropic",
            Some(Vendor::OpenAi) => "openai",
            Some(Vendor::Gemini) => "gcp.gemini",
            None => kind.id,
        });
        let mut attributes = vec![KeyValue::new("harness.step.id", step.to_string())];
        attributes.extend(provider.map(|name| KeyValue::new("gen_ai.provider.name", name)));
        if let Some(Route { agent, backend, .. }) = route {
            attributes.extend([
                KeyValue::new("gen_ai.operation.name", "invoke_agent"),
                KeyValue::new("gen_ai.agent.name", agent.clone()),
                KeyValue::new("harness.backend", backend.clone()),
            ]);
        }
        let span = Span {
            id: self.span_id(record.seq),
            parent: workflow.id,
            name: route.map_or(run[step].name().to_owned(), |route| {
                format!("invoke_agent {}", route.agent)
            }),
            kind: SpanKind::Internal,
            start: record.at,
            attributes,
        };
        let call_starts = [record.at].into();
        let attempt = Attempt {
            span,
            provider,
            model: None,
            usage: Usage::default(),
            call_starts,
            tool_calls: HashMap::new(),
        };
        self.attempts.insert(step, attempt);
    }

    fn on_prompt(&mut self, step: StepId, prompt: &SentPrompt, at: Timestamp, journal: &Journal) {
        let Some(attempt) = self.attempts.get_mut(&step) else { return };
        attempt.model.clone_from(&prompt.model);
        attempt.call_starts.insert(at);
        if self.captures_content {
            let messages = json!([{"role": "user", "parts": parts(journal, &prompt.prompt)}]);
            attempt.span.attributes.extend([
                KeyValue::new(
                    "gen_ai.system_instructions",
                    parts(journal, &prompt.system).to_string(),
                ),
                KeyValue::new("gen_ai.input.messages", messages.to_string()),
            ]);
        }
    }

    fn on_spent(&mut self, step: StepId, usage: Usage, record: &EventEnvelope) {
        let id = self.span_id(record.seq);
        let Some(attempt) = self.attempts.get_mut(&step) else { return };
        attempt.usage += usage;
        // A program may correct its cost afterwards, which is no call.
        if usage.tokens() == 0 {
            return;
        }
        // This event may be observed after tool calls that came later than it.
        let later = attempt.call_starts.split_off(&record.at);
        let start = std::mem::replace(&mut attempt.call_starts, later).pop_last();
        attempt.call_starts.insert(record.at);

        let mut attributes = vec![KeyValue::new("gen_ai.operation.name", "chat")];
        attributes.extend(attempt.provider.map(|name| KeyValue::new("gen_ai.provider.name", name)));
        attributes.extend(usage_attributes(attempt.model.as_deref(), &usage));
        let name =
            attempt.model.as_ref().map_or("chat".to_owned(), |model| format!("chat {model}"));
        let start = start.unwrap_or(record.at);
        let span =
            Span { id, parent: attempt.span.id, name, kind: SpanKind::Client, start, attributes };
        self.exporter.end(span, record.at, None);
    }

    fn end_attempt(&mut self, step: StepId, at: Timestamp, error: Option<&'static str>) {
        let Some(Attempt { mut span, model, usage, tool_calls, .. }) = self.attempts.remove(&step)
        else {
            return;
        };
        for call in tool_calls.into_values() {
            self.exporter.end(call, at, Some("interrupted"));
        }
        if usage != Usage::default() {
            span.attributes.extend(usage_attributes(model.as_deref(), &usage));
        }
        self.exporter.end(span, at, error);
    }
}

fn usage_attributes(model: Option<&str>, usage: &Usage) -> Vec<KeyValue> {
    let tokens = |key, count: u64| KeyValue::new(key, i64::try_from(count).unwrap_or(i64::MAX));
    // By the conventions, the input includes the tokens that were read from or written to a cache.
    let input = usage.input.saturating_add(usage.cache_read).saturating_add(usage.cache_write);
    let mut attributes = vec![
        tokens("gen_ai.usage.input_tokens", input),
        tokens("gen_ai.usage.output_tokens", usage.output),
        tokens("gen_ai.usage.cache_read.input_tokens", usage.cache_read),
        tokens("gen_ai.usage.cache_write.input_tokens", usage.cache_write),
    ];
    attributes.extend(model.map(|model| KeyValue::new("gen_ai.request.model", model.to_owned())));
    attributes.extend(usage.cost().map(|usd| KeyValue::new("harness.cost_usd", usd)));
    attributes
}

/// A text as the parts of a message.
fn parts(journal: &Journal, text: &StoredText) -> serde_json::Value {
    json!([{"type": "text", "content": journal.text(text).unwrap_or_default()}])
}

fn hash<const N: usize>(text: &str) -> [u8; N] {
    let digest = Sha256::digest(text);
    std::array::from_fn(|index| digest[index])
}
