//! `init`: a config for the project, all in comments, so that it changes nothing and needs no trust.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use super::{Error, Global, Result, print};

const TEMPLATE: &str = r#"## Settings of harness-tui for this project. Remove the `#` from those that you want.
## A setting that runs a command, spends money or widens a limit takes effect after `harness-tui trust`.

## Ready-made: the programs claude, codex, gemini-cli and opencode, and the APIs anthropic, openai,
## gemini and ollama. `harness-tui doctor` says which are ready. Or name a table of your own, as here.
# backend = "local"

# [backends.local]
# kind = "openai"
# base_url = "http://127.0.0.1:8080/v1"
# api_key_env = "LOCAL_KEY"    # the variable that holds the key, never the key itself
# model = "qwen3-coder"

# [prices.qwen3-coder]         # in dollars per million tokens
# input = 0
# output = 0

# [backends.other]
# kind = "acp"                 # any agent that speaks the Agent Client Protocol
# command = ["my-agent", "--acp"]

# [mcp.docs]                   # for the built-in agent; programs bring their own
# command = ["docs-server", "--stdio"]

# [limits]
# depth = 2                    # of delegation; the first agent is at depth 0
# steps = 200
# parallel = 4
# budget_usd = 10

# [permissions]                # on top of your rules for Claude Code
# allow = ["Bash(cargo test *)"]
# deny = ["Bash(git push *)"]

# [workspace]
# check = "cargo test"         # agents may run this without asking

# [sandbox]                    # package registries need no entry
# hosts = ["api.example.com"]  # that commands may reach
# ports = [5432]               # of this machine, for the check and for allowed commands
# env = ["DATABASE_PASSWORD"]  # secrets that those commands get
"#;

#[derive(clap::Args)]
pub struct Args {}

pub(super) fn run(global: &Global, _: Args) -> Result {
    let path = global.locations()?.project_config();
    if path.symlink_metadata().is_ok() {
        return print(format_args!("{} is already there, and was left as it is.", path.display()));
    }
    write_new(&path).map_err(|error| {
        Error::failed(format!("can't write {}: {error}", path.display()))
            .hint("check the folder's permissions")
    })?;
    print(format_args!("Wrote {}", path.display()))
}

fn write_new(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create_new(path)?.write_all(TEMPLATE.as_bytes())
}
