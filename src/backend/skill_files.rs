//! Offers an agent's skills as files, to a program that doesn't have our `Skill` tool.

use std::path::Path;

use serde_json::json;

use super::temp_files::{temp_file_failure, write_temp_file};
use super::{Turn, TurnContext};
use crate::text::headline;
use crate::tools::{CallPermission, Toolbox};
use crate::turn::Failure;

const DESCRIPTION_CHARS: usize = 300;

/// Writes each of the turn's skills to a file in `folder`. Returns the section of the system prompt
/// that lists them, or `None` if there are none.
pub(super) async fn offer(
    turn: &Turn,
    folder: &Path,
    ctx: &TurnContext,
) -> Result<Option<String>, Failure> {
    std::fs::create_dir_all(folder).map_err(temp_file_failure)?;
    let tools = Toolbox::new(turn.tool_context.clone());
    let mut list = String::new();
    for skill in &turn.tool_context.skills {
        let call = tools.prepare("Skill", &json!({"skill": skill.name})).await;
        // A program reads a skill's file without us, so one that needs permission isn't offered.
        if call.permission() != CallPermission::Allowed {
            continue;
        }
        let loaded = call.run(ctx.cancel()).await;
        if !loaded.failed {
            let description = skill.description.as_deref().unwrap_or_default();
            let about = headline(description, DESCRIPTION_CHARS);
            let file = write_temp_file(folder, "md", &loaded.text)?;
            list += &format!("\n- {} ({}): {about}", skill.name, file.display());
        }
    }
    let lead = "When one of these fits your task, read its file before you begin.";
    Ok((!list.is_empty()).then(|| format!("\n\n# Skills\n\n{lead}\n{list}")))
}
