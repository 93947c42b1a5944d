//! Applies the deny and ask rules to a command line, including the nested and wrapped commands that
//! an allow rule would not cover.

use std::path::PathBuf;

use super::script::Script;
use super::sight::{NotReadOnly, ReadSet};
use super::word::{Word, texts};
use super::{files, plain, wrappers};
use crate::permissions::{Rule, Tool, wildcard};
use crate::tools::call::Question;
use crate::tools::fence::PathPolicy;

/// The concerns that no allow rule for a command can settle. The commands may start in any of
/// `folders`.
pub fn doubts(
    line: &str,
    script: &Script,
    folders: &[PathBuf],
    fence: &PathPolicy,
) -> Vec<NotReadOnly> {
    let reachable = wrappers::reachable(script);
    let is_hidden = |words: &&Vec<Word>| !script.commands.contains(words);
    let covers = |rule: &&Rule| {
        // Claude Code escapes the parentheses in a rule that it saves.
        let is_whole_line = |pattern: &str| {
            wildcard(pattern, line.trim())
                || wildcard(&pattern.replace("\\(", "(").replace("\\)", ")"), line.trim())
        };
        let mut commands = script.commands.iter().chain(&reachable);
        rule.is_for(Tool::Bash)
            && (rule.is_blanket()
                || rule.line().is_some_and(is_whole_line)
                || commands.any(|words| rule.covers_command(&texts(words))))
    };
    if let Some(rule) = fence.deny.iter().find(covers) {
        return vec![NotReadOnly::Denied(rule.refusal("this command"))];
    }
    let mut doubts = Vec::new();
    if let Some(rule) = fence.ask.iter().find(covers) {
        doubts.push(NotReadOnly::Asked(Question::by_rule(rule).reason));
    }
    for cwd in folders {
        let hidden = reachable.iter().filter(is_hidden);
        doubts.extend(hidden.flat_map(|words| plain::doubts(words, cwd, fence)));
        doubts.extend(reachable.iter().flat_map(|words| files::doubts(words, cwd, fence)));
        let mut sight = ReadSet::new(fence, cwd);
        for input in script.inputs.iter().flat_map(|word| word.substituted(&script.variables)) {
            sight.content(&input.text, None);
        }
        for output in &script.outputs {
            sight.write(&output.substituted(&script.variables).as_ref().unwrap_or(output).text);
        }
        doubts.append(&mut sight.doubts);
    }
    doubts.retain(|doubt| !matches!(doubt, NotReadOnly::Unclear(_)));
    doubts
}
