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
    parts: BTreeMap<String, Part>,
}

/// One agent's turns.
#[derive(Default)]
struct Part {
    in_order: Vec<Vec<Act>>,
    /// Turns with a `when` text. Such a turn replaces the one that is due if the prompt contains
    /// its text.
    conditional: Vec<(String, Vec<Act>)>,
}

enum Act {
    Say(String),
    Tool { name: String, input: Value },
    Fail(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenScript {
    delay: Option<Spanned<String>>,
    #[serde(default)]
    turn: Vec<WrittenTurn>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenTurn {
    agent: Spanned<String>,
    when: Option<String>,
    #[serde(default)]
    act: Vec<Spanned<WrittenAct>>,
    reply: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenAct {
    say: Option<String>,
    tool: Option<String>,
    input: Option<Map<String, Value>>,
    fail: Option<String>,
}

/// An error in a script: its range of bytes in the file, and its message.
struct Mistake(Range<usize>, String);

impl Script {
    pub(super) fn load(path: &Path) -> Result<Self, Failure> {
        let file = path.display();
        let bytes = std::fs::read(path)
            .map_err(|error| Failure::Setup(format!("can't read the script {file}: {error}")))?;
        let text = decode(&bytes);
        Self::parse(path, &text).map_err(|Mistake(span, problem)| {
            let line = 1 + text.bytes().take(span.start).filter(|byte| *byte == b'\n').count();
            Failure::Setup(format!("{file}:{line}: {problem}"))
        })
    }

    fn parse(path: &Path, text: &str) -> Result<Self, Mistake> {
        let written: WrittenScript = toml::from_str(text)
            .map_err(|error| Mistake(error.span().unwrap_or_default(), error.message().into()))?;
        let delay = written.delay.as_ref().map(delay).transpose()?.unwrap_or_default();
        let mut parts = BTreeMap::<_, Part>::new();
        for WrittenTurn { agent, when, act, reply } in written.turn {
            let mut acts = act.into_iter().map(Act::new).collect::<Result<Vec<_>, _>>()?;
            acts.extend(reply.map(Act::Say));
            if acts.iter().all(|act| matches!(act, Act::Tool { .. })) {
                let problem = "this turn has no reply; give it `reply`, or an act with `say`";
                return Err(Mistake(agent.span(), problem.into()));
            }
            let part = parts.entry(agent.into_inner()).or_default();
            match when {
                Some(text) => part.conditional.push((text, acts)),
                None => part.in_order.push(acts),
            }
        }
        Ok(Self { path: path.to_owned(), delay, parts })
    }

    async fn play(&self, turn: Turn, link: &TurnContext) -> Result<Reply, Failure> {
        let acts = self.parts.get(&turn.agent).and_then(|Part { in_order, conditional }| {
            let matching = conditional.iter().find(|(text, _)| turn.prompt.contains(text));
            matching.map(|(_, acts)| acts).or(in_order.get(turn.ordinal)).or(in_order.last())
        });
        let acts = acts.ok_or_else(|| {
            Failure::Setup(format!(
                "{} has no turn for `{agent}`; add a [[turn]] with agent = \"{agent}\"",
                self.path.display(),
                agent = turn.agent
            ))
        })?;
        let mut hands = ToolExecutor::new(turn.scope, turn.ordinal, link);
        let outcome = self.perform(acts, &mut hands, link).await;
        hands.close().await;
        outcome
    }

    async fn perform(
        &self,
        acts: &[Act],
        hands: &mut ToolExecutor<'_>,
        link: &TurnContext,
    ) -> Result<Reply, Failure> {
        let mut reply = Reply::default();
        let mut speaking = false;
        for act in acts {
            for text in link.take_messages() {
                link.show(Activity::Message { text }).await;
            }
            match act {
                Act::Say(text) => {
                    self.say(if speaking { "\n\n" } else { "" }, link).await?;
                    self.say(text, link).await?;
                    reply.text.clone_from(text);
                }
                Act::Tool { name, input } => {
                    hands.run(name, input).await;
                }
                Act::Fail(message) => return Err(Failure::Fault(message.clone())),
            }
            if link.cancel().is_cancelled() {
                return Err(Failure::Cancelled);
            }
            speaking = matches!(act, Act::Say(_));
        }
        Ok(reply)
    }

    async fn say(&self, text: &str, link: &TurnContext) -> Result<(), Failure> {
        let words = async {
            for word in text.split_inclusive(char::is_whitespace) {
                link.show(Activity::Text { text: word.to_owned() }).await;
                if !self.delay.is_zero() && !word.trim().is_empty() {
                    tokio::time::sleep(self.delay).await;
                }
            }
        };
        link.cancel().run_until_cancelled(words).await.ok_or(Failure::Cancelled)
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
        link: &'a TurnContext,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(self.play(turn, link))
    }
}

impl Act {
    fn new(written: Spanned<WrittenAct>) -> Result<Self, Mistake> {
        let span = written.span();
        let WrittenAct { say, tool, input, fail } = written.into_inner();
        match (say, tool, input, fail) {
            (Some(text), None, None, None) => Ok(Self::Say(text)),
            (None, Some(name), input, None) => {
                Ok(Self::Tool { name, input: input.unwrap_or_default().into() })
            }
            (None, None, None, Some(message)) => Ok(Self::Fail(message)),
            _ => {
                let problem = "an act is exactly one of `say`, `tool` with its `input`, or `fail`; \
                               give each its own [[turn.act]]";
                Err(Mistake(span, problem.into()))
            }
        }
    }
}

fn delay(written: &Spanned<String>) -> Result<Duration, Mistake> {
    let delay = written.get_ref().parse::<jiff::SignedDuration>().ok();
    delay.and_then(|delay| delay.try_into().ok()).ok_or_else(|| {
        Mistake(written.span(), "`delay` isn't a length of time; write it like \"15ms\"".into())
    })
}
