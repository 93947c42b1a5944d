//! Gets the model's next message: keeps the request inside the window, pays for every call, and
//! tries again where that can help.

use std::time::Duration;

use super::call::{Completion, Request, Stop};
use super::conversation::Conversation;
use super::endpoint::{Endpoint, Protocol};
use super::error::{CallError, Kind};
use super::models::Model;
use super::progress::Progress;
use super::window::Window;
use super::{adapter, ollama, openai};
use crate::backend::Link;
use crate::tools::Spec;
use crate::turn::{Failure, Pricing, Usage};

/// Longer waits are the hub's, which can show them and outlive a restart.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);

pub struct Session<'a> {
    pub conversation: Conversation,
    endpoint: &'a Endpoint,
    link: &'a Link,
    model: Model,
    system: String,
    tools: Vec<Spec>,
    window: Window,
    /// The last whole call's tokens. Once there is one, giving up throws away paid work.
    last: Option<Usage>,
    has_called: bool,
}

impl<'a> Session<'a> {
    pub fn new(
        endpoint: &'a Endpoint,
        link: &'a Link,
        model: Model,
        system: String,
        tools: Vec<Spec>,
        conversation: Conversation,
    ) -> Self {
        let specs = tools.iter().map(|tool| tool.description.len() + tool.schema.to_string().len());
        let window = Window::new(model.context, system.len() + specs.sum::<usize>());
        Self {
            conversation,
            endpoint,
            link,
            model,
            system,
            tools,
            window,
            last: None,
            has_called: false,
        }
    }

    /// The result has either finished or reached the token limit. `None` if a budget has run out.
    pub async fn next(&mut self) -> Result<Option<Completion>, Failure> {
        self.trim().await;
        let (mut retries, mut overflowed) = (0, false);
        loop {
            // The first call was allowed when the attempt began.
            if std::mem::replace(&mut self.has_called, true) && self.link.is_out_of_budget().await {
                return Ok(None);
            }
            let error = match self.call().await.ok_or(Failure::Cancelled)? {
                Ok(completion) => return Ok(Some(completion)),
                Err(error) => error,
            };
            if error.kind == Kind::Overflow && !std::mem::replace(&mut overflowed, true) {
                self.window.overflowed(&self.conversation.messages);
                if self.trim().await {
                    continue;
                }
            }
            if error.kind == Kind::StaleThoughts && self.conversation.forget_thoughts() {
                continue;
            }
            let message = error.describe(self.endpoint, &self.model.id);
            match self.pause(&error, retries) {
                None => return Err(error.failure(message)),
                Some(wait) if wait > LONGEST_WAIT => {
                    return Err(Failure::RateLimited { message, retry_after: Some(wait) });
                }
                Some(wait) => {
                    self.link.notice(format!("{message}. Trying again in {wait:.0?}.")).await;
                    let waited = self.link.cancel().run_until_cancelled(tokio::time::sleep(wait));
                    waited.await.ok_or(Failure::Cancelled)?;
                }
            }
            retries += 1;
        }
    }

    /// How long to wait before trying again, if it is worth trying.
    fn pause(&self, error: &CallError, retries: u32) -> Option<Duration> {
        let invested = self.last.is_some();
        let (most, first) = match error.kind {
            Kind::RateLimit if invested => (4, Duration::from_secs(5)),
            Kind::Transient | Kind::Unreachable if invested => (6, FIRST_BACKOFF),
            Kind::Transient => (3, FIRST_BACKOFF),
            Kind::Stalled => (2, FIRST_BACKOFF),
            _ => return None,
        };
        (retries < most).then(|| error.retry_after.unwrap_or(first * (1 << retries)))
    }

    async fn trim(&mut self) -> bool {
        let trimmed = self.window.fit(&mut self.conversation.messages);
        if trimmed {
            self.link.notice("Trimmed tool output to fit the model's context.").await;
        }
        trimmed
    }

    /// One call, paid for. `None` if it was cancelled.
    async fn call(&mut self) -> Option<Result<Completion, CallError>> {
        let messages = &self.conversation.messages;
        let needed = self.window.tokens(messages);
        // Ollama wouldn't refuse it, but answer without having read it all.
        if self.endpoint.protocol == Protocol::Ollama && needed > self.model.context {
            let detail = format!("about {needed} tokens, of {}", self.model.context);
            return Some(Err(CallError::new(Kind::Overflow, detail)));
        }
        let request =
            Request { model: &self.model, system: &self.system, tools: &self.tools, messages };
        let mut progress = Progress::new(self.link, self.endpoint.beat.clone());
        let call = async {
            match self.endpoint.protocol {
                Protocol::Ollama => ollama::complete(self.endpoint, &request, &mut progress).await,
                Protocol::OpenAi if !adapter::takes_responses(self.endpoint, &self.model.id) => {
                    openai::complete(self.endpoint, &request, &mut progress).await
                }
                _ => adapter::complete(self.endpoint, &request, &mut progress).await,
            }
        };
        let ended = self.link.cancel().run_until_cancelled(call).await;
        progress.flush().await;
        let completion = match ended {
            Some(Ok(completion)) => completion,
            unfinished => {
                if progress.generated > 0 {
                    self.link.spent(self.model.bill(self.estimate(progress.generated))).await;
                }
                return unfinished;
            }
        };

        let tokens = completion.tokens.unwrap_or_else(|| self.estimate(progress.generated));
        self.link.spent(self.model.bill(tokens)).await;
        if completion.tokens.is_some() {
            self.window.calibrate(messages, tokens.tokens() - tokens.output);
        }
        let (kind, reason) = match &completion.stop {
            Stop::Filtered(reason) => (Kind::Refused, reason),
            Stop::Failed(reason) => (Kind::Transient, reason),
            Stop::Finished | Stop::TokenLimit => {
                self.last = Some(tokens);
                return Some(Ok(completion));
            }
        };
        Some(Err(CallError::new(kind, format!("the reply was stopped: {reason}"))))
    }

    /// The tokens of a call that the server hasn't counted.
    fn estimate(&self, generated: usize) -> Usage {
        let prompt = self.window.tokens(&self.conversation.messages);
        let cache_read = self.last.map_or(0, |last| last.cache_read + last.cache_write).min(prompt);
        let (input, output) = (prompt - cache_read, generated.div_ceil(4) as u64);
        Usage { input, output, cache_read, pricing: Pricing::Estimated, ..Usage::default() }
    }
}
