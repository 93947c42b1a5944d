//! A run told for people, in the same order on any kind of page.

use std::io;

use super::Trouble;
use crate::cli::{show, verify};
use crate::engine::{Ask, Run, Step};
use crate::report;
use crate::store::{Journal, RunId, Verification};
use crate::turn::Activity;

/// Only a `&'static str` is ours. A page must keep any other string from becoming markup.
pub(super) trait Page {
    fn begin(&mut self, run: &RunId, status: &'static str) -> io::Result<()>;
    fn section(&mut self, title: &'static str) -> io::Result<()>;
    fn facts(&mut self, facts: &[(&'static str, String)]) -> io::Result<()>;
    fn begin_step(&mut self, step: &Step, status: &'static str) -> io::Result<()>;
    fn end_step(&mut self) -> io::Result<()>;
    /// Opens a block, which lasts until anything but [`Page::text`] is called.
    fn block(&mut self, look: Look, label: &'static str, subject: &str) -> io::Result<()>;
    fn text(&mut self, text: &str) -> io::Result<()>;
    fn end(&mut self) -> io::Result<()>;

    fn passage(&mut self, look: Look, label: &'static str, text: &str) -> io::Result<()> {
        self.block(look, label, "")?;
        self.text(text)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Look {
    Plain,
    /// Folded away, where the page can do that.
    Aside,
    Diff,
    Trouble,
}

pub(super) struct Report<'a> {
    pub journal: &'a Journal,
    pub id: &'a RunId,
    pub run: &'a Run,
    pub finding: &'a Verification,
}

impl Report<'_> {
    pub fn write(&self, page: &mut impl Page) -> Result<(), Trouble> {
        let Self { journal, id, run, finding } = *self;
        page.begin(id, run.status().name())?;
        let record = match finding {
            Ok(intact) => format!("verified when this was written: {}", verify::describe(intact)),
            Err(fault) => format!("DOES NOT VERIFY: {fault}"),
        };
        page.facts(&[
            ("Team", run.team.name.clone()),
            ("Started", run.started.strftime("%F %T UTC").to_string()),
            ("Last event", run.updated.strftime("%F %T UTC").to_string()),
            ("Spent", show::spend(&run.usage)),
            ("Record", record),
        ])?;
        if let Some(verdict) = show::verdict_lines(run) {
            page.passage(Look::Plain, "Verdict", &verdict)?;
        }
        page.passage(Look::Plain, "Task", &journal.text(&run.task)?)?;
        if let Some(result) = report::of_run(run, journal)? {
            page.passage(Look::Plain, "Result", &result)?;
        }
        if let Some(reason) = show::failure(run) {
            page.passage(Look::Trouble, "Reason", &reason)?;
        }
        run.notices.iter().try_for_each(|notice| page.passage(Look::Plain, "Notice", notice))?;

        page.section("Steps")?;
        for step in &run.steps {
            for take in run.earlier_takes(step.id) {
                self.step(page, take, "superseded")?;
            }
            self.step(page, step, step.status().name())?;
        }
        if !run.asks.is_empty() {
            page.section("Asks")?;
            run.asks.iter().try_for_each(|ask| self.ask(page, ask))?;
        }
        Ok(page.end()?)
    }

    fn step(&self, page: &mut impl Page, step: &Step, status: &'static str) -> Result<(), Trouble> {
        let Self { journal, id, run, .. } = *self;
        let progress = &step.history;
        page.begin_step(step, status)?;
        let began = !progress.spans.is_empty();
        let after: Vec<_> = run.depends_on(step).iter().map(ToString::to_string).collect();
        let facts = [
            ("After", Some(after.join(", "))),
            ("Backend", progress.route.as_ref().map(|route| route.backend.clone())),
            ("Model", progress.sent_prompt.as_ref().and_then(|brief| brief.model.clone())),
            ("Time", began.then(|| format!("{:.1} s", step.elapsed(run.updated).as_secs_f64()))),
            ("Spent", began.then(|| show::spend(&progress.usage))),
            ("Files", Some(Vec::from_iter(step.files()).join(", "))),
        ];
        let known =
            |(name, fact): (_, Option<String>)| Some((name, fact.filter(|f| !f.is_empty())?));
        page.facts(&Vec::from_iter(facts.into_iter().filter_map(known)))?;
        if let Some(brief) = &progress.sent_prompt {
            page.passage(Look::Aside, "System prompt", &journal.text(&brief.system)?)?;
            page.passage(Look::Aside, "Prompt", &journal.text(&brief.prompt)?)?;
        }

        let mut transcript = Transcript::default();
        journal.each_activity(id, step.this_take(), |activity| {
            transcript.add(page, activity).map_err(Trouble::Output)
        })?;
        for failure in &progress.failures {
            page.passage(Look::Trouble, "Failed attempt", failure)?;
        }
        for notice in &progress.notices {
            page.passage(Look::Plain, "Notice", notice)?;
        }
        if let Some(output) = &progress.output {
            let look = if transcript.has_spoken { Look::Aside } else { Look::Plain };
            page.passage(look, "Output", &journal.text(output)?)?;
        }
        if let Some(error) = show::error(step) {
            page.passage(Look::Trouble, "Error", error)?;
        }
        Ok(page.end_step()?)
    }

    fn ask(&self, page: &mut impl Page, ask: &Ask) -> Result<(), Trouble> {
        page.block(Look::Plain, "Ask", &ask.id.to_string())?;
        page.text(&self.run.describe(ask))?;
        match &ask.answer {
            Some(answer) => {
                page.text(&format!("\n\nAnswer: {}", answer.choice))?;
                if let Some(text) = &answer.text {
                    page.text(&format!("\n{}", self.journal.text(text)?))?;
                }
            }
            None => page.text("\n\nNot answered")?,
        }
        Ok(())
    }
}

/// Joins the pieces of a stream, without holding any.
#[derive(Default)]
struct Transcript {
    /// The label of the block that more of the same would go on in.
    open: Option<&'static str>,
    has_spoken: bool,
}

impl Transcript {
    fn add(&mut self, page: &mut impl Page, activity: Activity) -> io::Result<()> {
        let open = self.open.take();
        self.has_spoken |= matches!(activity, Activity::Text { .. });
        let mut stream = |look, label, text: &str| {
            self.open = Some(label);
            if open == self.open { page.text(text) } else { page.passage(look, label, text) }
        };
        match activity {
            Activity::Text { text } => stream(Look::Plain, "Says", &text),
            Activity::Thought { text } => stream(Look::Aside, "Thinks", &text),
            Activity::ToolStarted { tool, subject, .. } => {
                page.block(Look::Plain, "Calls", &tool)?;
                page.text(&subject)
            }
            Activity::ToolEnded { edit: Some(edit), failed: false, .. } => {
                page.block(Look::Diff, "Changes", &edit.path)?;
                page.text(&edit.diff)
            }
            Activity::ToolEnded { output, failed: true, .. } => {
                page.passage(Look::Trouble, "The call fails", &output)
            }
            Activity::ToolEnded { output, .. } => page.passage(Look::Aside, "Gets", &output),
            Activity::Message { text } => page.passage(Look::Plain, "Is told", &text),
            Activity::Todos { items } => {
                let lines = Vec::from_iter(items.iter().map(ToString::to_string));
                page.passage(Look::Plain, "Plans", &lines.join("\n"))
            }
            Activity::Notice { text } => page.passage(Look::Plain, "Notice", &text),
        }
    }
}
