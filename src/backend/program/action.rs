//! What a program's tool call does, in the terms of our permission rules.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::tools::ExternalSearch;

/// One thing that a tool call does, in the names of the built-in tools where one fits.
#[derive(Clone, PartialEq)]
pub(super) struct ToolAction {
    pub tool: String,
    /// What the operator sees.
    pub subject: String,
    /// What the rules judge.
    pub target: String,
    /// Set for a search of files' contents.
    pub search: Option<ExternalSearch>,
    /// Set for a shell command that may run in our sandbox.
    pub command: Option<ShellCommand>,
}

/// A shell command as a program's model asked for it.
#[derive(Clone, PartialEq)]
pub(super) struct ShellCommand {
    pub line: String,
    /// The absolute path of the folder that it starts in.
    pub folder: PathBuf,
    /// In milliseconds. `None` stands for the default of the built-in Bash tool.
    pub timeout: Option<u64>,
}

impl ToolAction {
    pub fn new(tool: &str, subject: &str) -> Self {
        let tool = tool.to_owned();
        let subject = subject.to_owned();
        Self { tool, target: subject.clone(), subject, search: None, command: None }
    }

    /// A listing of files, for a call that gives only a title and no pattern.
    pub fn listing(title: &str) -> Self {
        Self { target: "*".into(), ..Self::new("Glob", title) }
    }

    pub fn search(pattern: &str, path: &str, search: ExternalSearch) -> Self {
        Self { target: path.into(), search: Some(search), ..Self::new("Grep", pattern) }
    }

    /// A command that starts in `folder`, which counts from the agent's working folder `cwd`.
    pub fn command(line: &str, cwd: &Path, folder: &str, timeout: Option<u64>) -> Self {
        let start = cwd.join(folder);
        let whole = if start == cwd { line.to_owned() } else { in_folder(line, folder) };
        let command = ShellCommand { line: line.to_owned(), folder: start, timeout };
        Self { command: Some(command), ..Self::new("Bash", &whole) }
    }

    /// The arguments with which the built-in Bash tool runs this command.
    pub fn bash_input(&self) -> Value {
        match self.command.as_ref().and_then(|command| command.timeout) {
            Some(timeout) => json!({"command": self.target, "timeout": timeout}),
            None => json!({"command": self.target}),
        }
    }
}

/// A line that runs `line` in `folder`, and runs no part of it if the folder can't be entered.
fn in_folder(line: &str, folder: &str) -> String {
    let folder = shlex::try_quote(folder).unwrap_or_default();
    // A comment on the first line can ask for the operator, so it has to stay the first line.
    let has_comment = line.starts_with('#');
    let end_of_comment = line.find('\n').filter(|_| has_comment).map_or(0, |end| end + 1);
    let (comment, line) = line.split_at(end_of_comment);
    if line.replace("&&", "").contains([';', '&', '|', '\n']) {
        format!("{comment}cd {folder} && {{ {line}\n}}")
    } else {
        format!("{comment}cd {folder} && {line}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_whole_line_depends_on_entering_the_folder() {
        assert_eq!(in_folder("make && ls", "a b"), "cd 'a b' && make && ls");
        assert_eq!(in_folder("serve & rm *", "web"), "cd web && { serve & rm *\n}");
        assert_eq!(in_folder("# ask-operator\npsql", "db"), "# ask-operator\ncd db && psql");
    }
}
