//! Decides whether a command line runs, needs permission or is refused, and with which privilege it
//! runs.
//!
//! A line that a rule or the operator allows gets the ports, paths and variables that the settings
//! open. In an isolating sandbox, any other line runs without those and without asking, unless a
//! deny or ask rule covers it or it names a likely secret.

mod file_utilities;
mod here_document;
mod prefixes;
mod read_only;
mod read_only_programs;
mod read_set;
mod restrictions;
mod script;
mod secret_names;
mod suggest;
mod word;
mod wrappers;

use std::path::PathBuf;

use self::read_set::{Concern, ReadSet};
use self::script::HERE_DOCUMENT;
pub use self::script::Script;
use self::word::{Expansion, Word, texts};
use super::ToolContext;
use super::call::PermissionQuestion;
use super::files::path_policy::PathPolicy;
use crate::paths::normalize;
use crate::permissions::Tool;
use crate::sandbox::{ASK_OPERATOR, Privilege};

/// The most reasons that are given for asking about a command or refusing it.
const MAX_REASONS: usize = 3;

pub(super) const READ_ONLY: &str = "You may run only plainly read-only commands inside the \
    workspace, such as ls, cat, grep, find, git diff and git log, without variables or redirects.";

pub(super) const CHANGES_ARE_DROPPED: &str = "You may run tests and any other command, but \
    whatever you change in the workspace is thrown away when your turn ends.";

pub(super) const MAY_ASK: &str = "Unless a command is plainly read-only or already allowed, it \
    waits for the operator's permission; variables, substitutions and redirects into files nearly \
    always do.";

pub(super) const RUNS_UNASKED: &str = "Commands need no permission, unless a rule holds them back \
    or they name a file with secrets, so run your code and single tests freely.";

const WANTS_MORE: &str = "it wants the ports, paths and variables that you have opened";

const MAX_LINE_BYTES: usize = 64_000;
const MAX_COMMANDS: usize = 500;
/// The most working folders that are tracked while following a line's `cd` commands.
const MAX_FOLDERS: usize = 16;

/// The decision about a command line that is not refused.
pub(super) struct Judgement {
    pub question: Option<PermissionQuestion>,
    /// Whether the line is known to be read-only.
    pub is_read_only: bool,
    /// The privilege that the line runs with, once the operator has agreed to any question.
    pub privilege: Privilege,
    /// The files that the sandbox must hide from the line.
    pub hidden: Vec<PathBuf>,
}

/// Checks a command line against the rules. The error tells the model why it is refused.
pub(super) fn judge(
    line: &str,
    context: &ToolContext,
    policy: &PathPolicy,
) -> Result<Judgement, String> {
    if line.trim().is_empty() || line.len() > MAX_LINE_BYTES || line.contains('\0') {
        return Err(format!(
            "`command` must be 1 to {MAX_LINE_BYTES} bytes of text. Put long content in a file first."
        ));
    }
    let script = Script::parse(line);
    if script.commands.len() > MAX_COMMANDS {
        return Err(format!("One call may have {MAX_COMMANDS} commands at most. Split it up."));
    }
    let (mut concerns, folders) = check_commands(&script, policy);
    let restricted = restrictions::concerns(line, &script, &folders, policy);
    concerns.splice(0..0, restricted.into_iter().map(|concern| (None, concern)));
    if let Some(only) = policy.grant.partial(Tool::Bash) {
        let admitted = |words: &Vec<Word>| {
            prefixes::is_covered(words, |words| only.admits(|rule| rule.covers_command(words)))
        };
        if script.obstacle.is_some() || !script.commands.iter().all(admitted) {
            return Err(only.notice());
        }
    }

    // Allow rules and the check command don't apply to a read-only agent.
    let may_write = !context.limit.read_only;
    let rules: Vec<_> =
        policy.allow.iter().filter(|rule| may_write && rule.is_for(Tool::Bash)).collect();
    let check = if may_write { context.check.as_deref().map(str::trim) } else { None };
    let check_script = Script::parse(check.unwrap_or_default());
    let has_rule = |words: &[Word]| {
        prefixes::is_covered(words, |words| rules.iter().any(|rule| rule.covers_command(words)))
    };
    let is_check = |words: &[Word]| {
        let is_simple =
            check_script.obstacle.is_none() && check_script.with_here_document.is_empty();
        is_simple && check_script.commands == [words]
    };
    let is_covered = |words: &[Word]| has_rule(words) || is_check(words);

    // A command may have a here-document only if an allow rule covers the command.
    let mut with_text = script.with_here_document.iter().map(|at| script.commands.get(*at));
    let lacks_rule = with_text.any(|words| !words.is_some_and(|words| has_rule(words)));
    let obstacle = script.obstacle.or(lacks_rule.then_some(HERE_DOCUMENT));
    let is_unclear = |(_, concern): &CommandConcern<'_>| matches!(concern, Concern::Unclear(_));
    let is_read_only = obstacle.is_none() && !concerns.iter().any(is_unclear);
    // `suggested` holds the rules that "always" would add. It becomes `None` as soon as there is a
    // reason to ask that no rule could settle.
    let mut reasons: Vec<_> = obstacle.map(str::to_owned).into_iter().collect();
    let mut suggested = reasons.is_empty().then(Vec::new);
    let must_ask = concerns.iter().any(|(_, concern)| matches!(concern, Concern::Asked(_)));
    let shows_secret =
        concerns.iter().any(|(_, concern)| matches!(concern, Concern::Secret { .. }));
    let mut hidden = Vec::new();
    for (words, concern) in concerns {
        let (reason, rule) = match concern {
            Concern::Denied(refusal) => return Err(refusal),
            Concern::MustHide(path) => {
                hidden.push(path);
                continue;
            }
            Concern::Asked(reason) => {
                reasons.retain(|known| *known != reason);
                reasons.insert(0, reason.clone());
                (reason, None)
            }
            Concern::Secret { reason, rule } => (reason, Some(rule)),
            Concern::Unclear(_) if words.is_some_and(is_covered) => continue,
            Concern::Unclear(reason) => (reason, words.and_then(suggest::rule)),
        };
        match (&mut suggested, rule) {
            (Some(rules), Some(rule)) => push_new(rules, rule),
            _ => suggested = None,
        }
        push_new(&mut reasons, reason);
    }
    let whole_line = Some(line.trim());
    let is_allowed_whole = check == whole_line
        || rules.iter().any(|rule| rule.is_blanket() || rule.line() == whole_line);
    let without_asking = |privilege| {
        Ok(Judgement { question: None, is_read_only, privilege, hidden: hidden.clone() })
    };
    if (is_allowed_whole && !must_ask) || (reasons.is_empty() && !is_read_only) {
        return without_asking(Privilege::Granted);
    }
    if reasons.is_empty() {
        return without_asking(Privilege::Minimal);
    }

    let wants_more = may_write && line.trim_start().starts_with(ASK_OPERATOR);
    if policy.is_isolated && !must_ask && !shows_secret {
        match secret_names::reason_to_ask(line, &script, &folders, policy) {
            Some(reason) => reasons.insert(0, reason),
            None if wants_more => reasons = vec![WANTS_MORE.to_owned()],
            None => return without_asking(Privilege::Minimal),
        }
    }
    reasons.truncate(MAX_REASONS);
    let reason = reasons.join("; ");
    if !may_write && !is_read_only && !policy.is_isolated {
        return Err(format!("{READ_ONLY} This is not one: {reason}."));
    }
    Ok(Judgement {
        question: Some(PermissionQuestion { reason, rules: suggested.unwrap_or_default() }),
        is_read_only,
        // A read-only agent's command must have no lasting effect, whoever allows it.
        privilege: if may_write || is_read_only { Privilege::Granted } else { Privilege::Minimal },
        hidden,
    })
}

/// A concern, with the command that raised it if an allow rule for that command could settle it.
type CommandConcern<'a> = (Option<&'a [Word]>, Concern);

/// Collects the concerns about each command of a script, and the folders that the commands may run
/// in. A `cd` may fail or be skipped, so the commands after it are checked from every folder that
/// the shell could be in.
fn check_commands<'a>(
    script: &'a Script,
    policy: &PathPolicy,
) -> (Vec<CommandConcern<'a>>, Vec<PathBuf>) {
    let mut folders = vec![policy.cwd.clone()];
    let mut concerns = Vec::new();
    let mut is_cwd_unknown = false;
    let concerns_about =
        |words: &[Word], folders: &[PathBuf], is_cwd_unknown: bool| -> Vec<Concern> {
            let mut concerns: Vec<_> =
                folders.iter().flat_map(|cwd| read_only::concerns(words, cwd, policy)).collect();
            if is_cwd_unknown
                && !concerns.iter().any(|concern| matches!(concern, Concern::Unclear(_)))
            {
                concerns.push(Concern::Unclear("it is unclear where `cd` leads".into()));
            }
            concerns
        };
    for (position, words) in script.commands.iter().enumerate() {
        concerns.extend(
            concerns_about(words, &folders, is_cwd_unknown)
                .into_iter()
                .map(|concern| (Some(&words[..]), concern)),
        );
        let targets: Option<Vec<_>> = match texts(words)[..] {
            ["cd", folder] if words[1].expansion == Expansion::Literal => {
                folders.iter().map(|cwd| ReadSet::new(policy, cwd).enter(folder)).collect()
            }
            ["cd" | "pushd" | "popd", ..] => None,
            _ if prefixes::is_covered(words, |words| matches!(words, ["cd" | "pushd", ..])) => None,
            _ => continue,
        };
        let targets = if folders.len() < MAX_FOLDERS { targets } else { None };
        match targets {
            None => {
                is_cwd_unknown = true;
                // The deny and ask rules are still applied to later commands, from the likely
                // folder.
                let last = &words[words.len() - 1];
                let folder = last.substituted(&script.variables).unwrap_or_else(|| last.clone());
                let likely = folders.iter().map(|cwd| normalize(&cwd.join(&folder.text)));
                let room = MAX_FOLDERS.saturating_sub(folders.len());
                let likely: Vec<_> = likely.take(room).collect();
                for target in likely {
                    push_new(&mut folders, target);
                }
            }
            // A leading `cd` that must succeed leaves only its target. Looking up `.` in a folder
            // needs the same permission as entering it.
            Some(targets)
                if position == 0 && script.first_runs_alone && targets[0].join(".").is_dir() =>
            {
                folders = targets;
            }
            Some(targets) => {
                for target in targets {
                    push_new(&mut folders, target);
                }
            }
        }
    }
    for input in &script.inputs {
        let reading = [Word::new("cat"), Word::new("--"), input.clone()];
        concerns.extend(
            concerns_about(&reading, &folders, is_cwd_unknown)
                .into_iter()
                .map(|concern| (None, concern)),
        );
    }
    (concerns, folders)
}

/// Adds `item` unless the list has it already.
fn push_new<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}
