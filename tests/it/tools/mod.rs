//! The built-in tools, on real files and a real shell.

mod commands;
mod fetch;
mod files;
mod jobs;
mod limits;
mod processes;
mod rules;
mod search;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use harness_tui::permissions::{Effect, Rules, ToolLimit, WrittenRules};
use harness_tui::tools::{CallPermission, ToolContext, ToolOutput, Toolbox};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

/// A workspace, `work`, with a folder `outside` beside it.
struct Fixture {
    _temp: tempfile::TempDir,
    context: ToolContext,
}

impl Fixture {
    fn new() -> Self {
        let temp = tempfile::tempdir().unwrap();
        let root = temp.path().canonicalize().unwrap();
        let workspace = root.join("work");
        let context = ToolContext {
            preparation: None,
            cwd: workspace.clone(),
            checkout: workspace.clone(),
            shared_folders: vec![root.join(".agents"), workspace.join(".harness/blackboard/run")],
            workspace,
            readable_folders: Vec::new(),
            limit: ToolLimit::default(),
            rules: Arc::default(),
            check: None,
            skills: Vec::new(),
            instructions: Default::default(),
            memory: None,
            redact: Arc::new(|text| text),
            env: vec![
                ("HOME".into(), Some(root.join("outside").display().to_string())),
                ("XDG_CONFIG_HOME".into(), None),
            ],
            sandbox: None,
        };
        context.shared_folders.iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        let fixture = Self { _temp: temp, context };
        fixture.put("src/a.txt", "alpha\nbeta\n").put("../outside/private.txt", "private\n");
        fixture
    }

    fn rules(self, allow: &[&str], deny: &[&str]) -> Self {
        self.lists(&[(Effect::Allow, allow), (Effect::Deny, deny)])
    }

    fn lists(mut self, lists: &[(Effect, &[&str])]) -> Self {
        let mut permissions = WrittenRules::default();
        lists.iter().for_each(|(effect, rules)| permissions.add(*effect, strings(rules)));
        self.context.rules = Arc::new(Rules::new(&permissions).unwrap());
        self
    }

    fn path(&self, path: &str) -> PathBuf {
        self.context.workspace.join(path)
    }

    fn put(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
        self
    }

    fn link(&self, path: &str, target: impl AsRef<Path>) -> &Self {
        std::os::unix::fs::symlink(target, self.path(path)).unwrap();
        self
    }

    fn get(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// Runs a program in the workspace, to prepare a test.
    fn set_up(&self, program: &str, args: &[&str]) -> &Self {
        let mut command = std::process::Command::new(program);
        command.args(args).current_dir(self.path("")).env("HOME", self.path("../outside"));
        assert!(command.env_remove("XDG_CONFIG_HOME").output().unwrap().status.success());
        self
    }

    async fn permission(&self, tool: &str, input: Value) -> CallPermission {
        Toolbox::new(self.context.clone()).prepare(tool, &input).await.permission()
    }

    /// Runs a call, as if the operator had agreed to it.
    async fn run(&self, tool: &str, input: Value) -> ToolOutput {
        let (toolbox, tool) = (Toolbox::new(self.context.clone()), tool.to_owned());
        let work = async move {
            toolbox.prepare(&tool, &input).await.run(&CancellationToken::new()).await
        };
        tokio::spawn(work).await.unwrap()
    }

    /// Runs a call that must succeed, and returns its text.
    async fn text(&self, tool: &str, input: Value) -> String {
        let output = self.run(tool, input).await;
        assert!(!output.failed, "{}", output.text);
        output.text
    }

    /// Asserts that a call fails with a message that contains `cause`.
    async fn fails(&self, tool: &str, input: Value, cause: &str) {
        let output = self.run(tool, input.clone()).await;
        assert!(output.failed && output.text.contains(cause), "{tool} {input}: {output:?}");
    }

    /// Asserts that each command gets the verdict `allowed`, `ask` or `refused`.
    async fn expect(&self, verdict: &str, commands: &[&str]) {
        let mut wrong = Vec::new();
        for command in commands {
            let permission = self.permission("Bash", json!({"command": command})).await;
            if !format!("{permission:?}").to_lowercase().starts_with(verdict) {
                wrong.push(format!("{command:?}: {permission:?}"));
            }
        }
        assert!(wrong.is_empty(), "not {verdict}:\n{}", wrong.join("\n"));
    }
}

fn strings(list: &[&str]) -> Vec<String> {
    list.iter().map(|item| (*item).to_owned()).collect()
}

fn file(path: &str) -> Value {
    json!({"file_path": path})
}

fn write(path: &str, content: &str) -> Value {
    json!({"file_path": path, "content": content})
}

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"file_path": path, "old_string": old, "new_string": new})
}
