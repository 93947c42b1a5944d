//! Shows what a program does, and answers its permission requests by the operator's rules.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;

use super::briefing::Briefing;
use super::door;
use super::trouble::Trouble;
use crate::backend::api::Kind;
use crate::backend::rut::Rut;
use crate::backend::{Link, hands};
use crate::rules::ToolLimit;
use crate::text::cut_middle;
use crate::tools::{Clearance, ForeignSearch, OUTPUT_LIMIT, Original, Ruling, Scope, Toolbox};
use crate::turn::{Activity, Verdict};

/// One thing that a tool call does, in the names of the built-in tools where one fits.
#[derive(Clone, PartialEq)]
pub(super) struct Act {
    tool: String,
    /// What the operator sees.
    subject: String,
    /// What the rules judge.
    target: String,
    /// Set for a search of files' contents.
    search: Option<ForeignSearch>,
}

pub(super) struct Warden<'a> {
    briefing: &'a Briefing,
    link: &'a Link,
    /// Judges the commands of an agent that may read, on a program that reads only by command.
    reader: Option<Toolbox>,
    /// The calls that have begun, by the program's ids.
    open: HashMap<String, Vec<Open>>,
    acts: usize,
    rut: Rut,
    was_refused: bool,
}

struct Open {
    call: String,
    act: Act,
    original: Option<Original>,
    denial: Option<String>,
}

impl Act {
    pub fn new(tool: &str, subject: &str) -> Self {
        Self { tool: tool.into(), subject: subject.into(), target: subject.into(), search: None }
    }

    /// A listing of files that only its title describes.
    pub fn listing(title: &str) -> Self {
        Self { target: "*".into(), ..Self::new("Glob", title) }
    }

    pub fn search(pattern: &str, path: &str, search: ForeignSearch) -> Self {
        Self { target: path.into(), search: Some(search), ..Self::new("Grep", pattern) }
    }
}

impl<'a> Warden<'a> {
    pub fn new(briefing: &'a Briefing, link: &'a Link) -> Self {
        Self {
            briefing,
            link,
            reader: None,
            open: HashMap::new(),
            acts: 0,
            rut: Rut::default(),
            was_refused: false,
        }
    }

    /// Lets an agent that has all of `Read` run plainly read-only commands, even without `Bash`.
    pub fn reading_by_command(mut self) -> Self {
        let scope = &self.briefing.turn.scope;
        let is_whole = scope
            .limit
            .allowed
            .as_ref()
            .is_none_or(|list| list.iter().any(|entry| entry == "Read"));
        let denied = scope.limit.denied.iter().filter(|entry| *entry != "Bash").cloned().collect();
        let limit = ToolLimit { allowed: None, denied, read_only: true };
        self.reader = (is_whole && self.briefing.tools.has("Read"))
            .then(|| Toolbox::new(Scope { limit, ..scope.clone() }));
        self
    }

    /// A command that starts in `folder`.
    pub fn command(&self, line: &str, folder: &str) -> Act {
        let cwd = self.briefing.cwd();
        if cwd.join(folder) == cwd {
            return Act::new("Bash", line);
        }
        let folder = shlex::try_quote(folder).unwrap_or_default();
        Act::new("Bash", &format!("cd {folder} && {line}"))
    }

    /// A change to a file, by a program that doesn't tell writing from editing.
    pub fn change(&self, path: &str) -> Act {
        let edits = self.briefing.cwd().join(path).exists() && self.briefing.tools.has("Edit");
        self.file(if edits { "Edit" } else { "Write" }, path)
    }

    pub fn file(&self, tool: &str, path: &str) -> Act {
        let inside = Path::new(path).strip_prefix(self.briefing.cwd()).ok().and_then(Path::to_str);
        Act { target: path.into(), ..Act::new(tool, inside.unwrap_or(path)) }
    }

    pub async fn say(&self, text: &str) {
        self.link.show(Activity::Text { text: text.into() }).await;
    }

    pub async fn think(&self, text: &str) {
        self.link.show(Activity::Thought { text: text.into() }).await;
    }

    /// The operator's new messages, for a program that can be steered.
    pub async fn messages(&self) -> Vec<String> {
        let messages = self.link.take_messages();
        for text in messages.iter().cloned() {
            self.link.show(Activity::Message { text }).await;
        }
        messages
    }

    /// Shows a call, unless it has been shown.
    pub async fn begin(&mut self, id: &str, acts: Vec<Act>) {
        if !self.open.contains_key(id) {
            self.open_as(id, acts).await;
        }
    }

    /// Judges what a call asks to do, which needn't be what it was shown with.
    pub async fn judge(&mut self, id: &str, acts: Vec<Act>) -> Verdict {
        self.judge_with_arguments(id, acts, None).await
    }

    /// The same, for a program whose tools have the names and arguments that rules are written in.
    pub async fn judge_with_arguments(
        &mut self,
        id: &str,
        acts: Vec<Act>,
        arguments: Option<(&str, &Value)>,
    ) -> Verdict {
        let shown = self.open.get(id).map(|open| open.iter().map(|open| &open.act));
        if !shown.is_some_and(|shown| shown.eq(&acts)) {
            self.end(id, "", false).await;
            self.open_as(id, acts).await;
        }
        let mut open = self.open.remove(id).unwrap_or_default();
        let denial = self.clear(&mut open, arguments).await.err();
        open.iter_mut().for_each(|open| open.denial.clone_from(&denial));
        self.open.insert(id.into(), open);
        denial.map_or(Verdict::Allow, |reason| Verdict::Deny { reason })
    }

    pub async fn end(&mut self, id: &str, output: &str, failed: bool) {
        for Open { call, act, original, denial } in self.open.remove(id).unwrap_or_default() {
            let failed = failed || denial.is_some();
            let output = denial.unwrap_or_else(|| cut_middle(output, OUTPUT_LIMIT).into_owned());
            let edit = tokio::task::spawn_blocking(|| original?.edit()).await.unwrap_or_default();
            let diff = edit.as_ref().map(|edit| &edit.diff);
            if let Err(stuck) = self.rut.note(&act.tool, (&act.subject, diff), &output) {
                self.link.halt(stuck);
            }
            self.link.show(Activity::ToolEnded { call, output, failed, edit }).await;
        }
    }

    /// Ends the calls that the program never finished.
    pub async fn close(mut self) {
        for id in self.open.keys().cloned().collect::<Vec<_>>() {
            self.end(&id, "[cut off]", true).await;
        }
    }

    /// Lets a program retry by itself, unless that is no use or the hub can wait at no loss.
    pub async fn retrying(&mut self, trouble: Trouble) -> Result<(), Trouble> {
        match trouble.kind {
            // The first refusal may be of a login that it is about to renew.
            Kind::Key if std::mem::replace(&mut self.was_refused, true) => Err(trouble),
            Kind::Credit => Err(trouble),
            Kind::RateLimit if self.acts == 0 => Err(trouble),
            _ => {
                self.link.notice(format!("retrying: {}", trouble.words)).await;
                Ok(())
            }
        }
    }

    async fn open_as(&mut self, id: &str, acts: Vec<Act>) {
        // A tool call means another model call, and this is the last moment to stop that.
        if self.link.is_out_of_budget().await {
            self.link.cancel().cancel();
        }
        let mut open = Vec::new();
        for act in acts {
            self.acts += 1;
            let call = format!("{}.{}", self.briefing.turn.ordinal, self.acts);
            let tool = if self.is_ours(&act.tool) { door::TOOL } else { &act.tool }.to_owned();
            let subject = act.subject.clone();
            self.link.show(Activity::ToolStarted { call: call.clone(), tool, subject }).await;
            open.push(Open { call, act, original: None, denial: None });
        }
        self.open.insert(id.into(), open);
    }

    async fn clear(
        &self,
        open: &mut [Open],
        mut arguments: Option<(&str, &Value)>,
    ) -> Result<(), String> {
        if open.is_empty() {
            return Err("This call doesn't say what it would do. Use another tool.".into());
        }
        for Open { call, act, original, .. } in open {
            let deed = if act.tool == "Bash" { &act.target } else { &act.tool };
            let mut ruling = self.review(act).await;
            if let Some((tool, input)) = arguments.take().filter(|(tool, _)| !self.is_ours(tool)) {
                ruling = self.briefing.tools.review_arguments(ruling, tool, input);
            }
            hands::clear(ruling, call, deed, self.link).await?;
            if matches!(act.tool.as_str(), "Write" | "Edit") {
                let (tools, path) = (self.briefing.tools.clone(), act.target.clone());
                let read = tokio::task::spawn_blocking(move || tools.original(Path::new(&path)));
                *original = read.await.unwrap_or_default();
            }
        }
        Ok(())
    }

    fn is_ours(&self, tool: &str) -> bool {
        tool == door::SERVED_AS && self.briefing.door.is_some()
    }

    async fn review(&self, Act { tool, target, search, .. }: &Act) -> Ruling {
        // It is judged at the door, whether or not the program asks.
        if self.is_ours(tool) {
            return Ruling { clearance: Clearance::Allowed, reaches_out: false };
        }
        // A search of one file shows it as well as reading would.
        let reads = tool == "Grep" && self.briefing.cwd().join(target).is_file();
        let ruling = self.briefing.tools.review(if reads { "Read" } else { tool }, target).await;
        match (&ruling.clearance, &self.reader) {
            (Clearance::Refused(_), Some(reader)) if tool == "Bash" => {
                reader.review(tool, target).await
            }
            (Clearance::Allowed, _) if let Some(search) = search => Ruling {
                clearance: self.briefing.tools.review_search(search, target).await,
                ..ruling
            },
            _ => ruling,
        }
    }
}
