//! Opens a fork of a thread in Codex's own interface.
//!
//! That interface names its thread to a hook only when a turn ends. So once it has exited, the app
//! server is asked for the forks that were made meanwhile, and for their turns.

use std::collections::HashSet;
use std::ffi::OsString;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::{handshake, program_error};
use crate::backend::program::AgentProgram;
use crate::backend::program::interactive::InteractiveLaunch;
use crate::backend::stdio::RpcPeer;
use crate::backend::{TurnContext, outside_turn};
use crate::turn::Failure;

/// How many of the user's newest threads are searched for the forks.
const THREADS_SEARCHED: usize = 100;

/// The answer to `thread/list` and `thread/turns/list`, newest first.
#[derive(Deserialize)]
struct Page<T> {
    data: Vec<T>,
}

/// The answer to `thread/read`.
#[derive(Deserialize)]
struct ReadThread {
    thread: StoredThread,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredThread {
    id: String,
    /// In seconds since the Unix epoch.
    created_at: i64,
    /// `thread/list` leaves this empty even for a fork.
    forked_from_id: Option<String>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
struct StoredTurn {
    id: String,
    /// In seconds since the Unix epoch.
    started_at: Option<i64>,
}

pub(super) fn open_session(launch: InteractiveLaunch<'_>) -> Result<Option<String>, Failure> {
    let InteractiveLaunch { program, earlier, .. } = &launch;
    let opened_at = Timestamp::now().as_second();
    let status = launch.run(arguments(&launch))?;
    let continued = Handle::current().block_on(outside_turn(|ctx| async move {
        let mut store = ThreadStore::start(program, &ctx)?;
        let continued = store.continued_fork(&earlier.session, opened_at).await;
        store.peer.child.close().await;
        continued
    }))?;
    launch.finish(status, continued)
}

fn arguments(launch: &InteractiveLaunch<'_>) -> Vec<OsString> {
    let InteractiveLaunch { request, earlier, .. } = launch;
    let untrusted = toml::Value::from(toml::toml! { trust_level = "untrusted" });
    let folders = [request.root, request.folder]
        .map(|folder| (folder.to_string_lossy().into_owned(), untrusted.clone()));
    let projects = toml::Value::from(toml::Table::from_iter(folders));
    let instructions = toml::Value::from(launch.instructions());
    let mut arguments: Vec<OsString> = vec![
        "fork".into(),
        format!("--config=projects={projects}").into(),
        format!("--config=developer_instructions={instructions}").into(),
        "--cd".into(),
        request.folder.into(),
    ];
    arguments.extend(launch.model_argument());
    arguments.extend(["--".into(), earlier.session.clone().into()]);
    arguments
}

/// An app server that is only used to read the threads which Codex has stored.
struct ThreadStore<'a> {
    program: &'a AgentProgram,
    ctx: &'a TurnContext,
    peer: RpcPeer<'a>,
}

impl<'a> ThreadStore<'a> {
    fn start(program: &'a AgentProgram, ctx: &'a TurnContext) -> Result<Self, Failure> {
        let command = program.command("app-server", program.folder.path(), &[]);
        Ok(Self { program, ctx, peer: RpcPeer::new(program.start(command, ctx)?) })
    }

    /// Finds the fork of the thread `original` in which the operator last began a turn, if they
    /// have begun one since the time `opened_at`.
    async fn continued_fork(
        &mut self,
        original: &str,
        opened_at: i64,
    ) -> Result<Option<String>, Failure> {
        handshake(self.program, &mut self.peer, self.ctx).await?;
        let mut continued = Vec::new();
        for fork in self.forks_since(original, opened_at).await? {
            // A fork inherits its thread's turns, and the time alone doesn't rule out one that
            // began in the same second.
            if let Some(turn) = self.last_turn(&fork).await?
                && turn.started_at >= Some(opened_at)
                && self.last_turn(original).await?.as_ref() != Some(&turn)
            {
                continued.push((turn.started_at, fork));
            }
        }
        Ok(continued.into_iter().max_by_key(|(started_at, _)| *started_at).map(|(_, fork)| fork))
    }

    /// The ids of the forks of `original` that Codex's interface has made since the time `since`,
    /// oldest first. They include forks of forks, which the operator can make there.
    async fn forks_since(&mut self, original: &str, since: i64) -> Result<Vec<String>, Failure> {
        // An empty list of providers stands for all of them.
        let filter =
            json!({"sourceKinds": ["cli"], "modelProviders": [], "limit": THREADS_SEARCHED});
        let threads: Page<StoredThread> = self.call("thread/list", filter).await?;
        let mut related = HashSet::from([original.to_owned()]);
        let mut forks = Vec::new();
        for listed in threads.data.iter().rev().filter(|thread| thread.created_at >= since) {
            let ReadThread { thread } =
                self.call("thread/read", json!({"threadId": listed.id})).await?;
            if thread.forked_from_id.is_some_and(|parent| related.contains(&parent)) {
                related.insert(thread.id.clone());
                forks.push(thread.id);
            }
        }
        Ok(forks)
    }

    async fn last_turn(&mut self, thread: &str) -> Result<Option<StoredTurn>, Failure> {
        let turns: Page<StoredTurn> =
            self.call("thread/turns/list", json!({"threadId": thread, "limit": 1})).await?;
        Ok(turns.data.into_iter().next())
    }

    async fn call<T: DeserializeOwned>(
        &mut self,
        method: &str,
        params: Value,
    ) -> Result<T, Failure> {
        let answer = self.peer.call(method, params).await?;
        let answer = answer.map_err(|error| self.program.failure(program_error(&error)))?;
        self.program.parse(&format!("an answer to `{method}`"), &answer)
    }
}
