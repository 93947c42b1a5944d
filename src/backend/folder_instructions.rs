//! Gives an agent the instructions for a folder or a kind of file, once it works there.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::TurnContext;
use crate::config::{InstructionFile, Instructions};
use crate::paths::normalize;
use crate::text::list;
use crate::tools::ToolContext;

/// How many words of a command are tried as paths.
const MAX_WORDS: usize = 200;

/// Tracks the paths that a turn's tool calls name, and finds the instructions that apply to them.
pub struct FolderInstructions {
    instructions: Arc<Instructions>,
    cwd: PathBuf,
    /// The folders under which an agent may name the repository's files.
    repository_roots: [PathBuf; 2],
    /// The paths, from the repository's top, that haven't been looked up yet.
    new_paths: Vec<PathBuf>,
    /// The names of the files that the agent has been given.
    given: HashSet<String>,
}

impl FolderInstructions {
    pub fn new(tool_context: &ToolContext) -> Self {
        Self {
            instructions: tool_context.instructions.clone(),
            cwd: tool_context.cwd.clone(),
            repository_roots: [tool_context.workspace.clone(), tool_context.checkout.clone()],
            new_paths: Vec::new(),
            given: HashSet::new(),
        }
    }

    /// Notes a call. `subject` is its path, or its whole command.
    pub fn note(&mut self, tool: &str, subject: &str) {
        let words: Vec<_> = match tool {
            "Bash" => {
                let words = subject.split(|c: char| c.is_whitespace() || "'\";&|()<>=".contains(c));
                words.filter(|word| !word.is_empty()).take(MAX_WORDS).collect()
            }
            "Read" | "Write" | "Edit" | "NotebookEdit" => vec![subject],
            _ => return,
        };
        for path in words.into_iter().map(|word| normalize(&self.cwd.join(word))) {
            let inside = self.repository_roots.iter().find_map(|root| path.strip_prefix(root).ok());
            self.new_paths.extend(inside.map(PathBuf::from));
        }
    }

    /// A message with the instructions that have come to apply since the last one, if any have.
    pub async fn take_message(&mut self, ctx: &TurnContext) -> Option<String> {
        if self.new_paths.is_empty() {
            return None;
        }
        let instructions = self.instructions.clone();
        let paths = std::mem::take(&mut self.new_paths);
        let mut files =
            tokio::task::spawn_blocking(move || instructions.for_paths(&paths)).await.ok()?;
        files.retain(|file| self.given.insert(file.name.clone()));
        if files.is_empty() {
            return None;
        }
        let names: Vec<_> = files.iter().map(|file| &file.name).collect();
        ctx.notice(format!("the agent was given {}", list(&names))).await;
        let lead = "The project has instructions for the files that you are working on. Follow \
                    them there, and go on with your task.";
        Some(format!("{lead}\n\n{}", InstructionFile::join(&files)))
    }
}
