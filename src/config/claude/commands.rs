//! Slash commands: prompts that the user has saved, and calls by name, as in `/fix 12`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::plugins::Plugin;
use crate::config::front_matter::Header;
use crate::config::skills::registry;
use crate::config::{Locations, Omission, Problem, Skill, source};
use crate::text::headline;

/// How much of a command's description is kept for listings.
const DESCRIPTION_CHARS: usize = 200;

/// `$ARGUMENTS`, `$ARGUMENTS[0]` or `$0`, perhaps after a backslash.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(\\)?\$(?:ARGUMENTS\[(\d+)\]|ARGUMENTS\b|(\d+)\b)").expect("the pattern is valid")
});
/// A `!` and a command in backticks, which stand for the command's output.
static SHELL_OUTPUT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(^|\s)!(`[^`\n]+`)").expect("the pattern is valid"));

/// The keys of a command's header that would change the run, which the team and the rules decide.
const IGNORED_KEYS: &[(&str, &str)] = &[
    ("allowedtools", "allowed-tools"),
    ("model", "model"),
    ("agent", "agent"),
    ("hooks", "hooks"),
];

/// A command file, or a skill that is called by its name.
#[derive(Clone, Debug, PartialEq)]
pub struct SlashCommand {
    /// The command's name, without the slash.
    pub name: String,
    /// One line about the command and its arguments.
    pub description: String,
    body: String,
    /// Where the files are that a skill's text refers to.
    folder: Option<PathBuf>,
}

/// Every command by its name. The project's commands outrank the user's commands, and a skill
/// outranks a command.
pub(in crate::config) fn find<'a>(
    locations: &Locations,
    plugins: &[Plugin],
    skills: impl Iterator<Item = &'a Skill>,
    omissions: &mut Vec<Omission>,
) -> BTreeMap<String, SlashCommand> {
    let mut commands: BTreeMap<_, _> =
        skills.map(|skill| (skill.name.clone(), SlashCommand::of_skill(skill))).collect();
    let command_folders =
        locations.folders("commands", &[".claude"]).into_iter().map(|folder| (folder.path, None));
    let of_plugins = plugins.iter().flat_map(|plugin| {
        plugin.paths("commands", "commands").into_iter().map(move |path| (path, Some(plugin)))
    });
    for (start, plugin) in command_folders.chain(of_plugins) {
        for file in
            source::files_at(&start, |path| source::has_extension(path, "md"), &mut Vec::new())
        {
            match SlashCommand::open(&file, &start, plugin, omissions) {
                Ok(command) => {
                    commands.entry(command.name.clone()).or_insert(command);
                }
                Err(problem) => omissions.push(Omission::new("The command", &file, problem.cause)),
            }
        }
    }
    commands
}

impl SlashCommand {
    fn of_skill(skill: &Skill) -> Self {
        Self {
            name: skill.name.clone(),
            description: headline(
                skill.description.as_deref().unwrap_or_default(),
                DESCRIPTION_CHARS,
            ),
            body: skill.body.clone(),
            folder: skill.folder.clone(),
        }
    }

    /// Reads a command's file. One in a subfolder of `start` is named like `folder:file`.
    fn open(
        file: &Path,
        start: &Path,
        plugin: Option<&Plugin>,
        omissions: &mut Vec<Omission>,
    ) -> Result<Self, Problem> {
        let source = registry::read_markdown(file)?;
        let header = Header::of(&source);
        let body = header.as_ref().map_or(Ok(source.text.trim()), |header| header.body(&source))?;
        let field = |key| header.as_ref()?.get(key);
        let folders = file.parent().and_then(|folder| folder.strip_prefix(start).ok());
        let folders = folders.into_iter().flatten().map(|part| format!("{}:", part.display()));
        let name = folders.collect::<String>() + &source::stem_of(file);

        let ignored = IGNORED_KEYS.iter().filter(|(key, _)| field(key).is_some());
        let ignored: Vec<_> = ignored.map(|(_, written)| format!("`{written}`")).collect();
        if !ignored.is_empty() && plugin.is_none() {
            let why = "the team and your rules decide that";
            omissions.push(Omission::new(
                format!("The {} of `/{name}`", ignored.join(" and ")),
                file,
                why,
            ));
        }
        let about =
            field("description").and_then(|field| field.text()).unwrap_or_else(|| body.to_owned());
        let hint =
            field("argumenthint").map_or("", |field| field.raw.trim().trim_matches(['"', '\'']));
        Ok(Self {
            name: plugin.map_or(name.clone(), |plugin| plugin.qualify(&name)),
            description: format!("{hint} {}", headline(&about, DESCRIPTION_CHARS))
                .trim()
                .to_owned(),
            body: plugin.map_or_else(|| body.to_owned(), |plugin| plugin.fill_in(body)),
            folder: None,
        })
    }

    /// The command's text for these arguments, which are numbered from 0 as in Claude Code.
    pub fn expand(&self, arguments: &str) -> String {
        let by_spaces = || arguments.split_whitespace().map(str::to_owned).collect();
        // shlex would take `#12` for a comment.
        let words: Vec<String> = if arguments.contains('#') {
            by_spaces()
        } else {
            shlex::split(arguments).unwrap_or_else(by_spaces)
        };
        // Claude Code runs these first. Here the agent does, in the sandbox and under the rules.
        let body = SHELL_OUTPUT.replace_all(&self.body, "$1(run $2, and use its output here)");
        let mut uses_arguments = false;
        let filled = PLACEHOLDER.replace_all(&body, |found: &Captures<'_>| {
            if found.get(1).is_some() {
                return found[0][1..].to_owned();
            }
            let value = match found.get(2).or(found.get(3)) {
                Some(index) => {
                    index.as_str().parse().ok().and_then(|index: usize| words.get(index).cloned())
                }
                None => Some(arguments.to_owned()),
            };
            uses_arguments |= value.is_some();
            value.unwrap_or_else(|| found[0].to_owned())
        });
        let mut text = filled.into_owned();
        if let Some(folder) = &self.folder {
            let folder = folder.display().to_string();
            text = text.replace("${CLAUDE_SKILL_DIR}", &folder)
                + &format!("\n\nIts files are in {folder}.");
        }
        if !uses_arguments && !arguments.is_empty() {
            text += &format!("\n\nARGUMENTS: {arguments}");
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(body: &str, arguments: &str) -> String {
        SlashCommand {
            name: String::new(),
            description: String::new(),
            body: body.to_owned(),
            folder: None,
        }
        .expand(arguments)
    }

    #[test]
    fn arguments_are_filled_in_as_claude_code_does() {
        let body = r"$ARGUMENTS|$0|$1|$2|$9|$ARGUMENTS[0]|\$1";
        assert_eq!(expand(body, r#"a "b c" d"#), r#"a "b c" d|a|b c|d|$9|a|$1"#);
        assert_eq!(expand("Fix $0", "#12 now"), "Fix #12");
        assert_eq!(expand("Fix it.", "don't $0"), "Fix it.\n\nARGUMENTS: don't $0");
    }

    #[test]
    fn the_agent_is_asked_to_run_a_commands_shell_lines() {
        let expanded = expand("Status: !`git status`. $ARGUMENTS", "!`ls`");
        assert_eq!(expanded, "Status: (run `git status`, and use its output here). !`ls`");
    }
}
