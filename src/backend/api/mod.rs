//! The built-in agent: a tool loop over a model API.

mod call;
mod conversation;
pub(super) mod descriptors;
mod endpoint;
mod error;
mod events;
mod model;
mod options;
mod progress;
mod protocol;
mod session;
mod shared_prefix;
mod summary;
mod window;

use std::collections::BTreeMap;

use futures::future::BoxFuture;
use serde_json::{Value, json};
use tracing::Instrument as _;

use self::call::{Completion, FinishReason};
use self::conversation::{Conversation, Message, ToolCall, ToolResult};
use self::endpoint::{ApiFamily, Endpoint};
use self::error::CallError;
use self::model::Model;
pub use self::model::resolve;
pub(super) use self::protocol::anthropic::content_blocks;
use self::session::{Interruption, Session};
use super::descriptor::OpenRequest;
use super::loop_detector::LoopDetector;
use super::mcp::Servers;
use super::price_source::PriceSource;
use super::tool_executor::ToolExecutor;
use super::{Backend, Turn, TurnContext, call_limit_failure};
use crate::config::{BackendConfig, Billing};
use crate::models::{self, Price, Vendor};
use crate::text::cut_middle;
use crate::turn::{Activity, Failure, Reply};

/// A backend that runs the built-in agent on a model API.
pub struct Api {
    endpoint: Endpoint,
    config: BackendConfig,
    prices: BTreeMap<String, Price>,
    servers: Servers,
    /// Whose models the aliases stand for, where the config doesn't say.
    alias_vendor: Option<Vendor>,
    is_free: bool,
}

impl Api {
    fn new(request: &OpenRequest<'_>, family: ApiFamily) -> Result<Self, Failure> {
        let &OpenRequest { name, backend, config, env } = request;
        let endpoint = Endpoint::new(name, family, backend, env)?;
        let serves_vendor_models = endpoint.is_vendor_hosted || backend.is_gateway(name);
        Ok(Self {
            alias_vendor: if serves_vendor_models { backend.kind.vendor } else { None },
            is_free: backend.billing(env) == Billing::Free,
            endpoint,
            config: backend.clone(),
            prices: config.prices.clone(),
            servers: Servers::new(config, env),
        })
    }

    fn choose_model(&self, wanted: Option<&str>) -> Result<Model, Failure> {
        let name = &self.endpoint.name;
        let id = self.model(wanted).ok_or_else(|| {
            Failure::Setup(format!(
                "backend `{name}` has no model; set `model = \"NAME\"` under [backends.{name}], \
                 or pass --model NAME"
            ))
        })?;
        Ok(Model::new(id, &self.endpoint, self.config.context, &self.prices, self.is_free))
    }

    /// Whether `name` is another vendor's model, which this server can't have. A server that isn't
    /// the vendor's own may have any model.
    fn is_foreign(&self, name: &str) -> bool {
        self.endpoint.is_vendor_hosted
            && self.config.kind.vendor.is_some_and(|vendor| models::is_foreign(name, vendor))
    }

    /// Checks the address and the key by asking for the list of models, which costs nothing.
    async fn check_connection(&self) -> Result<String, Failure> {
        let endpoint = &self.endpoint;
        let model = self.choose_model(None)?;
        let path = if endpoint.family == ApiFamily::Ollama { "tags" } else { "models" };
        let error = match endpoint.send(endpoint.request(reqwest::Method::GET, path)).await {
            Err(error) => error,
            // Not every server lists its models.
            Ok(response) if matches!(response.status().as_u16(), 200..300 | 404 | 405) => {
                let price = match model.price_source {
                    PriceSource::Estimated(_) => ", at an estimated price",
                    PriceSource::Unknown => ", at no known price",
                    PriceSource::Configured(_) | PriceSource::Listed(_) | PriceSource::Free => "",
                };
                return Ok(format!("{endpoint} answers. The model is `{}`{price}", model.id));
            }
            Ok(response) => CallError::from_response(response).await,
        };
        Err(error.into_failure(endpoint, &model.id))
    }

    async fn run_turn(&self, turn: Turn, ctx: &TurnContext) -> Result<Reply, Failure> {
        let model = self.choose_model(turn.model.as_deref())?;
        if let Some(wanted) = turn.model.as_deref().filter(|name| self.is_foreign(name)) {
            ctx.notice(format!("`{wanted}` is another vendor's model; using `{}`", model.id)).await;
        }
        if let PriceSource::Unknown = model.price_source {
            ctx.report_unpriced(&model.id).await;
        }
        let mut executor = ToolExecutor::new(turn.tool_context.clone(), turn.ordinal, ctx);
        executor.connect(&self.servers, &turn.tool_context).await;
        let mut session = Session::new(
            &self.endpoint,
            ctx,
            model,
            turn.effort.or(self.config.effort),
            turn.system + &executor.server_instructions(),
            executor.specs(),
            Conversation::new(turn.history, turn.prompt),
        );
        session.shared_prefix = turn.shared_prefix;
        let outcome = run_conversation(&mut session, &mut executor, turn.call_limit, ctx).await;
        executor.close().await;

        let conversation = session.conversation.save();
        match outcome {
            Ok(reply) => Ok(Reply { conversation, ..reply }),
            Err(Interruption::OutOfBudget) => {
                Ok(Reply { paused: true, conversation, ..Reply::default() })
            }
            Err(Interruption::Failed(failure)) => {
                if let Some(conversation) = conversation
                    && session.has_progressed()
                {
                    ctx.keep_conversation(&conversation);
                }
                Err(failure)
            }
        }
    }
}

impl Backend for Api {
    fn model(&self, wanted: Option<&str>) -> Option<String> {
        resolve(&self.config, self.alias_vendor, wanted.filter(|name| !self.is_foreign(name)))
    }

    fn check<'a>(&'a self, _: &'a TurnContext) -> BoxFuture<'a, Result<String, Failure>> {
        Box::pin(self.check_connection())
    }

    fn turn<'a>(
        &'a self,
        turn: Turn,
        ctx: &'a TurnContext,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(self.run_turn(turn, ctx))
    }
}

/// Calls the model and runs its tools, until it replies without calling one.
async fn run_conversation(
    session: &mut Session<'_>,
    executor: &mut ToolExecutor<'_>,
    call_limit: usize,
    ctx: &TurnContext,
) -> Result<Reply, Interruption> {
    let mut loop_detector = LoopDetector::default();
    for _ in 0..call_limit {
        for text in ctx.take_messages() {
            session.conversation.messages.push(Message::User(text.as_str().into()));
            ctx.show(Activity::Message { text }).await;
        }
        let Completion { mut assistant_message, finish } =
            session.next(&executor.running_jobs()).await?;
        let conversation = &mut session.conversation;
        let cut_short = finish == FinishReason::TokenLimit;
        if assistant_message.calls.is_empty() {
            let text = assistant_message.text.clone();
            conversation.messages.push(Message::Assistant(assistant_message));
            return Ok(Reply { text, cut_short, ..Reply::default() });
        }

        let mut results = Vec::new();
        let mut warning = None;
        for call in &mut assistant_message.calls {
            conversation.assign_unique_id(call);
            let result = run_tool_call(call, cut_short, executor).await;
            if executor.is_waiting(&call.name, &call.input) {
                loop_detector.note_wait();
            } else if !ctx.cancel().is_cancelled() {
                let noted = loop_detector.note(&call.name, &call.input, &result.output);
                warning = noted.map_err(Interruption::Failed)?.or(warning);
            }
            results.push(result);
        }
        conversation
            .messages
            .extend([Message::Assistant(assistant_message), Message::Tools { results }]);
        if ctx.cancel().is_cancelled() {
            return Err(Interruption::Failed(Failure::Cancelled));
        }
        let instructions = executor.new_instructions().await;
        conversation.messages.extend(instructions.map(|text| Message::User(text.into())));
        if let Some(text) = warning {
            conversation.messages.push(Message::User(text.as_str().into()));
            ctx.notice(format!("The agent is told: {text}")).await;
        }
    }
    Err(Interruption::Failed(call_limit_failure(call_limit)))
}

/// Runs `call` unless it is cut short or malformed, and leaves its arguments in a form that the API
/// accepts in later requests.
async fn run_tool_call(
    call: &mut ToolCall,
    cut_short: bool,
    executor: &mut ToolExecutor<'_>,
) -> ToolResult {
    let malformed = match &call.input {
        Value::Object(_) | Value::Null => None,
        Value::String(text) => Some(text.clone()).filter(|text| !text.trim().is_empty()),
        other => Some(other.to_string()),
    };
    if !call.input.is_object() {
        call.input = json!({});
    }
    let output = if cut_short {
        let why = "Not run: your reply reached the output limit, so this call may be incomplete. \
                   Send it again, in smaller parts if it was long.";
        executor.decline(&call.name, why.to_owned()).await
    } else if let Some(sent) = malformed {
        let sent = cut_middle(&sent, 400);
        let why = format!("Not run: the arguments must be one valid JSON object. You sent: {sent}");
        executor.decline(&call.name, why).await
    } else {
        let span = tracing::info_span!("tool_call", tool = call.name);
        executor.run(&call.name, &call.input).instrument(span).await
    };
    let id = call.id.clone();
    let name = call.name.clone();
    ToolResult { id, name, output: output.text, failed: output.failed, images: output.images }
}
