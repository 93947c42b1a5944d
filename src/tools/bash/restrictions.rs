//! Applies the deny and ask rules to a command line, including the nested and wrapped commands that
//! an allow rule would not cover.

use std::path::PathBuf;

use super::read_set::{Concern, ReadSet};
use super::script::Script;
use super::word::{Word, texts};
use super::{file_utilities, read_only, wrappers};
use crate::permissions::{Rule, Tool, matches_wildcard};
use crate::tools::call::PermissionQuestion;
use crate::tools::files::path_policy::PathPolicy;

/// The concerns that no allow rule for a command can settle. The commands may start in any of
/// `folders`.
pub fn concerns(
    line: &str,
    script: &Script,
    folders: &[PathBuf],
    policy: &PathPolicy,
) -> Vec<Concern> {
    let reachable = wrappers::reachable(script);
    let is_hidden = |words: &&Vec<Word>| !script.commands.contains(words);
    let covers = |rule: &&Rule| {
        // Claude Code escapes the parentheses in a rule that it saves.
        let is_whole_line = |pattern: &str| {
            matches_wildcard(pattern, line.trim())
                || matches_wildcard(&pattern.replace("\\(", "(").replace("\\)", ")"), line.trim())
        };
        let mut commands = script.commands.iter().chain(&reachable);
        rule.is_for(Tool::Bash)
            && (rule.is_blanket()
                || rule.line().is_some_and(is_whole_line)
                || commands.any(|words| rule.covers_command(&texts(words))))
    };
    if let Some(rule) = policy.deny.iter().find(covers) {
        return vec![Concern::Denied(rule.refusal("this command"))];
    }
    let mut concerns = Vec::new();
    if let Some(rule) = policy.ask.iter().find(covers) {
        concerns.push(Concern::Asked(PermissionQuestion::by_rule(rule).reason));
    }
    for cwd in folders {
        let hidden = reachable.iter().filter(is_hidden);
        concerns.extend(hidden.flat_map(|words| read_only::concerns(words, cwd, policy)));
        concerns.extend(
            reachable.iter().flat_map(|words| file_utilities::concerns(words, cwd, policy)),
        );
        let mut read_set = ReadSet::new(policy, cwd);
        for input in script.inputs.iter().flat_map(|word| word.substituted(&script.variables)) {
            read_set.check_read(&input.text, None);
        }
        for output in &script.outputs {
            read_set.check_write(
                &output.substituted(&script.variables).as_ref().unwrap_or(output).text,
            );
        }
        concerns.append(&mut read_set.concerns);
    }
    concerns.retain(|concern| !matches!(concern, Concern::Unclear(_)));
    concerns
}
