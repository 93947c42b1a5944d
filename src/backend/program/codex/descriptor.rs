//! The descriptor and the driver of Codex.

use futures::future::BoxFuture;

use crate::backend::TurnContext;
use crate::backend::descriptor::{CommandIsolation, Descriptor, OpenRequest};
use crate::backend::program::driver::Driver;
use crate::backend::program::interactive::InteractiveLaunch;
use crate::backend::program::program_turn::ProgramTurn;
use crate::backend::program::version::{SupportedVersions, Version};
use crate::backend::program::{AgentProgram, CONFIG_KEYS};
use crate::config::{
    BackendDefaults, BackendKind, BillingModel, Credentials, KindCapabilities, KindSelector,
};
use crate::environment::Variable;
use crate::models::Vendor;
use crate::turn::{Failure, Reply};

const OWN_SANDBOX: &str =
    "its own sandbox limits writes, but hides no key, and it may rerun an allowed command outside";

/// Codex.
pub const DESCRIPTOR: Descriptor = Descriptor {
    kind: BackendKind {
        id: "codex",
        selector: KindSelector::Id,
        is_ready_made: true,
        keys: CONFIG_KEYS,
        defaults: BackendDefaults { command: Some("codex"), ..BackendDefaults::NONE },
        server: None,
        vendor: Some(Vendor::OpenAi),
        credentials: Credentials {
            token_variable: None,
            program_variables: &["OPENAI_API_KEY", "CODEX_API_KEY"],
        },
        billing: BillingModel::KeyOrLogin,
        capabilities: KindCapabilities {
            is_program: true,
            has_web_search: true,
            reads_user_instructions: false,
        },
        caveats: &[
            "Web search, images and MCP tools that call themselves read-only don't ask.",
            "In the sandbox, its commands have no terminal and take no input.",
        ],
    },
    commands: CommandIsolation::HandedToUs { own_sandbox: Some(OWN_SANDBOX) },
    open_session: Some(|backend, request| {
        super::interactive::open_session(InteractiveLaunch::new(backend, &Codex, request)?)
    }),
    open: |request| AgentProgram::open(request, &Codex),
};

struct Codex;

impl Driver for Codex {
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
        Some(SupportedVersions { oldest: Version([0, 0, 1]), tested: Version([0, 177, 4]) })
    }

    fn how_to_log_in(&self, program: &AgentProgram) -> String {
        format!("run `{} login`", program.label.program)
    }

    fn extra_environment(&self, request: &OpenRequest<'_>) -> Vec<Variable> {
        let OpenRequest { backend, env, .. } = request;
        let program_env = |name: &str| backend.env.get(name).cloned().or_else(|| env(name));
        let keys = super::provider_keys(&program_env).into_iter();
        keys.filter_map(|key| env(&key).map(|value| (key, Some(value)))).collect()
    }
}
