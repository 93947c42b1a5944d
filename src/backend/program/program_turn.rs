//! Prepares a turn for an agent program, and refers to the session that the next turn continues.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::servers::AddedServers;
use super::{AgentProgram, environment, isolation};
use crate::backend::temp_files::digest;
use crate::backend::{Backend as _, Turn, TurnContext, command, skill_files};
use crate::config::Skill;
use crate::environment::Variable;
use crate::models::Effort;
use crate::tools::Toolbox;
use crate::turn::Content;
use crate::turn::{Failure, Reply};

/// A section of the system prompt that corrects the program's own description of its shell tool.
const SHELL_COMMANDS: &str = "\n\n# Shell commands\n\nA command gets no input, and nothing that \
    it starts outlives it. Start a server with `&` and use it in the same command.\n";

/// A turn, with all that has been prepared to run it on an agent program.
pub(super) struct ProgramTurn {
    /// The turn. Its system prompt lists the skills, and its tools may read them. It has a sandbox
    /// only if the program's commands will run in it.
    pub turn: Turn,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub tools: Toolbox,
    pub servers: AddedServers,
    /// The session to fork.
    pub earlier: Option<SessionRef>,
}

/// Refers to a program's session, which is only forked and never written to again. It is stored as
/// the reply's conversation.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SessionRef {
    pub session: String,
    pub cwd: PathBuf,
    /// A digest of the system prompt that the session has seen.
    pub system: String,
    /// The session's total cost in dollars, which its forks inherit.
    pub usd: f64,
    /// Whether the session's commands ran in our sandbox.
    #[serde(default)]
    pub is_sandboxed: bool,
}

impl ProgramTurn {
    pub async fn new(
        program: &AgentProgram,
        mut turn: Turn,
        ctx: &TurnContext,
    ) -> Result<Self, Failure> {
        if !(isolation::can_use_our_sandbox(&program.config) && isolation::has_mechanism()) {
            turn.tool_context.sandbox = None;
        }
        let folder = program.folder.path().join("skills");
        let tools = Toolbox::new(turn.tool_context.clone());
        if let Some(section) = skill_files::offer(&turn, &folder, ctx).await? {
            turn.system += &section;
            if let Some(sandbox) = &turn.tool_context.sandbox {
                sandbox.allow_reading(&folder);
            }
            // A skill with only a folder makes that folder readable for the Read tool.
            turn.tool_context.skills.push(Arc::new(Skill {
                name: String::new(),
                description: None,
                body: String::new(),
                folder: Some(folder),
            }));
        }
        if turn.tool_context.sandbox.is_some() && tools.has("Bash") {
            turn.system += SHELL_COMMANDS;
            turn.system += &tools.shell_notices().join("\n");
        }
        let session_ref = turn.history.last().and_then(|last| last.conversation.as_deref());
        Ok(Self {
            model: program.model(turn.model.as_deref()),
            tools: Toolbox::new(turn.tool_context.clone()),
            effort: turn.effort.or(program.config.effort),
            servers: AddedServers::open(program, &turn.tool_context, ctx).await,
            earlier: session_ref.and_then(|session_ref| serde_json::from_str(session_ref).ok()),
            turn,
        })
    }

    pub fn cwd(&self) -> &Path {
        &self.turn.tool_context.cwd
    }

    /// Whether we run the program's commands, in our sandbox. Otherwise it runs them itself.
    pub fn is_sandboxed(&self) -> bool {
        self.turn.tool_context.sandbox.is_some()
    }

    /// The changes to the environment of the program itself.
    pub fn environment(&self) -> Vec<Variable> {
        let tool_context = &self.turn.tool_context;
        if self.is_sandboxed() {
            environment::outside_the_sandbox(tool_context)
        } else {
            tool_context.env.clone()
        }
    }

    /// The prompt to send. Unless the session was forked, it begins with the earlier exchanges.
    pub fn prompt(&self, forked: bool) -> Content {
        command::prompt_with_history(
            if forked { &[] } else { &self.turn.history },
            &self.turn.prompt,
        )
    }

    /// The prompt to send to a program that can't be given a system prompt. It includes that prompt
    /// unless the forked session has seen it.
    pub fn prompt_with_system(&self, forked: bool) -> Content {
        let Turn { system, .. } = &self.turn;
        if forked && self.earlier.as_ref().is_some_and(|earlier| earlier.system == digest(system)) {
            return self.prompt(forked);
        }
        let Content { text, images } = self.prompt(forked);
        Content {
            text: format!("<system_instructions>\n{system}\n</system_instructions>\n\n{text}"),
            images,
        }
    }

    pub fn reply(&self, text: &str, cut_short: bool, session: &str, usd: f64) -> Reply {
        let conversation = self.session_ref(session, usd);
        Reply { paused: false, text: text.trim().to_owned(), cut_short, conversation }
    }

    /// Keeps the session of a turn that was cancelled, so that an interrupted agent can go on in it.
    pub fn keep_if_cancelled(&self, session: &str, usd: f64, ctx: &TurnContext) {
        if ctx.cancel().is_cancelled()
            && let Some(conversation) = self.session_ref(session, usd)
        {
            ctx.keep_conversation(&conversation);
        }
    }

    fn session_ref(&self, session: &str, usd: f64) -> Option<String> {
        let session_ref = SessionRef {
            session: session.to_owned(),
            cwd: self.cwd().to_owned(),
            system: digest(&self.turn.system),
            usd,
            is_sandboxed: self.is_sandboxed(),
        };
        serde_json::to_string(&session_ref).ok()
    }
}
