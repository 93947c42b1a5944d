//! Plays a TOML file in place of a model, through the real tools and at no cost.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde::Deserialize;
use serde_json::{Map, Value};
use toml::Spanned;

use super::tool_executor::ToolExecutor;
use super::{Backend, Turn, TurnContext};
use crate::backend::descriptor::{CommandIsolation, Descriptor};
use crate::config::{
    BackendDefaults, BackendKind, BillingModel, Credentials, KindCapabilities, KindSelector,
};
use crate::text::decode;
use crate::turn::{Activity, Failure, Reply};

/// A TOML file that is played in place of a model.
pub const DESCRIPTOR: Descriptor = Descriptor {
    kind: BackendKind {
        id: "script",
        selector: KindSelector::Id,
        is_ready_made: false,
        keys: &["script", "context"],
        defaults: BackendDefaults::NONE,
        server: None,
        vendor: None,
        credentials: Credentials::NONE,
        billing: BillingModel::NoModel,
        capabilities: KindCapabilities::NONE,
        caveats: &[],
    },
    commands: CommandIsolation::BuiltInTools,
    open_session: None,
    open: |request| {
        let path =
            request.backend.script.as_deref().ok_or_else(|| request.missing_key("script"))?;
        Ok(Arc::new(Script::load(path)?))
    },
};

/// A backend of the kind `script`.
pub(super) struct Script {
    path: PathBuf,
    /// The pause between streamed words.
    delay: Duration,
    /// Each agent's turns, by the agent's name.
    turns_by_agent: BTreeMap<String, AgentTurns>,
}

/// One agent's turns.
#[derive(Default)]
struct AgentTurns {
    in_order: Vec<Vec<ScriptAction>>,
    /// Turns with a `when` text. Such a turn replaces the one that is due if the prompt contains
    /// its text.
    conditional: Vec<(String, Vec<ScriptAction>)>,
}

enum ScriptAction {
    Say(String),
    Tool { name: String, input: Value },
    Fail(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawScript {
    delay: Option<Spanned<String>>,
    #[serde(default)]
    turn: Vec<RawTurn>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawTurn {
    agent: Spanned<String>,
    when: Option<String>,
    #[serde(default)]
    act: Vec<Spanned<RawAction>>,
    reply: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawAction {
    say: Option<String>,
    tool: Option<String>,
    input: Option<Map<String, Value>>,
    fail: Option<String>,
}

/// An error in a script: its range of bytes in the file, and its message.
struct ParseError(Range<usize>, String);

impl Script {
    pub(super) fn load(path: &Path) -> Result<Self, Failure> {
        let file = path.display();
        let bytes = std::fs::read(path)
            .map_err(|error| Failure::Setup(format!("can't read the script {file}: {error}")))?;
        let text = decode(&bytes);
        Self::parse(path, &text).map_err(|ParseError(span, problem)| {
            let line = 1 + text.bytes().take(span.start).filter(|byte| *byte == b'\n').count();
            Failure::Setup(format!("{file}:{line}: {problem}"))
        })
    }

    fn parse(path: &Path, text: &str) -> Result<Self, ParseError> {
        let raw: RawScript = toml::from_str(text).map_err(|error| {
            ParseError(error.span().unwrap_or_default(), error.message().into())
        })?;
        let delay = raw.delay.as_ref().map(delay).transpose()?.unwrap_or_default();
        let mut turns_by_agent = BTreeMap::<_, AgentTurns>::new();
        for RawTurn { agent, when, act, reply } in raw.turn {
            let mut actions =
                act.into_iter().map(ScriptAction::new).collect::<Result<Vec<_>, _>>()?;
            actions.extend(reply.map(ScriptAction::Say));
            if actions.iter().all(|act| matches!(act, ScriptAction::Tool { .. })) {
                let problem = "this turn has no reply; give it `reply`, or an act with `say`";
                return Err(ParseError(agent.span(), problem.into()));
            }
            let turns = turns_by_agent.entry(agent.into_inner()).or_default();
            match when {
                Some(text) => turns.conditional.push((text, actions)),
                None => turns.in_order.push(actions),
            }
        }
        Ok(Self { path: path.to_owned(), delay, turns_by_agent })
    }

    async fn play(&self, turn: Turn, ctx: &TurnContext) -> Result<Reply, Failure> {
        let actions = self.turns_by_agent.get(&turn.agent).and_then(
            |AgentTurns { in_order, conditional }| {
                let matching = conditional.iter().find(|(text, _)| turn.prompt.text.contains(text));
                matching
                    .map(|(_, actions)| actions)
                    .or(in_order.get(turn.ordinal))
                    .or(in_order.last())
            },
        );
        let actions = actions.ok_or_else(|| {
            Failure::Setup(format!(
                "{} has no turn for `{agent}`; add a [[turn]] with agent = \"{agent}\"",
                self.path.display(),
                agent = turn.agent
            ))
        })?;
        let mut executor = ToolExecutor::new(turn.tool_context, turn.ordinal, ctx);
        let outcome = self.perform(actions, &mut executor, ctx).await;
        executor.close().await;
        outcome
    }

    async fn perform(
        &self,
        actions: &[ScriptAction],
        executor: &mut ToolExecutor<'_>,
        ctx: &TurnContext,
    ) -> Result<Reply, Failure> {
        let mut reply = Reply::default();
        let mut speaking = false;
        for act in actions {
            for text in ctx.take_messages() {
                ctx.show(Activity::Message { text }).await;
            }
            match act {
                ScriptAction::Say(text) => {
                    self.say(if speaking { "\n\n" } else { "" }, ctx).await?;
                    self.say(text, ctx).await?;
                    reply.text.clone_from(text);
                }
                ScriptAction::Tool { name, input } => {
                    executor.run(name, input).await;
                }
                ScriptAction::Fail(message) => return Err(Failure::Fault(message.clone())),
            }
            if ctx.cancel().is_cancelled() {
                return Err(Failure::Cancelled);
            }
            speaking = matches!(act, ScriptAction::Say(_));
        }
        Ok(reply)
    }

    async fn say(&self, text: &str, ctx: &TurnContext) -> Result<(), Failure> {
        let words = async {
            for word in text.split_inclusive(char::is_whitespace) {
                ctx.show(Activity::Text { text: word.to_owned() }).await;
                if !self.delay.is_zero() && !word.trim().is_empty() {
                    tokio::time::sleep(self.delay).await;
                }
            }
        };
        ctx.cancel().run_until_cancelled(words).await.ok_or(Failure::Cancelled)
    }
}

impl Backend for Script {
    fn check<'a>(&'a self, _: &'a TurnContext) -> BoxFuture<'a, Result<String, Failure>> {
        Box::pin(async { Ok("the script can be read".to_owned()) })
    }

    fn model(&self, _: Option<&str>) -> Option<String> {
        None
    }

    fn turn<'a>(
        &'a self,
        turn: Turn,
        ctx: &'a TurnContext,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(self.play(turn, ctx))
    }
}

impl ScriptAction {
    fn new(raw: Spanned<RawAction>) -> Result<Self, ParseError> {
        let span = raw.span();
        let RawAction { say, tool, input, fail } = raw.into_inner();
        match (say, tool, input, fail) {
            (Some(text), None, None, None) => Ok(Self::Say(text)),
            (None, Some(name), input, None) => {
                Ok(Self::Tool { name, input: input.unwrap_or_default().into() })
            }
            (None, None, None, Some(message)) => Ok(Self::Fail(message)),
            _ => {
                let problem = "an act is exactly one of `say`, `tool` with its `input`, or `fail`; \
                               give each its own [[turn.act]]";
                Err(ParseError(span, problem.into()))
            }
        }
    }
}

fn delay(raw: &Spanned<String>) -> Result<Duration, ParseError> {
    let delay = raw.get_ref().parse::<jiff::SignedDuration>().ok();
    delay.and_then(|delay| delay.try_into().ok()).ok_or_else(|| {
        ParseError(raw.span(), "`delay` isn't a length of time; write it like \"15ms\"".into())
    })
}
