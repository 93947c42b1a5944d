//! The structured output of a debate: a mediator's ballot, and the votes on it.

use serde::{Deserialize, Serialize};

use super::fields::{clean_text, level, scalar, single_value, text_field};
use crate::protocol::json::{Json, Object};
use crate::protocol::{OutputSchema, RatingLevel};
use crate::text::count;

const MAX_OPTIONS: usize = 9;

/// A question in dispute, and the options to vote for. With no options, nothing is in dispute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ballot {
    pub question: String,
    pub options: Vec<String>,
}

/// One agent's choice on a ballot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vote {
    /// The index of the chosen option, counted from 0. `None` is a judge's tie.
    pub option: Option<usize>,
    pub reason: String,
    pub uncertainty: Option<RatingLevel>,
}

impl Ballot {
    /// Prepares a ballot on whether the work passes. It puts the option labelled `Pass:` before
    /// those labelled `Fail:`, and removes the labels. The error tells the mediator what to
    /// correct.
    pub fn put_pass_first(&mut self) -> Result<(), String> {
        let labelled = |wanted: &str| -> Vec<_> {
            let parts = self.options.iter().filter_map(|option| option.split_once(':'));
            let with_label =
                parts.filter(|(label, _)| label.trim_matches('*').eq_ignore_ascii_case(wanted));
            with_label.map(|(_, text)| text.trim_start_matches('*').trim().to_owned()).collect()
        };
        if self.options.is_empty() {
            return Ok(());
        }
        let pass = labelled("pass");
        let fail = labelled("fail");
        if pass.len() != 1 || fail.len() + 1 != self.options.len() {
            return Err(
                "Begin exactly one option with `Pass:`, and every other with `Fail:`.".into()
            );
        }
        self.options = [pass, fail].concat();
        Ok(())
    }
}

impl OutputSchema {
    pub(in crate::protocol) fn ballot(self, object: &Object) -> Result<Ballot, String> {
        let Some(Json::List(listed)) = single_value(object, "options")? else {
            return Err("`options` must be a list".into());
        };
        let options: Option<Vec<_>> = listed.iter().map(clean_text).collect();
        let options = options.ok_or("Each option must be a sentence of your own")?;
        match (self, options.len()) {
            (_, 2) | (Self::Ballot, 0 | 3..=MAX_OPTIONS) => {
                Ok(Ballot { question: text_field(object, "question").unwrap_or_default(), options })
            }
            (_, size) => Err(format!("A ballot can't have {}", count(size, "option"))),
        }
    }

    pub(in crate::protocol) fn vote(self, object: &Object) -> Result<Vote, String> {
        let options = if let Self::Vote { options } = self { options } else { 2 };
        let option = match single_value(object, "option")?.and_then(scalar) {
            Some(tie)
                if tie.eq_ignore_ascii_case("tie") && self == (Self::Ruling { forced: false }) =>
            {
                None
            }
            written => {
                let number = written.and_then(|number| number.parse::<usize>().ok());
                let number = number.filter(|number| (1..=options).contains(number));
                Some(number.ok_or(format!("`option` must be a number from 1 to {options}"))? - 1)
            }
        };
        let uncertainty = object.get("uncertainty").and_then(level);
        if self == (Self::Ruling { forced: true }) && uncertainty.is_none() {
            return Err("`uncertainty` must be low, medium or high".into());
        }
        Ok(Vote { option, reason: text_field(object, "reason").unwrap_or_default(), uncertainty })
    }
}
