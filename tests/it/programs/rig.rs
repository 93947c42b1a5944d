//! A sandbox in which any backend talks to one scripted model on loopback, and to nothing else.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsStr;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use harness_tui::backend::{self, Backend, Turn};
use harness_tui::config::Catalog;
use harness_tui::engine::Run;
use harness_tui::permissions::ToolLimit;
use harness_tui::store::Journal;
use harness_tui::tools::ToolContext;
use harness_tui::turn::Activity;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::model::{Answer, Model, Request};
use crate::support::sandbox::{Ran, Sandbox};

pub const MCP_SERVER: &str = include_str!("../../programs/mcp-server.sh");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Agent {
    BuiltIn,
    Claude,
    Codex,
    Gemini,
    Opencode,
}

pub struct Rig {
    pub agent: Agent,
    pub sandbox: Sandbox,
    pub model: Model,
    script: Arc<Mutex<VecDeque<Answer>>>,
}

/// A run in the background, which a failing test doesn't leave behind.
pub struct Running(Option<Child>);

impl Agent {
    pub fn backend(self) -> &'static str {
        match self {
            Self::BuiltIn => "mock",
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini-cli",
            Self::Opencode => "opencode",
        }
    }

    pub fn key(self) -> &'static str {
        match self {
            Self::BuiltIn => "MOCK_KEY",
            Self::Claude => "ANTHROPIC_API_KEY",
            Self::Codex => "OPENAI_API_KEY",
            Self::Gemini => "GEMINI_API_KEY",
            Self::Opencode => "OPENCODE_API_KEY",
        }
    }

    pub fn runs(self, command: &str) -> Answer {
        match self {
            Self::BuiltIn | Self::Claude => Answer::tool("Bash", json!({"command": command})),
            Self::Codex => Answer::tool("shell", json!({"cmd": command})),
            Self::Gemini => Answer::tool("run_shell_command", json!({"command": command})),
            Self::Opencode => {
                Answer::tool("bash", json!({"command": command, "description": "A command"}))
            }
        }
    }

    /// Runs a command where there is no sandbox, so that Codex has its own shell tool.
    pub fn runs_without_sandbox(self, command: &str) -> Answer {
        match self {
            Self::Codex => Answer::tool("exec_command", json!({"cmd": command, "login": false})),
            _ => self.runs(command),
        }
    }

    /// Runs a command that starts in `folder`.
    pub fn runs_in(self, folder: &str, command: &str) -> Answer {
        match self {
            Self::BuiltIn | Self::Claude => self.runs(&format!("cd {folder} && {command}")),
            Self::Codex => Answer::tool("shell", json!({"cmd": command, "workdir": folder})),
            Self::Gemini => {
                Answer::tool("run_shell_command", json!({"command": command, "dir_path": folder}))
            }
            Self::Opencode => Answer::tool("bash", json!({"command": command, "workdir": folder})),
        }
    }

    pub fn writes(self, path: &str, line: &str) -> Answer {
        let content = format!("{line}\n");
        match self {
            Self::BuiltIn | Self::Claude => {
                Answer::tool("Write", json!({"file_path": path, "content": content}))
            }
            Self::Codex => {
                let patch =
                    format!("*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch");
                Answer::tool("apply_patch", json!({"input": patch}))
            }
            Self::Gemini => {
                Answer::tool("write_file", json!({"file_path": path, "content": content}))
            }
            Self::Opencode => Answer::tool("write", json!({"filePath": path, "content": content})),
        }
    }

    pub fn reads(self, path: &str) -> Answer {
        match self {
            Self::BuiltIn | Self::Claude => Answer::tool("Read", json!({"file_path": path})),
            Self::Codex => self.runs(&format!("cat {path}")),
            Self::Gemini => Answer::tool("read_file", json!({"file_path": path})),
            Self::Opencode => Answer::tool("read", json!({"filePath": path})),
        }
    }

    /// Searches the contents of the whole project.
    pub fn searches(self, pattern: &str) -> Answer {
        match self {
            Self::BuiltIn | Self::Claude => {
                Answer::tool("Grep", json!({"pattern": pattern, "output_mode": "content"}))
            }
            Self::Codex => self.runs(&format!("grep -r {pattern} .")),
            Self::Gemini => Answer::tool("grep_search", json!({"pattern": pattern})),
            Self::Opencode => Answer::tool("grep", json!({"pattern": pattern})),
        }
    }

    /// Calls a tool of the MCP server `mine`.
    pub fn calls(self, tool: &str) -> Answer {
        Answer::tool(&self.served("mine", tool), json!({"word": "hello"}))
    }

    pub fn uses_memory(self, input: Value) -> Answer {
        match self {
            Self::BuiltIn => Answer::tool("Memory", input),
            _ => Answer::tool(&self.served("harness", "memory"), input),
        }
    }

    fn served(self, server: &str, tool: &str) -> String {
        match self {
            Self::BuiltIn | Self::Claude => format!("mcp__{server}__{tool}"),
            Self::Codex => format!("mcp__{server}.{tool}"),
            Self::Gemini => format!("mcp_{server}_{tool}"),
            Self::Opencode => format!("{server}_{tool}"),
        }
    }
}

impl Rig {
    pub fn new(agent: Agent) -> Self {
        let script = Arc::<Mutex<VecDeque<Answer>>>::default();
        let queue = script.clone();
        let model = Model::start(move |request| {
            let mut queue = queue.lock().unwrap();
            let answer = match queue.len() {
                // Requests outside the agent's loop, such as for a title, fail too. Otherwise a
                // program could compact and retry for ever.
                _ if !is_main(request) => queue.front().filter(|next| next.is_status()).cloned(),
                0 | 1 => queue.front().cloned(),
                _ => queue.pop_front(),
            };
            answer.unwrap_or_else(|| Answer::text("An aside.")).numbered(request.number * 10)
        });
        let mut rig = Self { agent, sandbox: Sandbox::new(), model, script };
        rig.isolate();
        rig.configure("");
        rig.agent_file("lead", "");
        rig.sandbox.write(
            ".harness/teams/test.toml",
            "[[stage]]\nagent = \"lead\"\ndelegates = [\"*\"]\n",
        );
        rig
    }

    fn isolate(&mut self) {
        let url = self.model.url();
        let home = self.sandbox.home();
        let temp = home.with_file_name("temp");
        std::fs::create_dir(&temp).unwrap();
        self.sandbox.env("TMPDIR", temp.to_str().unwrap());
        for agent in [Agent::BuiltIn, Agent::Claude, Agent::Codex, Agent::Gemini, Agent::Opencode] {
            self.sandbox.env(agent.key(), &format!("dummy-key-of-{}", agent.backend()));
        }
        // Whatever still tries to leave the machine ends at a server of ours that refuses it.
        for proxy in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            self.sandbox.env(proxy, &REFUSER.url());
        }
        self.sandbox
            .env("NO_PROXY", "127.0.0.1")
            .env("no_proxy", "127.0.0.1")
            .env("npm_config_offline", "true");
        self.sandbox.env("ANTHROPIC_BASE_URL", &url).env("GOOGLE_GEMINI_BASE_URL", &url);
        for switch in [
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "OPENCODE_DISABLE_AUTOUPDATE",
            "OPENCODE_DISABLE_MODELS_FETCH",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS",
        ] {
            self.sandbox.env(switch, "1");
        }
        if self.agent != Agent::BuiltIn {
            self.sandbox.env("PATH", &format!("{}:/usr/bin:/bin", programs()));
        }
        self.set_up_programs(false);
    }

    /// Writes the user's config for each program, which names the MCP server `mine` if `with_mcp`.
    pub fn set_up_programs(&self, with_mcp: bool) {
        let url = self.model.url();
        let home = self.sandbox.home();
        let server = self.sandbox.write(home.join("server.sh"), MCP_SERVER);
        let servers = |entry: Value| if with_mcp { json!({"mine": entry}) } else { json!({}) };
        let usual = servers(json!({"command": "sh", "args": [server]}));
        self.sandbox.write(home.join(".claude.json"), json!({"mcpServers": usual}).to_string());
        let codex = json!({
            "model_provider": "mock",
            "model_providers": {"mock": {"name": "mock", "base_url": format!("{url}/v1"), "env_key": "OPENAI_API_KEY"}},
            "analytics": {"enabled": false},
            "features": {"plugins": false, "apps": false},
            "mcp_servers": usual,
        });
        self.sandbox.write(home.join(".codex/config.toml"), toml::to_string(&codex).unwrap());
        let gemini = json!({
            "general": {"enableAutoUpdate": false},
            "privacy": {"usageStatisticsEnabled": false},
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "mcpServers": usual,
        });
        self.sandbox.write(home.join(".gemini/settings.json"), gemini.to_string());
        let model = json!({
            "cost": {"input": 50, "output": 200, "cache_read": 20},
            "limit": {"context": 100_000, "output": 4000},
            "modalities": {"input": ["text", "image"], "output": ["text"]},
        });
        let opencode = json!({
            "$schema": "https://opencode.ai/config.json",
            "enabled_providers": ["mock"],
            "snapshot": false,
            "provider": {"mock": {
                "npm": "@ai-sdk/openai-compatible",
                "options": {"baseURL": format!("{url}/v1"), "apiKey": "{env:OPENCODE_API_KEY}"},
                "models": {"mock-model": model, "other-model": model},
            }},
            "mcp": servers(json!({"type": "local", "command": ["sh", server]})),
        });
        self.sandbox.write(home.join(".config/opencode/opencode.json"), opencode.to_string());
    }

    /// Writes our config, with `more` at its end.
    pub fn configure(&self, more: &str) {
        let mut config = self.model.config("openai").replacen(
            "\"mock\"",
            &format!("{:?}", self.agent.backend()),
            1,
        );
        config += "api_key_env = \"MOCK_KEY\"\n";
        if self.agent != Agent::BuiltIn {
            let mut programs = [
                ("claude", "claude"),
                ("codex", "codex"),
                ("gemini-cli", "gemini"),
                ("opencode", "opencode"),
            ];
            // `more` goes on in the table of the backend under test.
            programs.sort_by_key(|(backend, _)| *backend == self.agent.backend());
            for (backend, program) in programs {
                config += &format!(
                    "[backends.{backend}]\ncommand = [\"{}/{program}\"]\nmodel = \"mock-model\"\n",
                    self::programs()
                );
            }
        }
        self.sandbox.config(&(config + more));
    }

    /// `header` holds more lines for the file's header.
    pub fn agent_file(&self, name: &str, header: &str) {
        let file = format!(
            "---\nname: {name}\ndescription: One of the team\n{header}\n---\nYour role is {name}-role.\n"
        );
        self.sandbox.write(format!(".harness/agents/{name}.md"), file);
    }

    /// What the model says from now on: these in order, and the last one ever after.
    pub fn script(&self, answers: impl IntoIterator<Item = Answer>) {
        *self.script.lock().unwrap() = answers.into_iter().collect();
    }

    /// The backend itself, and a turn whose children get the sandbox's environment in place of ours.
    pub fn backend_and_turn(&self) -> (Arc<dyn Backend>, Turn) {
        let text = |text: &OsStr| text.to_string_lossy().into_owned();
        let command = self.sandbox.command([""; 0]);
        let own: BTreeMap<_, _> =
            command.get_envs().map(|(name, value)| (text(name), value.map(text))).collect();
        let config_file = command.get_args().nth(1).map(Path::new);
        let config = Catalog::load(self.sandbox.places(), config_file).unwrap().config;
        let backend =
            backend::open_with(self.agent.backend(), &config, &|name| own.get(name)?.clone());
        let scope = ToolContext {
            preparation: None,
            readable_folders: Vec::new(),
            workspace: self.sandbox.project(),
            checkout: self.sandbox.project(),
            cwd: self.sandbox.project(),
            shared_folders: Vec::new(),
            limit: ToolLimit::default(),
            rules: Arc::default(),
            check: None,
            skills: Vec::new(),
            instructions: Default::default(),
            memory: None,
            redact: Arc::new(|text| text),
            env: std::env::vars_os().map(|(name, _)| (text(&name), None)).chain(own).collect(),
            sandbox: None,
        };
        let agent = "lead".into();
        let system = "Be brief.".into();
        let prompt = "Do the task.".into();
        let turn = Turn {
            shared_prefix: None,
            agent,
            model: None,
            effort: None,
            system,
            history: Vec::new(),
            prompt,
            ordinal: 0,
            call_limit: 10,
            tool_context: scope,
        };
        (backend.unwrap(), turn)
    }

    pub fn start(&self, options: &[&str]) -> Running {
        let arguments = [&["run", "Do the task.", "--team", "test"], options].concat();
        Running::start(self.sandbox.command(arguments))
    }

    #[track_caller]
    pub fn complete(&self, options: &[&str]) -> Ran {
        self.start(options).finish(0)
    }

    #[track_caller]
    pub fn cli(&self, args: &[&str]) -> Ran {
        let ran = self.sandbox.run(args);
        assert_eq!(ran.code, 0, "{ran:#?}");
        ran
    }

    pub fn shown(&self) -> Value {
        self.cli(&["show", "--json"]).json()
    }

    /// The requests of the agents' own loops.
    pub fn requests(&self) -> Vec<Request> {
        self.model.requests().into_iter().filter(is_main).collect()
    }

    /// All that the model was last sent.
    pub fn last_request(&self) -> String {
        self.requests().last().unwrap().body.to_string()
    }

    fn journal(&self) -> Journal {
        Journal::open(&self.sandbox.layout()).unwrap()
    }

    /// The latest run, as far as it has come.
    pub fn run(&self) -> Run {
        let journal = self.journal();
        journal.replay(&journal.find(None).unwrap()).unwrap()
    }

    /// What the operator has been shown of the first step so far.
    pub fn transcript(&self) -> Vec<Activity> {
        let journal = self.journal();
        let take = self.run().steps[0].this_take();
        let entries = journal.transcript(&journal.find(None).unwrap(), take, 0..u64::MAX).unwrap();
        entries.into_iter().map(|entry| entry.activity).collect()
    }

    /// The output of each tool call of the first step, and whether it failed.
    pub fn outputs(&self) -> Vec<(String, bool)> {
        let output = |activity| match activity {
            Activity::ToolEnded { output, failed, .. } => Some((output, failed)),
            _ => None,
        };
        self.transcript().into_iter().filter_map(output).collect()
    }

    /// The command lines of the processes that have this sandbox's home.
    #[cfg(target_os = "linux")]
    pub fn processes(&self) -> Vec<String> {
        self.process_table().into_iter().map(|(_, line)| line).collect()
    }

    /// The same processes, with their ids.
    #[cfg(target_os = "linux")]
    pub fn process_table(&self) -> Vec<(Pid, String)> {
        let home = format!("HOME={}\0", self.sandbox.home().display());
        let read = |path: std::path::PathBuf| {
            String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
        };
        let all = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
        let ours = all.filter(|folder| read(folder.join("environ")).contains(&home));
        let entry = |folder: std::path::PathBuf| {
            let id = Pid::from_raw(folder.file_name()?.to_str()?.parse().ok()?)?;
            Some((id, read(folder.join("cmdline")).replace('\0', " ")))
        };
        ours.filter_map(entry).collect()
    }
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        Self(Some(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "its tests read /proc"))]
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.0.as_ref().unwrap()), signal).unwrap();
    }

    #[track_caller]
    pub fn finish(mut self, code: i32) -> Ran {
        let ran = Ran::from(self.0.take().unwrap().wait_with_output().unwrap());
        assert_eq!(ran.code, code, "{}\n{}", ran.stdout, ran.stderr);
        ran
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = kill_process(Pid::from_child(&child), Signal::TERM);
            let _ = child.wait();
        }
    }
}

static REFUSER: std::sync::LazyLock<Model> =
    std::sync::LazyLock::new(|| Model::play([Answer::status(403, &[])]));

/// Programs also ask the model for titles and the like, without tools. Our draft of a commit
/// message has none either.
fn is_main(request: &Request) -> bool {
    // On its own models, Codex lists the tools inside the input.
    let input = request.body["input"].as_array();
    let is_draft = request.body.to_string().contains("You write the commit messages");
    is_draft
        || !request.tools.is_empty()
        || input.into_iter().flatten().any(|item| item["tools"].is_array())
}

/// Programs are never looked up on the PATH, because a program found there has its owner's login.
pub fn programs() -> String {
    std::env::var("HARNESS_TEST_PROGRAMS")
        .expect("set HARNESS_TEST_PROGRAMS to what tests/programs/install.sh prints")
}

/// The asks that a headless run denied, one line each.
pub fn denied_asks(ran: &Ran) -> Vec<&str> {
    ran.stderr.lines().filter(|line| line.contains("nobody there")).collect()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} isn't in {}", harness_tui::text::cut_middle(text, 5000));
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in {}", harness_tui::text::cut_middle(text, 5000));
}

pub fn delegation(agents: &[&str]) -> Answer {
    let agents: Vec<_> =
        agents.iter().map(|agent| json!({"agent": agent, "prompt": "Do your part."})).collect();
    Answer::text(format!(
        "```json\n{}\n```",
        json!({"delegation_request": {"type": "sequential", "agents": agents}})
    ))
}
