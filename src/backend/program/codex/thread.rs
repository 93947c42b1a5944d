//! Opens a Codex thread: set to ask, with no subagents and no project config.

use serde_json::{Value, json};

use super::message::OpenedThread;
use super::{Session, program_error, shell};
use crate::backend::price_source::PriceSource;
use crate::backend::program::program_turn::ProgramTurn;
use crate::backend::value_ext::ValueExt as _;
use crate::permissions::access;
use crate::turn::Content;
use crate::turn::{Access, Failure};

/// The features of Codex that read files or reach hosts without asking us.
const UNSEALED_FEATURES: [&str; 6] =
    ["view_image", "hooks", "memories", "apps", "plugins", "browser_use"];

impl Session<'_> {
    /// Reads what the user's config for Codex grants to commands that may write, and grants the
    /// same.
    pub(super) async fn read_users_sandbox(&mut self) -> Result<(), Failure> {
        // Without a `cwd`, this reads no project's config.
        let read = self.peer.call("config/read", json!({})).await?.unwrap_or_default();
        self.state.users_sandbox = read["config"]["sandbox_workspace_write"].clone();
        if let Some(sandbox) = &self.program_turn.turn.tool_context.sandbox
            && self.sandbox_policy()["networkAccess"] == true
        {
            sandbox.allow_every_host();
        }
        Ok(())
    }

    /// The policy for Codex's own sandbox. That confines its patches, and also its commands if they
    /// don't run in ours.
    pub(super) fn sandbox_policy(&self) -> Value {
        let tool_context = &self.program_turn.turn.tool_context;
        if access(&tool_context.limit) != Access::Write {
            return json!({"type": "readOnly"});
        }
        let users = &self.state.users_sandbox;
        let ours = tool_context
            .shared_folders
            .iter()
            .chain([&tool_context.workspace])
            .map(|root| root.to_string_lossy());
        let theirs = users["writable_roots"].items().iter().map(|root| root.text().into());
        json!({
            "type": "workspaceWrite",
            "writableRoots": Value::from_iter(ours.chain(theirs)),
            "networkAccess": users["network_access"] == true,
            "excludeSlashTmp": true,
        })
    }

    /// Starts or forks a thread, and returns the first prompt to send to it.
    pub(super) async fn open_thread(&mut self) -> Result<Content, Failure> {
        let ProgramTurn { turn, model, tools, servers, earlier, .. } = self.program_turn;
        let is_sandboxed = self.program_turn.is_sandboxed();
        let untrusted = [&turn.tool_context.workspace, &turn.tool_context.cwd]
            .map(|folder| (folder.to_string_lossy(), json!({"trust_level": "untrusted"})));
        let mut config = json!({
            "projects": Value::from_iter(untrusted),
            "agents.enabled": false,
            "features.goals": false,
            "features.unbounded_connection_retries": false,
        });
        // Codex never asks before a search, so a deny or ask rule can only turn searching off.
        if !tools.has("WebSearch") || tools.is_restricted("WebSearch") {
            config["web_search"] = "disabled".into();
        }
        if is_sandboxed {
            config["features.shell_tool"] = false.into();
        }
        if self.program.is_sealed {
            for feature in UNSEALED_FEATURES {
                config[format!("features.{feature}")] = false.into();
            }
            config["notify"] = json!([]);
        }
        for (name, server) in servers.for_codex() {
            config[format!("mcp_servers.{name}")] = server;
        }
        // A thread that starts writable would mark the project as trusted in the user's config.
        let mut params = json!({
            "cwd": turn.tool_context.cwd.to_string_lossy(),
            "model": model,
            "sandbox": "read-only",
            "approvalPolicy": "untrusted",
            "approvalsReviewer": "user",
            "developerInstructions": turn.system,
            "config": config,
        });
        let mut forked = None;
        // A fork has the dynamic tools of its thread, and can't be given others.
        if let Some(earlier) =
            earlier.as_ref().filter(|earlier| earlier.is_sandboxed == is_sandboxed)
        {
            let mut params = params.clone();
            params["threadId"] = earlier.session.as_str().into();
            params["excludeTurns"] = true.into();
            forked = self.peer.call("thread/fork", params).await?.ok();
            if forked.is_none() {
                self.ctx
                    .notice("Codex no longer has this conversation, so it is sent the earlier prompts and replies")
                    .await;
            }
        }
        if is_sandboxed {
            params["dynamicTools"] = shell::tools();
        }
        let (opened, prompt) = match forked {
            // A fork keeps the instructions that its thread began with.
            Some(opened) => (Ok(opened), self.program_turn.prompt_with_system(true)),
            None => {
                (self.peer.call("thread/start", params).await?, self.program_turn.prompt(false))
            }
        };
        let opened = opened.map_err(|error| self.program.failure(program_error(&error)))?;
        let OpenedThread { thread, model, model_provider } =
            self.program.parse("a thread", &opened)?;
        self.state.thread = thread.id;
        self.state.price_source = self.program.price_source(&model, model_provider == "openai");
        if let PriceSource::Unknown = self.state.price_source {
            self.ctx.report_unpriced(&model).await;
        }
        Ok(prompt)
    }
}
