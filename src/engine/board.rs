//! The files that blackboard stages declare, as the hub last saw them.

use std::collections::BTreeMap;

use pulldown_cmark::{Event as Markdown, Parser, Tag, TagEnd};
use serde::{Deserialize, Serialize};

use super::{
    BlackboardMember, Engine, Event, Pattern, Run, StageRun, Step, StepId, StepRole, StoredText,
};

/// By name. A file that doesn't exist, or is blank, has no entry.
pub type BlackboardFiles = BTreeMap<String, BlackboardFile>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlackboardFile {
    pub text: StoredText,
    /// In lower case.
    pub headings: Vec<String>,
}

impl Engine {
    pub(super) fn on_board(&mut self, mut texts: BTreeMap<String, String>) {
        let files: Vec<_> = self.run.team.board_files().into_iter().map(str::to_owned).collect();
        for file in files {
            let text = texts.remove(&file).filter(|text| !text.trim().is_empty());
            let named = text.clone().map(|text| StoredText::new(text).0);
            if named.as_ref() != self.run.blackboard.get(&file).map(|page| &page.text) {
                let page = text.map(|text| BlackboardFile {
                    headings: headings(&text),
                    text: self.store_text(text),
                });
                self.emit(Event::BlackboardFileSeen { file, page });
            }
        }
    }
}

impl Run {
    /// The member of a blackboard that the step works for.
    pub fn member<'a>(&'a self, step: &'a Step) -> Option<&'a BlackboardMember> {
        std::iter::once(step).chain(self.lineage(step)).find_map(|step| {
            let StepRole::Member(index) = step.spec.role else { return None };
            self.stage(step)?.pattern.members().get(index)
        })
    }

    /// The declared files that aren't the step's to write, if it works for a member.
    pub fn others_pages(&self, step: &Step) -> Vec<String> {
        let Some(member) = self.member(step) else { return Vec::new() };
        let files = self.team.board_files().into_iter().map(str::to_owned);
        files.filter(|file| !member.writes.contains(file)).collect()
    }

    /// What is wrong with the files that a member answers for.
    pub(super) fn check_pages(&self, step: &Step) -> Result<(), String> {
        let (StepRole::Member(index), Some(Pattern::Blackboard { members, headings })) =
            (step.spec.role, self.stage(step).map(|stage| &stage.pattern))
        else {
            return Ok(());
        };
        for file in members.get(index).into_iter().flat_map(|member| &member.writes) {
            let present = self.blackboard.get(file).map_or(&[][..], |page| &page.headings);
            let lacking = headings
                .get(file)
                .into_iter()
                .flatten()
                .filter(|wanted| !present.contains(&plain(wanted)));
            let lacking: Vec<_> = lacking.map(String::as_str).collect();
            if !lacking.is_empty() {
                return Err(format!(
                    "{file} on the blackboard lacks these headings: {}",
                    lacking.join(", ")
                ));
            }
        }
        Ok(())
    }
}

impl<'a> StageRun<'a> {
    /// The member's latest job that has ended.
    pub(super) fn last_turn(self, member: usize) -> Option<StepId> {
        let run = self.run;
        self.jobs().rfind(|job| {
            run[*job].spec.role == StepRole::Member(member) && run.job_result(*job).is_some()
        })
    }

    /// The files that a member reads and that have changed since, but for its own writing.
    pub fn news_for(self, index: usize) -> Vec<&'a str> {
        let Some(member) = self.stage.pattern.members().get(index) else { return Vec::new() };
        let known = |file: &String| {
            let job = self.last_turn(index)?;
            let left = &self.run.last_of(job).history.blackboard_at_end;
            let found = self.run[job].history.blackboard_at_start.as_ref().unwrap_or(left);
            if member.writes.contains(file) { left.get(file) } else { found.get(file) }
        };
        member
            .reads
            .iter()
            .filter(|file| self.run.blackboard.get(*file) != known(file))
            .map(String::as_str)
            .collect()
    }
}

fn headings(markdown: &str) -> Vec<String> {
    let (mut headings, mut open) = (Vec::new(), None::<String>);
    for event in Parser::new(markdown) {
        match event {
            Markdown::Start(Tag::Heading { .. }) => open = Some(String::new()),
            Markdown::Text(text) | Markdown::Code(text) => {
                open.iter_mut().for_each(|open| open.push_str(&text))
            }
            Markdown::End(TagEnd::Heading(_)) => headings.extend(open.take().as_deref().map(plain)),
            _ => {}
        }
    }
    headings
}

fn plain(heading: &str) -> String {
    heading.trim_matches(['#', ':', ' ']).to_lowercase()
}
