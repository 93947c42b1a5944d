//! The descriptors of ACP agents: one for any agent, and one for each agent that we know.

use futures::future::BoxFuture;

use super::OPENCODE_CONFIG;
use crate::backend::TurnContext;
use crate::backend::descriptor::{CommandIsolation, Descriptor, OpenRequest};
use crate::backend::program::driver::Driver;
use crate::backend::program::program_turn::ProgramTurn;
use crate::backend::program::version::{SupportedVersions, Version};
use crate::backend::program::{AgentProgram, CONFIG_KEYS};
use crate::backend::stdio::ProgramLabel;
use crate::config::{
    BackendDefaults, BackendKind, BillingModel, Credentials, KindCapabilities, KindSelector,
};
use crate::environment::Variable;
use crate::models::Vendor;
use crate::turn::{Failure, Reply};

const LATE_MESSAGES: &str = "Your messages wait for the end of its turn.";
const UNFILTERED_SEARCHES: &str =
    "A search of a folder can show lines of a denied file or a likely secret.";

/// Any agent that speaks the protocol, started just as the config says.
pub const ANY_AGENT: Descriptor = Descriptor {
    kind: BackendKind {
        id: "acp",
        selector: KindSelector::Id,
        is_ready_made: false,
        keys: CONFIG_KEYS,
        defaults: BackendDefaults::NONE,
        server: None,
        vendor: None,
        credentials: Credentials::NONE,
        billing: BillingModel::KeyOrLogin,
        capabilities: KindCapabilities {
            is_program: true,
            has_web_search: true,
            reads_user_instructions: false,
        },
        caveats: &[
            "The rules and an agent's tools bind only what it asks about.",
            "Its commands run outside the sandbox, so they ask.",
            "Its subagents and the project's config for it are not turned off.",
            LATE_MESSAGES,
            "Until a turn ends, a budget goes by an estimate of its cost.",
        ],
    },
    commands: CommandIsolation::Unsandboxed,
    open_session: None,
    open: |request| AgentProgram::open(request, &Acp(None)),
};

/// Gemini CLI.
pub const GEMINI_CLI: Descriptor = Descriptor {
    kind: BackendKind {
        id: "gemini-cli",
        selector: KindSelector::Program { parent: "acp", programs: &["gemini", "gemini-cli"] },
        is_ready_made: true,
        keys: CONFIG_KEYS,
        defaults: BackendDefaults {
            command: Some("gemini"),
            api_key_env: Some("GEMINI_API_KEY"),
            ..BackendDefaults::NONE
        },
        server: None,
        vendor: Some(Vendor::Gemini),
        credentials: Credentials { token_variable: None, program_variables: &["GOOGLE_API_KEY"] },
        billing: BillingModel::KeyOrLogin,
        capabilities: KindCapabilities {
            is_program: true,
            has_web_search: true,
            reads_user_instructions: false,
        },
        caveats: &[
            "It goes on from the earlier prompts and replies, without their tool calls.",
            "Your MCP servers stay off in a workspace with .gemini or .env.",
            UNFILTERED_SEARCHES,
            LATE_MESSAGES,
        ],
    },
    commands: CommandIsolation::HandedToUs { own_sandbox: None },
    open_session: None,
    open: |request| AgentProgram::open(request, &Acp(Some(Profile::GeminiCli))),
};

/// opencode.
pub const OPENCODE: Descriptor = Descriptor {
    kind: BackendKind {
        id: "opencode",
        selector: KindSelector::Program { parent: "acp", programs: &["opencode", "opencode-ai"] },
        is_ready_made: true,
        keys: CONFIG_KEYS,
        defaults: BackendDefaults { command: Some("opencode"), ..BackendDefaults::NONE },
        server: None,
        vendor: None,
        credentials: Credentials { token_variable: None, program_variables: &["OPENCODE_API_KEY"] },
        billing: BillingModel::KeyOrLogin,
        capabilities: KindCapabilities {
            is_program: true,
            has_web_search: true,
            reads_user_instructions: false,
        },
        caveats: &[
            "In another folder it goes on from the earlier prompts and replies, without their \
             tool calls.",
            "It doesn't start in a workspace that has plugins for it.",
            UNFILTERED_SEARCHES,
            LATE_MESSAGES,
        ],
    },
    commands: CommandIsolation::HandedToUs { own_sandbox: None },
    open_session: None,
    open: |request| AgentProgram::open(request, &Acp(Some(Profile::Opencode))),
};

/// An ACP agent that we know how to set up, and whose departures from the protocol we allow for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Profile {
    GeminiCli,
    Opencode,
}

/// The driver of an ACP agent, with the agent's profile if it has one.
struct Acp(Option<Profile>);

impl Driver for Acp {
    fn turn<'a>(
        &self,
        program: &'a AgentProgram,
        program_turn: &'a ProgramTurn,
        ctx: &'a TurnContext,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(super::turn(program, self.0, program_turn, ctx))
    }

    fn check<'a>(
        &self,
        program: &'a AgentProgram,
        ctx: &'a TurnContext,
    ) -> BoxFuture<'a, Result<String, Failure>> {
        Box::pin(super::check(program, self.0, ctx))
    }

    fn supported_versions(&self) -> Option<SupportedVersions> {
        let tested = match self.0? {
            Profile::GeminiCli => Version([0, 72, 0]),
            Profile::Opencode => Version([1, 19, 5]),
        };
        Some(SupportedVersions { oldest: Version([0, 0, 1]), tested })
    }

    fn how_to_log_in(&self, program: &AgentProgram) -> String {
        let ProgramLabel { program, table } = &program.label;
        match self.0 {
            Some(Profile::GeminiCli) => {
                "set GEMINI_API_KEY, or set Gemini CLI up for Vertex AI or Code Assist".to_owned()
            }
            Some(Profile::Opencode) => format!(
                "run `{program} auth login`, or name your key's variable in `api_key_env` under \
                 {table}"
            ),
            None => format!("start `{program}` by itself and log in"),
        }
    }

    fn extra_environment(&self, request: &OpenRequest<'_>) -> Vec<Variable> {
        match self.0 {
            Some(Profile::Opencode) => {
                vec![(OPENCODE_CONFIG.into(), (request.env)(OPENCODE_CONFIG))]
            }
            Some(Profile::GeminiCli) | None => Vec::new(),
        }
    }
}
