//! Sets up an ACP session: the handshake, a forked or new session, and its mode, model and effort.

use std::path::Path;

use serde_json::{Value, json};

use super::Profile;
use super::records::Records;
use super::{Session, failure, profile};
use crate::backend::TurnContext;
use crate::backend::program::AgentProgram;
use crate::backend::stdio::RpcPeer;
use crate::backend::value_ext::ValueExt as _;
use crate::environment;
use crate::turn::Content;
use crate::turn::Failure;

pub(super) async fn check(
    program: &AgentProgram,
    profile: Option<Profile>,
    ctx: &TurnContext,
) -> Result<String, Failure> {
    let folder = program.folder.path();
    let mut peer =
        RpcPeer::new(program.start(profile::base_command(program, profile, folder, &[]), ctx)?);
    let found = async {
        let agent = handshake(program, &mut peer, ctx).await?;
        let opened = peer.call("session/new", session_params(folder, Vec::new())).await?;
        let opened = opened.map_err(|error| failure(program, &error))?;
        let about = program.with_version(agent["agentInfo"]["name"].text());
        let mut found = format!("{about} opens a session").trim().to_owned();
        if profile == Some(Profile::Opencode) && Models::of(&opened).are_free() {
            let program = &program.label.program;
            found += &format!(
                ", but has no login, so only its vendor's free models; run `{program} auth login`"
            );
        }
        Ok(found)
    };
    let found = found.await;
    peer.child.close().await;
    found
}

async fn handshake(
    program: &AgentProgram,
    peer: &mut RpcPeer<'_>,
    ctx: &TurnContext,
) -> Result<Value, Failure> {
    let params = json!({
        "protocolVersion": 1,
        "clientCapabilities": {"fs": {"readTextFile": false, "writeTextFile": false}, "terminal": false},
        "clientInfo": RpcPeer::client(),
    });
    let agent = peer.call("initialize", params).await?.map_err(|error| failure(program, &error))?;
    program.check_version(async { agent["agentInfo"]["version"].text().to_owned() }, ctx).await?;
    Ok(agent)
}

fn session_params(cwd: &Path, servers: Vec<Value>) -> Value {
    json!({"cwd": cwd.to_string_lossy(), "mcpServers": servers})
}

/// The models that a session offers, in either form of the protocol.
struct Models<'a> {
    /// The config option that chooses among them, unless a method of its own does.
    option: Option<&'a Value>,
    current: &'a str,
    ids: Vec<&'a str>,
}

impl<'a> Models<'a> {
    fn of(opened: &'a Value) -> Self {
        let option =
            opened["configOptions"].items().iter().find(|option| option["category"] == "model");
        let (current, choices, key) = match (option, &opened["models"]) {
            (Some(option), _) => (&option["currentValue"], &option["options"], "value"),
            (None, models) => (&models["currentModelId"], &models["availableModels"], "modelId"),
        };
        let grouped = choices.items().iter().flat_map(|group| group["options"].items());
        let ids = choices.items().iter().chain(grouped).filter_map(|choice| choice[key].as_str());
        Self { option, current: current.text(), ids: ids.collect() }
    }

    /// Whether only opencode's free models are offered, as when it has no login. Their ids end in
    /// `-free`, except for the default model's.
    fn are_free(&self) -> bool {
        let is_free = |id: &str| id.ends_with("-free") || id == self.current;
        self.ids.iter().all(|id| id.starts_with("opencode/") && is_free(id))
    }
}

impl Session<'_> {
    /// Opens and configures the session, and returns the first prompt to send to it.
    pub(super) async fn open_session(&mut self) -> Result<Content, Failure> {
        let program = self.program;
        let program_turn = self.program_turn;
        let agent = handshake(program, &mut self.peer, self.ctx).await?;
        let can = |what: &str| agent["agentCapabilities"]["sessionCapabilities"][what].is_object();
        let takes_http = agent["agentCapabilities"]["mcpCapabilities"]["http"] == true;
        let mut params =
            session_params(program_turn.cwd(), program_turn.servers.for_acp(takes_http));
        if can("systemPrompt") {
            let content = json!([{"type": "text", "text": program_turn.turn.system}]);
            params["systemPrompt"] = json!({"mode": "append", "content": content});
        }
        let mut forked = None;
        // opencode's fork stays tied to its first folder, and hangs in any other.
        if let Some(earlier) = program_turn
            .earlier
            .as_ref()
            .filter(|earlier| can("fork") && earlier.cwd == program_turn.cwd())
        {
            let mut params = params.clone();
            params["sessionId"] = earlier.session.as_str().into();
            forked = self.peer.call("session/fork", params).await?.ok();
            self.meter.session_usd = if forked.is_some() { earlier.usd } else { 0.0 };
        }
        let is_fork = forked.is_some();
        let opened = match forked {
            Some(opened) => opened,
            None => self
                .peer
                .call("session/new", params)
                .await?
                .map_err(|error| failure(program, &error))?,
        };
        self.state.id = opened["sessionId"].text().to_owned();
        self.choose_asking_mode(&opened["modes"]).await?;
        let changed = self.choose_model(&opened).await?;
        self.choose_effort(changed.get("configOptions").unwrap_or(&opened["configOptions"]))
            .await?;
        self.follow_records().await;
        let knows_system =
            (can("systemPrompt") && !is_fork) || self.profile == Some(Profile::Opencode);
        let prompt = if knows_system {
            program_turn.prompt(is_fork)
        } else {
            program_turn.prompt_with_system(is_fork)
        };
        if agent["agentCapabilities"]["promptCapabilities"]["image"] == true {
            return Ok(prompt);
        }
        Ok(self.ctx.without_images(prompt, &program.label.program).await.into())
    }

    /// Switches the session to a mode in which the agent asks before it acts, if it has one.
    async fn choose_asking_mode(&mut self, modes: &Value) -> Result<(), Failure> {
        let offered =
            |id: &&str| modes["availableModes"].items().iter().any(|mode| mode["id"] == *id);
        match ["read-only", "default"].into_iter().find(offered) {
            Some(id) if modes["currentModeId"] != id => {
                self.set("session/set_mode", json!({"modeId": id})).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Sets the highest effort that the model has, up to the wanted one.
    async fn choose_effort(&mut self, options: &Value) -> Result<(), Failure> {
        let Some(wanted) = self.program_turn.effort else { return Ok(()) };
        let option = options.items().iter().find(|option| option["category"] == "thought_level");
        let levels = option.map_or(&[][..], |option| option["options"].items());
        let level = wanted
            .and_lower()
            .find(|effort| levels.iter().any(|level| level["value"] == effort.name()));
        match option.zip(level) {
            Some((option, level)) => {
                let params = json!({"configId": option["id"], "value": level});
                self.set("session/set_config_option", params).await?;
            }
            None => {
                let program = &self.program.label.program;
                self.ctx.notice(format!("`{program}` can't be given the effort `{wanted}`")).await;
            }
        }
        Ok(())
    }

    async fn follow_records(&mut self) {
        let changes = [&self.program_turn.turn.tool_context.env[..], &self.program.env].concat();
        let env = |name: &str| match changes.iter().rfind(|(changed, _)| changed == name) {
            Some((_, value)) => value.clone(),
            None => environment::process_variable(name),
        };
        let records = self.profile.and_then(|profile| Records::of(profile, &self.state.id, &env));
        self.meter.follow(records).await;
    }

    /// Selects the wanted model. Returns the agent's response, or null if the model stays as it is.
    async fn choose_model(&mut self, opened: &Value) -> Result<Value, Failure> {
        let Models { option, current, ids } = Models::of(opened);
        self.meter.model = current.to_owned();
        let by_flag = self.profile == Some(Profile::GeminiCli);
        let Some(wanted) =
            self.program_turn.model.as_deref().filter(|wanted| !by_flag && current != *wanted)
        else {
            return Ok(Value::Null);
        };
        // A bare name is looked for at the current provider only: another may bill another account.
        let beside = current.split_once('/').map(|(provider, _)| format!("{provider}/{wanted}"));
        let Some(id) =
            [Some(wanted), beside.as_deref()].into_iter().flatten().find(|id| ids.contains(id))
        else {
            let program = &self.program.label.program;
            self.ctx
                .notice(format!("`{program}` has no model `{wanted}`, and uses its default"))
                .await;
            return Ok(Value::Null);
        };
        self.meter.model = id.to_owned();
        match option {
            Some(option) => {
                self.set(
                    "session/set_config_option",
                    json!({"configId": option["id"], "value": id}),
                )
                .await
            }
            None => self.set("session/set_model", json!({"modelId": id})).await,
        }
    }

    async fn set(&mut self, method: &str, mut params: Value) -> Result<Value, Failure> {
        params["sessionId"] = self.state.id.as_str().into();
        self.peer.call(method, params).await?.map_err(|error| failure(self.program, &error))
    }
}
