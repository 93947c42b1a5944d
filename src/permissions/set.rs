//! All of the operator's rules: as the settings give them, and parsed for a run.

use std::sync::{PoisonError, RwLock};

use serde::{Deserialize, Serialize};

use super::{Effect, Rule, RuleError};

/// The operator's rules as they are written.
///
/// The lists of different files stay apart, because a negation such as `Read(!keep.log)` only
/// narrows the rules before it in its own list. A project can't lift a user's deny rule that way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WrittenRules {
    lists: Vec<(Effect, Vec<String>)>,
}

impl WrittenRules {
    /// Adds one list, such as the `deny` list of one file.
    pub fn add(&mut self, effect: Effect, rules: impl IntoIterator<Item: Into<String>>) {
        self.lists.push((effect, rules.into_iter().map(Into::into).collect()));
    }

    /// Adds the lists of `other`, which stay apart from these.
    pub fn extend(&mut self, other: Self) {
        self.lists.extend(other.lists);
    }

    /// Replaces each rule with what `change` returns for it, and removes it if that is `None`.
    pub fn filter_map(&mut self, change: impl Fn(Effect, &str) -> Option<String>) {
        for (effect, rules) in &mut self.lists {
            *rules = rules.iter().filter_map(|rule| change(*effect, rule)).collect();
        }
    }

    /// The rules of all lists with this effect, in order.
    pub fn written(&self, effect: Effect) -> Vec<&str> {
        self.lists_with(effect).flatten().map(String::as_str).collect()
    }

    fn lists_with(&self, effect: Effect) -> impl Iterator<Item = &Vec<String>> {
        self.lists.iter().filter(move |(own, _)| *own == effect).map(|(_, rules)| rules)
    }

    fn parse(&self, effect: Effect) -> Result<Vec<Rule>, RuleError> {
        let mut all = Vec::new();
        for list in self.lists_with(effect) {
            let rules = list.iter().map(|rule| Rule::parse(rule, effect));
            all.extend(Rule::apply_negations(rules.collect::<Result<Vec<_>, _>>()?));
        }
        Ok(all)
    }
}

/// The rules of a run. A deny rule beats an ask rule, and an ask rule beats an allow rule.
#[derive(Debug, Default)]
pub struct Rules {
    allow: RwLock<Vec<Rule>>,
    ask: Vec<Rule>,
    deny: Vec<Rule>,
}

impl Rules {
    pub fn new(permissions: &WrittenRules) -> Result<Self, RuleError> {
        Ok(Self {
            allow: permissions.parse(Effect::Allow)?.into(),
            ask: permissions.parse(Effect::Ask)?,
            deny: permissions.parse(Effect::Deny)?,
        })
    }

    /// Adds an allow rule, which applies from the next call of any step.
    pub fn allow(&self, rule: &str) -> Result<(), RuleError> {
        let rule = Rule::parse(rule, Effect::Allow)?;
        self.allow.write().unwrap_or_else(PoisonError::into_inner).push(rule);
        Ok(())
    }

    pub(crate) fn allow_rules(&self) -> Vec<Rule> {
        self.allow.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn ask_rules(&self) -> &[Rule] {
        &self.ask
    }

    pub(crate) fn deny_rules(&self) -> &[Rule] {
        &self.deny
    }
}
