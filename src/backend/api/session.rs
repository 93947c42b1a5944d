//! Gets the model's next message. It keeps the request inside the context window, bills every call,
//! and retries where that can help.

use std::time::Duration;

use tracing::Instrument as _;

use super::call::{Completion, FinishReason, Request, TokenCounts};
use super::conversation::{Conversation, Message};
use super::endpoint::Endpoint;
use super::error::{CallError, Cause};
use super::model::Model;
use super::options::Options;
use super::progress::ReplyProgress;
use super::protocol::Protocol;
use super::summary;
use super::window::Window;
use crate::backend::TurnContext;
use crate::backend::error_class::{ErrorClass, mentions};
use crate::models::Effort;
use crate::tools::ToolSpec;
use crate::turn::{Failure, OutageKind, Pricing, Usage};

/// Longer waits are left to the hub, which can show them, move the step to another backend, and
/// resume them after a restart.
const MAX_RETRY_WAIT: Duration = Duration::from_secs(5);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const RETRIES: u32 = 3;

/// Phrases in an error which mean that the model no longer accepts the reasoning that we sent back.
const STALE_REASONING: &[&str] = &[
    "signature",
    "`thinking`",
    "encrypted",
    "reasoning_content",
    "'reasoning' item",
    "item with id",
];

/// The model calls of one turn.
pub struct Session<'a> {
    pub conversation: Conversation,
    /// The start of the conversation's first message, if other agents send it too.
    pub shared_prefix: Option<String>,
    endpoint: &'a Endpoint,
    ctx: &'a TurnContext,
    model: Model,
    options: Options,
    system: String,
    tools: Vec<ToolSpec>,
    window: Window,
    /// The tokens of the last call that was completed.
    last: Option<Usage>,
    has_called: bool,
}

/// Why [`Session::next`] has no message.
pub enum Interruption {
    OutOfBudget,
    Failed(Failure),
}

/// How a call ended without a reply.
enum NoReply {
    Interrupted(Interruption),
    Error(CallError),
}

impl<'a> Session<'a> {
    pub fn new(
        endpoint: &'a Endpoint,
        ctx: &'a TurnContext,
        model: Model,
        effort: Option<Effort>,
        system: String,
        tools: Vec<ToolSpec>,
        conversation: Conversation,
    ) -> Self {
        let specs = tools.iter().map(|tool| tool.description.len() + tool.schema.to_string().len());
        Self {
            window: Window::new(model.context, system.len() + specs.sum::<usize>()),
            options: Options::new(endpoint, &model, effort),
            conversation,
            shared_prefix: None,
            endpoint,
            ctx,
            model,
            system,
            tools,
            last: None,
            has_called: false,
        }
    }

    /// Whether a call has been paid for and answered, so that the conversation is worth keeping.
    pub fn has_progressed(&self) -> bool {
        self.last.is_some()
    }

    /// The next reply, which has either finished or reached the token limit.
    /// If the conversation has to be summarized first, the summary lists `running_jobs`.
    pub async fn next(&mut self, running_jobs: &[String]) -> Result<Completion, Interruption> {
        self.make_room(running_jobs).await?;
        let error = match self.call_with_retries().await {
            Ok(completion) => return Ok(completion),
            Err(NoReply::Interrupted(interruption)) => return Err(interruption),
            Err(NoReply::Error(error)) => error,
        };
        if error.cause != Cause::Reported(ErrorClass::Overflow) {
            return Err(self.failed(error));
        }
        // The server has less room than the config or the table of models says.
        self.window.overflowed(&self.conversation.messages);
        if !self.make_room(running_jobs).await? {
            return Err(self.failed(error));
        }
        self.call_with_retries().await.map_err(|no_reply| match no_reply {
            NoReply::Interrupted(interruption) => interruption,
            NoReply::Error(error) => self.failed(error),
        })
    }

    fn failed(&self, error: CallError) -> Interruption {
        Interruption::Failed(error.into_failure(self.endpoint, &self.model.id))
    }

    /// Summarizes a conversation that has filled the window, and trims what is still too long.
    /// Older text is dropped only if the model gives no summary of it. Returns whether the
    /// conversation has changed.
    async fn make_room(&mut self, running_jobs: &[String]) -> Result<bool, Interruption> {
        let messages = &self.conversation.messages;
        if !self.window.is_full(messages) {
            return Ok(false);
        }
        let plan = summary::Plan::new(messages, self.window.room_for_messages());
        let mut is_summarized = false;
        if plan.frees_much || self.window.would_drop_old_text(messages) {
            self.ctx.notice("The context is full, so the agent summarizes its work so far.").await;
            let messages = &mut self.conversation.messages;
            let recent = messages.split_off(plan.count);
            messages.push(Message::User(plan.request().into()));
            let outcome = self.call_with_retries().await;
            self.conversation.messages.splice(plan.count.., recent);
            match outcome {
                Ok(Completion { assistant_message, .. })
                    if assistant_message.calls.is_empty()
                        && !assistant_message.text.trim().is_empty() =>
                {
                    let count = plan.count;
                    self.conversation
                        .summarize(count, plan.into_message(&assistant_message.text, running_jobs));
                    is_summarized = true;
                }
                Err(NoReply::Interrupted(interruption)) => return Err(interruption),
                Err(NoReply::Error(error)) if error.outage(self.endpoint).is_some() => {
                    return Err(self.failed(error));
                }
                // There is no summary, so old tool output may have to be dropped.
                Ok(_) | Err(NoReply::Error(_)) => {}
            }
        }
        let is_trimmed = self.trim().await;
        Ok(is_summarized || is_trimmed)
    }

    async fn trim(&mut self) -> bool {
        let trimmed = self.window.fit(&mut self.conversation.messages);
        if trimmed {
            self.ctx.notice("Trimmed tool output to fit the model's context.").await;
        }
        trimmed
    }

    async fn call_with_retries(&mut self) -> Result<Completion, NoReply> {
        let cancelled = || NoReply::Interrupted(Interruption::Failed(Failure::Cancelled));
        let wanted_effort = self.options.effort;
        let mut retries = 0;
        loop {
            // The first call was allowed when the attempt began.
            if std::mem::replace(&mut self.has_called, true)
                && self.ctx.is_out_of_budget(Usage::default()).await
            {
                return Err(NoReply::Interrupted(Interruption::OutOfBudget));
            }
            let error = match self.call().await.ok_or_else(cancelled)? {
                Ok(completion) => {
                    self.note_lower_effort(wanted_effort).await;
                    return Ok(completion);
                }
                Err(error) => error,
            };
            if self.options.adapt(&error) || self.drop_rejected_content(&error).await {
                continue;
            }
            let Some(wait) = self.wait_before_retry(&error, retries) else {
                return Err(NoReply::Error(error));
            };
            let message = error.describe(self.endpoint, &self.model.id);
            self.ctx.notice(format!("{message}. Trying again in {wait:.0?}.")).await;
            let waited = self.ctx.cancel().run_until_cancelled(tokio::time::sleep(wait));
            waited.await.ok_or_else(cancelled)?;
            retries += 1;
        }
    }

    async fn note_lower_effort(&self, wanted: Option<Effort>) {
        if let Some(wanted) = wanted.filter(|wanted| Some(*wanted) != self.options.effort) {
            let model = &self.model.id;
            let used = self.options.effort.map_or("its default", Effort::name);
            self.ctx.notice(format!("`{model}` has no effort `{wanted}`; using {used}")).await;
        }
    }

    /// Drops the reasoning or the images that a server has rejected, and says whether it did.
    async fn drop_rejected_content(&mut self, error: &CallError) -> bool {
        let says = mentions(&error.detail);
        let is_reported = matches!(error.cause, Cause::Reported(_));
        let is_rejected = error.cause == Cause::Reported(ErrorClass::Rejected);
        // Servers whose model can't see answer with any of 400, 404 and 500.
        if is_reported
            && says(&["image", "multimodal", "vision"])
            && self.conversation.drop_images()
        {
            self.ctx.report_dropped_images(&self.model.id).await;
            return true;
        }
        is_rejected && says(STALE_REASONING) && self.conversation.drop_reasoning()
    }

    /// How long to wait before trying again, if a short wait may help.
    fn wait_before_retry(&self, error: &CallError, retries: u32) -> Option<Duration> {
        let limit = match (error.cause, error.outage(self.endpoint)) {
            (Cause::Stalled, _) => 1,
            (Cause::Malformed, _) | (_, Some(OutageKind::Overload | OutageKind::ServerError)) => {
                RETRIES
            }
            // Before its first reply, a step loses nothing by waiting in the hub.
            (_, Some(OutageKind::RateLimit)) if self.has_progressed() => {
                error.retry_after.map_or(0, |_| RETRIES)
            }
            _ => 0,
        };
        let wait = error.retry_after.unwrap_or(FIRST_BACKOFF * (1 << retries));
        (retries < limit && wait <= MAX_RETRY_WAIT).then_some(wait)
    }

    /// Makes one call and bills it. Returns `None` if it was cancelled.
    async fn call(&mut self) -> Option<Result<Completion, CallError>> {
        let Self { endpoint, ctx, model, options, system, tools, .. } = &*self;
        let messages = &self.conversation.messages;
        let needed = self.window.tokens(messages);
        // Ollama wouldn't refuse it, but answer without having read it all.
        if options.protocol == Protocol::Ollama && needed > model.context {
            let detail = format!("about {needed} tokens, of {}", model.context);
            return Some(Err(CallError::reported(ErrorClass::Overflow, detail)));
        }
        let shared_prefix = self.shared_prefix.as_deref();
        let request = Request { model, options, system, tools, messages, shared_prefix };
        let mut progress = ReplyProgress::new(ctx, endpoint);
        let span = tracing::info_span!("model_call", backend = endpoint.name, model = model.id);
        let call = options.protocol.complete(endpoint, &request, &mut progress);
        let ended = ctx.cancel().run_until_cancelled(call.instrument(span)).await;
        progress.flush().await;

        let counts = progress.counts;
        let is_whole = matches!(ended, Some(Ok(_)));
        let tokens = self.tokens(counts, progress.generated, is_whole);
        if is_whole || progress.generated > 0 || counts.prompt > 0 {
            ctx.report_usage(model.price_source.bill_call(tokens, counts.usd)).await;
        }
        let Some(Ok(completion)) = ended else { return ended };
        if counts.prompt > 0 {
            self.window.calibrate(messages, counts.prompt);
        }
        Some(match completion.finish {
            FinishReason::Refusal(words) => Err(CallError::reported(ErrorClass::Refusal, words)),
            FinishReason::Malformed(reason) => Err(CallError::new(Cause::Malformed, reason)),
            FinishReason::Finished | FinishReason::TokenLimit => {
                self.last = Some(tokens);
                Ok(completion)
            }
        })
    }

    /// The tokens of a call: what the server has counted, and an estimate of the rest.
    fn tokens(&self, counts: TokenCounts, generated: usize, is_whole: bool) -> Usage {
        let output = counts.output.max(generated.div_ceil(4) as u64);
        let prompt = match counts.usage() {
            Some(counted) if is_whole => return counted,
            Some(counted) => counted,
            None => {
                let all = self.window.tokens(&self.conversation.messages);
                let cache_read =
                    self.last.map_or(0, |last| last.cache_read + last.cache_write).min(all);
                Usage { input: all - cache_read, cache_read, ..Usage::default() }
            }
        };
        Usage { output, pricing: Pricing::Estimated, ..prompt }
    }
}
