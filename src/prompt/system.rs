//! The system prompt. It holds only what stays the same for an agent, so that providers can cache it.

use std::sync::Arc;

use crate::config::{InstructionFile, Skill};
use crate::engine::{Run, Step, StepKind};
use crate::markdown::Sections;
use crate::project::run_context::RunContext;
use crate::protocol;
use crate::text::headline;

/// With more delegates than this, their summaries are shortened.
const MAX_AGENTS_WITH_FULL_SUMMARY: usize = 40;
/// With more delegates than this, only their names are listed.
const MAX_AGENTS_WITH_SHORT_SUMMARY: usize = 200;

pub(crate) fn system(
    context: &RunContext,
    run: &Run,
    step: &Step,
    role: &str,
    skills: &[Arc<Skill>],
) -> String {
    let mut text = Sections::default();
    text.plain(role);
    for skill in skills {
        let files = skill
            .folder
            .as_ref()
            .map(|folder| format!("\n\nIts files are in {}.", folder.display()));
        text.section(
            &format!("Skill: {}", skill.name),
            &(skill.body.clone() + &files.unwrap_or_default()),
        );
    }
    let backends = &context.project.catalog.config.backends;
    let backend = step.history.route.as_ref().and_then(|route| backends.get(&route.backend));
    // Claude Code reads the user's own files by itself.
    if backend.is_none_or(|backend| !backend.kind.capabilities.reads_user_instructions) {
        text.section(
            "The user's own instructions",
            &InstructionFile::join(&context.instructions.of_user),
        );
    }
    if !context.instructions.of_project.is_empty() {
        let lead = "Follow these, and the project's own stack and conventions, before any skill.";
        let pages = InstructionFile::join(&context.instructions.of_project);
        text.section("The project's instructions", &format!("{lead}\n\n{pages}"));
    }
    if matches!(step.spec.kind, StepKind::Agent { .. }) {
        // A delegate isn't invited to hand its part back to the agent that asked for it.
        let requester = run[step.job].requester().and_then(|requester| run[requester].agent());
        let is_other = |name: &&String| ![step.agent(), requester].contains(&Some(name.as_str()));
        let others = run.delegates(step).iter().filter(is_other);
        let agents: Vec<_> = others.filter_map(|name| run.agents.get(name)).collect();
        text.plain(&protocol::hub_instructions(!run.delegates(step).is_empty()));
        let lines = agents.iter().map(|role| match agents.len() {
            ..=MAX_AGENTS_WITH_FULL_SUMMARY => format!("- {}: {}", role.name, role.summary),
            size if size <= MAX_AGENTS_WITH_SHORT_SUMMARY => {
                format!("- {}: {}", role.name, headline(&role.summary, 60))
            }
            _ => format!("- {}", role.name),
        });
        text.section("Agents that you can ask for", &lines.collect::<Vec<_>>().join("\n"));
    }
    text.0
}
