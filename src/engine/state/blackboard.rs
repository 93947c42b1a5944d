//! The files that blackboard stages declare, as the hub last saw them.

use std::collections::BTreeMap;

use pulldown_cmark::{Event as Markdown, Parser, Tag, TagEnd};
use serde::{Deserialize, Serialize};

use crate::engine::{Engine, Event, Run, Step, StoredText};

/// The declared blackboard files, by name. A file that doesn't exist, or is blank, has no entry.
pub type BlackboardFiles = BTreeMap<String, BlackboardFile>;

/// The content of one declared blackboard file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlackboardFile {
    pub text: StoredText,
    /// The file's Markdown headings, in lower case.
    pub headings: Vec<String>,
}

impl Engine {
    pub(in crate::engine) fn on_blackboard_read(&mut self, mut texts: BTreeMap<String, String>) {
        let files: Vec<_> =
            self.run.team.blackboard_files().into_iter().map(str::to_owned).collect();
        for file in files {
            let text = texts.remove(&file).filter(|text| !text.trim().is_empty());
            let stored = text.clone().map(|text| StoredText::new(text).0);
            if stored.as_ref() != self.run.blackboard.get(&file).map(|content| &content.text) {
                let content = text.map(|text| BlackboardFile {
                    headings: headings(&text),
                    text: self.store_text(text),
                });
                self.emit(Event::BlackboardFileSeen { file, content });
            }
        }
    }
}

impl BlackboardFile {
    /// Whether the file has this heading, in any letter case and at any level.
    pub fn has_heading(&self, heading: &str) -> bool {
        self.headings.contains(&normalize_heading(heading))
    }
}

impl Run {
    /// The only declared files that the step may write, if its job or its requester's has any.
    pub fn own_blackboard_files<'a>(&'a self, step: &'a Step) -> Option<&'a [String]> {
        std::iter::once(step).chain(self.lineage(step)).find_map(|step| self.policy(step).own_files)
    }

    /// The declared files that the step must leave alone.
    pub fn protected_blackboard_files(&self, step: &Step) -> Vec<String> {
        let Some(writable_files) = self.own_blackboard_files(step) else { return Vec::new() };
        let files = self.team.blackboard_files().into_iter().map(str::to_owned);
        files.filter(|file| !writable_files.contains(file)).collect()
    }
}

fn headings(markdown: &str) -> Vec<String> {
    let mut headings = Vec::new();
    let mut open: Option<String> = None;
    for event in Parser::new(markdown) {
        match event {
            Markdown::Start(Tag::Heading { .. }) => open = Some(String::new()),
            Markdown::Text(text) | Markdown::Code(text) => {
                if let Some(heading) = &mut open {
                    heading.push_str(&text);
                }
            }
            Markdown::End(TagEnd::Heading(_)) => {
                headings.extend(open.take().as_deref().map(normalize_heading))
            }
            _ => {}
        }
    }
    headings
}

fn normalize_heading(heading: &str) -> String {
    heading.trim_matches(['#', ':', ' ']).to_lowercase()
}
