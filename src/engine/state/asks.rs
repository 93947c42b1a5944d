//! The asks that a run has opened, and which of them still wait for an answer.

use std::collections::BTreeSet;

use crate::engine::{Answer, Ask, AskId};

/// Every ask of a run, in the order in which they were opened.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Asks {
    all: Vec<Ask>,
    open: BTreeSet<AskId>,
}

impl Asks {
    pub fn get(&self, id: AskId) -> Option<&Ask> {
        self.all.get(id.index())
    }

    /// Every ask, open or closed, oldest first.
    pub fn all(&self) -> &[Ask] {
        &self.all
    }

    /// The ids of the asks that wait for an answer.
    pub fn open(&self) -> &BTreeSet<AskId> {
        &self.open
    }

    /// The id that the next ask must have.
    pub(in crate::engine) fn next_id(&self) -> AskId {
        AskId::from_index(self.all.len())
    }

    pub(in crate::engine) fn add(&mut self, ask: Ask) {
        self.open.insert(ask.id);
        self.all.push(ask);
    }

    /// Marks a permission request as timed out. Returns `None` if there is no such ask.
    pub(in crate::engine) fn mark_lapsed(&mut self, id: AskId) -> Option<()> {
        self.all.get_mut(id.index())?.lapsed = true;
        Some(())
    }

    /// Closes an ask, which is withdrawn if there is no answer. Returns `None` unless it was open.
    pub(in crate::engine) fn close(&mut self, id: AskId, answer: Option<Answer>) -> Option<&Ask> {
        if !self.open.remove(&id) {
            return None;
        }
        let ask = self.all.get_mut(id.index())?;
        ask.answer = answer;
        Some(ask)
    }
}
