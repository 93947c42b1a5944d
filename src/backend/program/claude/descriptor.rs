//! The descriptor and the driver of Claude Code.

use futures::future::BoxFuture;

use crate::backend::TurnContext;
use crate::backend::api::descriptors::ANTHROPIC_TOKEN;
use crate::backend::descriptor::{CommandIsolation, Descriptor};
use crate::backend::program::driver::Driver;
use crate::backend::program::interactive::InteractiveLaunch;
use crate::backend::program::program_turn::ProgramTurn;
use crate::backend::program::version::{SupportedVersions, Version};
use crate::backend::program::{AgentProgram, CONFIG_KEYS};
use crate::config::{
    BackendDefaults, BackendKind, BillingModel, Credentials, KindCapabilities, KindSelector,
};
use crate::models::Vendor;
use crate::turn::{Failure, Reply};

/// Claude Code.
pub const DESCRIPTOR: Descriptor = Descriptor {
    kind: BackendKind {
        id: "claude",
        selector: KindSelector::Id,
        is_ready_made: true,
        keys: CONFIG_KEYS,
        defaults: BackendDefaults {
            command: Some("claude"),
            api_key_env: Some("ANTHROPIC_API_KEY"),
            ..BackendDefaults::NONE
        },
        server: None,
        vendor: Some(Vendor::Anthropic),
        credentials: Credentials {
            token_variable: Some(ANTHROPIC_TOKEN),
            program_variables: &[ANTHROPIC_TOKEN, "CLAUDE_CODE_OAUTH_TOKEN"],
        },
        billing: BillingModel::KeyOrLogin,
        capabilities: KindCapabilities {
            is_program: true,
            has_web_search: true,
            reads_user_instructions: true,
        },
        caveats: &["A search of a folder can show lines of a likely secret."],
    },
    commands: CommandIsolation::HandedToUs { own_sandbox: None },
    open_session: Some(|backend, request| {
        super::interactive::open_session(InteractiveLaunch::new(backend, &ClaudeCode, request)?)
    }),
    open: |request| AgentProgram::open(request, &ClaudeCode),
};

struct ClaudeCode;

impl Driver for ClaudeCode {
    fn turn<'a>(
        &self,
        program: &'a AgentProgram,
        program_turn: &'a ProgramTurn,
        ctx: &'a TurnContext,
    ) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(super::turn(program, program_turn, ctx))
    }

    fn check<'a>(
        &self,
        program: &'a AgentProgram,
        ctx: &'a TurnContext,
    ) -> BoxFuture<'a, Result<String, Failure>> {
        Box::pin(super::check(program, ctx))
    }

    fn supported_versions(&self) -> Option<SupportedVersions> {
        Some(SupportedVersions { oldest: Version([2, 1, 273]), tested: Version([2, 1, 358]) })
    }

    fn how_to_log_in(&self, program: &AgentProgram) -> String {
        let name = &program.label.program;
        if program.claude.has_untrusted_login {
            format!(
                "the project's settings give it a login, which counts once you have started \
                 `{name}` in the project and trusted it"
            )
        } else {
            format!("run `{name} auth login`")
        }
    }

    fn understands_aliases(&self) -> bool {
        true
    }
}
