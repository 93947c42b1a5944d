//! Decides whether a command line runs, asks or is refused.

mod plain;
mod readers;
mod script;
mod sight;
mod suggest;
mod word;
mod wrappers;

use std::path::PathBuf;

use self::script::Script;
use self::sight::{Doubt, Sight};
use self::word::{Form, Word, texts};
use super::Scope;
use super::call::Question;
use super::fence::Fence;
use crate::rules::{Rule, Tool, wildcard};

pub(super) const READ_ONLY: &str = "You may run only plainly read-only commands inside the \
    workspace, such as ls, cat, grep, find, git diff and git log, without variables or redirects.";

const LINE_LIMIT: usize = 64_000;
const COMMAND_LIMIT: usize = 500;
/// How many folders a line's commands may start in, as far as its `cd`s are followed.
const FOLDER_LIMIT: usize = 16;

pub(super) struct Judgement {
    pub question: Option<Question>,
    /// The line only reads.
    pub is_plain: bool,
}

/// The error is the refusal.
pub(super) fn judge(line: &str, scope: &Scope, fence: &Fence) -> Result<Judgement, String> {
    if line.trim().is_empty() || line.len() > LINE_LIMIT || line.contains('\0') {
        return Err(format!(
            "`command` must be 1 to {LINE_LIMIT} bytes of text. Put long content in a file first."
        ));
    }
    let script = Script::parse(line);
    if script.commands.len() > COMMAND_LIMIT {
        return Err(format!("One call may have {COMMAND_LIMIT} commands at most. Split it up."));
    }
    let (doubts, folders) = follow(&script, fence);
    enforce_denials(line, &script, &folders, fence)?;
    if let Some(only) = fence.grant.only(Tool::Bash) {
        let admitted = |words: &Vec<Word>| only.admits(|rule| rule.covers_command(&texts(words)));
        if script.obstacle.is_some() || !script.commands.iter().all(admitted) {
            return Err(only.notice());
        }
    }

    // The rules can't be what allows a read-only agent's command.
    let is_free = !scope.limit.read_only;
    let rules: Vec<_> =
        fence.allow.iter().filter(|rule| is_free && rule.is_for(Tool::Bash)).collect();
    let check = scope.check.as_deref().map(str::trim).filter(|_| is_free);
    let check_script = Script::parse(check.unwrap_or_default());
    let is_covered = |words: &[Word]| {
        rules.iter().any(|rule| rule.covers_command(&texts(words)))
            || (check_script.obstacle.is_none() && check_script.commands == [words])
    };

    let is_unclear = |(_, doubt): &Raised<'_>| matches!(doubt, Doubt::Unclear(_));
    let is_plain = script.obstacle.is_none() && !doubts.iter().any(is_unclear);
    let mut reasons: Vec<_> = script.obstacle.map(str::to_owned).into_iter().collect();
    let mut suggested = reasons.is_empty().then(Vec::new);
    for (words, doubt) in doubts {
        let (reason, rule) = match doubt {
            Doubt::Denied(refusal) => return Err(refusal),
            Doubt::Secret { reason, rule } => (reason, Some(rule)),
            Doubt::Unclear(_) if words.is_some_and(is_covered) => continue,
            Doubt::Unclear(reason) => (reason, words.and_then(suggest::rule)),
        };
        suggested = suggested.zip(rule).map(|(mut rules, rule)| {
            push_new(&mut rules, rule);
            rules
        });
        push_new(&mut reasons, reason);
    }
    let whole = Some(line.trim());
    if reasons.is_empty()
        || check == whole
        || rules.iter().any(|r| r.is_blanket() || r.line() == whole)
    {
        return Ok(Judgement { question: None, is_plain });
    }
    reasons.truncate(3);
    let reason = reasons.join("; ");
    if !is_free && !is_plain {
        return Err(format!("{READ_ONLY} This is not one: {reason}."));
    }
    Ok(Judgement {
        question: Some(Question { reason, rules: suggested.unwrap_or_default() }),
        is_plain,
    })
}

/// A doubt, and the command that raised it, unless a redirect did.
type Raised<'a> = (Option<&'a [Word]>, Doubt);

/// Goes through a script. A `cd` may fail or be skipped, so what follows it is judged from every
/// folder that the shell could be in. Returns those folders too.
fn follow<'a>(script: &'a Script, fence: &Fence) -> (Vec<Raised<'a>>, Vec<PathBuf>) {
    let mut folders = vec![fence.cwd.clone()];
    let mut doubts = Vec::new();
    let mut is_lost = false;
    let doubt = |words: &[Word], folders: &[PathBuf], is_lost: bool| -> Vec<Doubt> {
        let mut doubts: Vec<_> =
            folders.iter().flat_map(|cwd| plain::doubts(words, cwd, fence)).collect();
        if is_lost && !doubts.iter().any(|doubt| matches!(doubt, Doubt::Unclear(_))) {
            doubts.push(Doubt::Unclear("it is unclear where `cd` leads".into()));
        }
        doubts
    };
    for (position, words) in script.commands.iter().enumerate() {
        doubts.extend(
            doubt(words, &folders, is_lost).into_iter().map(|doubt| (Some(&words[..]), doubt)),
        );
        let targets: Option<Vec<_>> = match texts(words)[..] {
            ["cd", folder] if words[1].form == Form::Literal => {
                folders.iter().map(|cwd| Sight::new(fence, cwd).enter(folder)).collect()
            }
            ["cd" | "pushd" | "popd", ..] => None,
            _ => continue,
        };
        match targets.filter(|_| folders.len() < FOLDER_LIMIT) {
            None => is_lost = true,
            // Looking up `.` in a folder needs the same permission as entering it.
            Some(targets)
                if position == 0 && script.first_leads && targets[0].join(".").is_dir() =>
            {
                folders = targets;
            }
            Some(targets) => targets.into_iter().for_each(|target| push_new(&mut folders, target)),
        }
    }
    for input in &script.inputs {
        let reading = [Word::new("cat"), Word::new("--"), input.clone()];
        doubts.extend(doubt(&reading, &folders, is_lost).into_iter().map(|doubt| (None, doubt)));
    }
    (doubts, folders)
}

/// Holds a line to the deny rules, also where no allow rule would look: behind wrappers.
fn enforce_denials(
    line: &str,
    script: &Script,
    folders: &[PathBuf],
    fence: &Fence,
) -> Result<(), String> {
    if fence.deny.is_empty() {
        return Ok(());
    }
    let hidden: Vec<_> =
        wrappers::reachable(script).into_iter().filter(|w| !script.commands.contains(w)).collect();
    let denies = |rule: &&Rule| {
        rule.is_blanket()
            || rule.line().is_some_and(|pattern| wildcard(pattern, line.trim()))
            || script.commands.iter().chain(&hidden).any(|words| rule.covers_command(&texts(words)))
    };
    if let Some(rule) = fence.deny.iter().filter(|rule| rule.is_for(Tool::Bash)).find(denies) {
        return Err(rule.refusal("this command"));
    }
    for cwd in folders {
        for doubt in hidden.iter().flat_map(|words| plain::doubts(words, cwd, fence)) {
            if let Doubt::Denied(refusal) = doubt {
                return Err(refusal);
            }
        }
        for place in script.outputs.iter().flat_map(|output| fence.locate(cwd, &output.text)) {
            if let Some(rule) = fence.denial(Tool::Write, &place) {
                return Err(rule.refusal(&format!("`{}`", place.shown)));
            }
        }
    }
    Ok(())
}

fn push_new<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}
