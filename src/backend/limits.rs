//! Where a backend falls short of the built-in agent. The table in docs/backends.md says the same.

use crate::config::{BackendConfig, BackendKind, Profile};

const SEARCHES: &str = "A search of a folder can show lines of a likely secret.";
const LATE_MESSAGES: &str = "Your messages wait for the end of its turn.";
const ESTIMATED_COST: &str = "Until a turn ends, a budget goes by an estimate of its cost.";

pub fn limits(backend: &BackendConfig) -> &'static [&'static str] {
    match (backend.kind, backend.profile) {
        (BackendKind::Claude, _) => &[SEARCHES],
        (BackendKind::Codex, _) => &[
            "Web search, images and MCP tools that call themselves read-only don't ask.",
            "In the sandbox, its commands have no terminal and take no input.",
        ],
        (BackendKind::Acp, Some(Profile::GeminiCli)) => &[
            "It goes on from the earlier prompts and replies, without their tool calls.",
            "Your MCP servers stay off in a workspace with .gemini or .env.",
            "A search of a folder can show lines of a denied file or a likely secret.",
            LATE_MESSAGES,
        ],
        (BackendKind::Acp, Some(Profile::Opencode)) => &[
            "In another folder it goes on from the earlier prompts and replies, without their tool calls.",
            "It doesn't start in a workspace that has plugins for it.",
            "A search of a folder can show lines of a denied file or a likely secret.",
            LATE_MESSAGES,
        ],
        (BackendKind::Acp, None) => &[
            "The rules and an agent's tools bind only what it asks about.",
            "Its commands run outside the sandbox, so they ask.",
            "Its subagents and the project's config for it are not turned off.",
            LATE_MESSAGES,
            ESTIMATED_COST,
        ],
        (BackendKind::Command, _) => {
            &["The rules and an agent's tools don't bind it, and its cost is unknown."]
        }
        _ => &[],
    }
}
