//! Decides whether a command line runs, asks or is refused.

use super::Scope;
use super::fence::Fence;
use super::rules::Rule;
use super::spec::Tool;
use super::toolbox::Question;

pub(super) const READ_ONLY: &str = "You may run only plainly read-only commands.";

pub(super) fn judge(line: &str, scope: &Scope, fence: &Fence) -> Result<Option<Question>, String> {
    let words: Vec<_> = line.split_whitespace().collect();
    if let Some(rule) = fence.deny.iter().find(|r| r.is_for(Tool::Bash) && r.covers_command(&words))
    {
        return Err(rule.refusal("this command"));
    }
    if scope.limit.read_only || fence.grant.only(Tool::Bash).is_some() {
        return Err(READ_ONLY.into());
    }
    let covers =
        |rule: &Rule| rule.is_for(Tool::Bash) && (rule.is_blanket() || rule.line() == Some(line));
    let allowed = scope.check.as_deref() == Some(line) || fence.allow.iter().any(covers);
    Ok((!allowed).then(|| Question { reason: "no rule covers it".into(), rules: Vec::new() }))
}
