//! The built-in agent: a tool loop over a model API.

mod adapter;
mod call;
mod conversation;
mod deltas;
mod endpoint;
mod error;
mod lines;
mod models;
mod ollama;
mod openai;
mod progress;
mod session;
mod window;

use std::collections::BTreeMap;

use futures::future::BoxFuture;
use serde_json::{Value, json};

use self::call::{Completion, Stop};
use self::conversation::{Conversation, Message, ToolCall, ToolResult};
use self::endpoint::Endpoint;
pub use self::endpoint::Protocol;
use self::error::CallError;
pub use self::error::{Kind, mentions};
use self::models::Model;
pub use self::models::{ALIASES, bill, is_foreign, resolve};
use self::session::Session;
use super::hands::Hands;
use super::rut::Rut;
use super::{Backend, Link, Turn, unfinished};
use crate::catalog::{BackendConfig, Config, McpServer, Price};
use crate::text::cut_middle;
use crate::turn::{Activity, Failure, Reply};

pub struct Api {
    endpoint: Endpoint,
    config: BackendConfig,
    prices: BTreeMap<String, Price>,
    mcp: BTreeMap<String, McpServer>,
    /// Whose models the aliases stand for, where the config doesn't say.
    defaults: Option<Protocol>,
}

impl Api {
    pub fn new(
        name: &str,
        protocol: Protocol,
        config: &BackendConfig,
        all: &Config,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, Failure> {
        let endpoint = Endpoint::new(name, protocol, config, env)?;
        let defaults = (endpoint.vendor || config.is_gateway(name)).then_some(protocol);
        Ok(Self {
            endpoint,
            config: config.clone(),
            prices: all.prices.clone(),
            mcp: all.mcp.clone(),
            defaults,
        })
    }

    fn choose(&self, wanted: Option<&str>) -> Result<Model, Failure> {
        let Endpoint { name, protocol, vendor, .. } = &self.endpoint;
        let id = self.model(wanted).ok_or_else(|| {
            Failure::Setup(format!(
                "backend `{name}` has no model; set `model = \"NAME\"` under [backends.{name}], \
                 or pass --model NAME"
            ))
        })?;
        Ok(Model::new(id, *protocol, *vendor, self.config.context, &self.prices))
    }

    /// Any other server may well have it.
    fn is_foreign(&self, name: &str) -> bool {
        self.endpoint.vendor && is_foreign(name, self.endpoint.protocol)
    }

    /// Asks for the list of models, which costs nothing.
    async fn reach(&self) -> Result<String, Failure> {
        let endpoint = &self.endpoint;
        let model = self.choose(None)?.id;
        let path = if endpoint.protocol == Protocol::Ollama { "tags" } else { "models" };
        let error = match endpoint.request(reqwest::Method::GET, path).send().await {
            Err(error) => CallError::from(&error),
            // Not every server lists its models.
            Ok(response) if matches!(response.status().as_u16(), 200..300 | 404 | 405) => {
                return Ok(format!("{endpoint} answers"));
            }
            Ok(response) => CallError::refusal(response).await,
        };
        Err(error.failure(error.describe(endpoint, &model)))
    }

    async fn work(&self, turn: Turn, link: &Link) -> Result<Reply, Failure> {
        let model = self.choose(turn.model.as_deref())?;
        if let Some(wanted) = turn.model.as_deref().filter(|name| self.is_foreign(name)) {
            link.notice(format!("`{wanted}` is another vendor's model; using `{}`", model.id))
                .await;
        }
        let mut hands = Hands::new(turn.scope.clone(), turn.ordinal, link);
        hands.connect(&self.mcp, &turn.scope).await;
        let outcome = self.converse(turn, model, &mut hands, link).await;
        hands.disconnect().await;
        outcome
    }

    async fn converse(
        &self,
        turn: Turn,
        model: Model,
        hands: &mut Hands<'_>,
        link: &Link,
    ) -> Result<Reply, Failure> {
        let conversation = Conversation::new(turn.history, turn.prompt);
        let mut session =
            Session::new(&self.endpoint, link, model, turn.system, hands.specs(), conversation);
        let mut rut = Rut::default();

        for _ in 0..turn.call_limit {
            for text in link.take_messages() {
                session.conversation.messages.push(Message::User { text: text.clone() });
                link.show(Activity::Message { text }).await;
            }
            let Some(Completion { mut said, stop, .. }) = session.next().await? else {
                let conversation = session.conversation.save();
                return Ok(Reply { paused: true, conversation, ..Reply::default() });
            };
            let conversation = &mut session.conversation;
            let cut_short = matches!(stop, Stop::TokenLimit);
            if said.calls.is_empty() {
                let text = said.text.clone();
                conversation.messages.push(Message::Assistant(said));
                return Ok(Reply {
                    text,
                    cut_short,
                    paused: false,
                    conversation: conversation.save(),
                });
            }

            let (mut results, mut warning) = (Vec::new(), None);
            for call in &mut said.calls {
                conversation.identify(call);
                let result = carry_out(call, cut_short, hands).await?;
                warning = rut.note(&call.name, &call.input, &result.output)?.or(warning);
                results.push(result);
            }
            conversation.messages.extend([Message::Assistant(said), Message::Tools { results }]);
            if let Some(text) = warning {
                conversation.messages.push(Message::User { text: text.clone() });
                link.show(Activity::Message { text }).await;
            }
        }
        Err(unfinished(turn.call_limit))
    }
}

impl Backend for Api {
    fn model(&self, wanted: Option<&str>) -> Option<String> {
        resolve(&self.config, self.defaults, wanted.filter(|name| !self.is_foreign(name)))
    }

    fn check<'a>(&'a self, _: &'a Link) -> BoxFuture<'a, Result<String, Failure>> {
        Box::pin(self.reach())
    }

    fn turn<'a>(&'a self, turn: Turn, link: &'a Link) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(self.work(turn, link))
    }
}

/// Runs `call` if it is whole, and leaves it in a form that the API will take back.
async fn carry_out(
    call: &mut ToolCall,
    cut_short: bool,
    hands: &mut Hands<'_>,
) -> Result<ToolResult, Failure> {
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
        hands.decline(&call.name, why.to_owned()).await
    } else if let Some(sent) = malformed {
        let sent = cut_middle(&sent, 400);
        let why = format!("Not run: the arguments must be one valid JSON object. You sent: {sent}");
        hands.decline(&call.name, why).await
    } else {
        hands.run(&call.name, &call.input).await?
    };
    let (id, name) = (call.id.clone(), call.name.clone());
    Ok(ToolResult { id, name, output: output.text, failed: output.failed })
}
