//! The program's help, which lists the commands in groups.

use std::fmt::Write as _;

use clap::Command;

/// Each heading, with the names of its commands. A test checks that no command is missing.
const GROUPS: [(&str, &[&str]); 6] = [
    ("Main commands", &["run", "message", "diff", "apply", "pr"]),
    ("Getting started", &["demo", "setup", "doctor", "init", "trust"]),
    (
        "Following and steering runs",
        &["runs", "show", "attach", "answer", "stop", "resume", "rewind", "pick", "reset", "hub"],
    ),
    ("Working with a result", &["try", "rebase", "commit", "post-review", "discard"]),
    ("Teams and agents", &["teams", "agents", "copy", "validate", "eval", "memory", "mcp"]),
    ("Records and upkeep", &["stats", "verify", "export", "reclaim", "gc", "completions", "man"]),
];

/// Replaces clap's single list of commands with [`GROUPS`].
pub(super) fn with_grouped_commands(program: Command) -> Command {
    let (header, literal) = (program.get_styles().get_header(), program.get_styles().get_literal());
    let width = program.get_subcommands().map(|it| it.get_name().len()).max().unwrap_or(0);
    let mut template = "{about}\n\n{usage-heading} {usage}\n\n\
                        Without a command, it opens the app, with the board of your runs.\n"
        .to_owned();
    for (heading, names) in GROUPS {
        let _ = writeln!(template, "\n{header}{heading}:{header:#}");
        for command in names.iter().filter_map(|name| program.find_subcommand(name)) {
            let (name, about) = (command.get_name(), command.get_about().cloned());
            let about = about.unwrap_or_default();
            let _ = writeln!(template, "  {literal}{name:width$}{literal:#}  {about}");
        }
    }
    let _ = write!(template, "\n{header}Options:{header:#}\n{{options}}{{after-help}}");
    program.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory as _;

    use super::*;

    #[test]
    fn every_visible_command_is_in_one_group() {
        let program = crate::cli::Cli::command();
        let visible = program.get_subcommands().filter(|command| !command.is_hide_set());
        let mut visible: Vec<_> = visible.map(Command::get_name).collect();
        let mut grouped = GROUPS.map(|(_, names)| names).concat();
        visible.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, visible);
    }
}
