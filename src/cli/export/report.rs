//! The content of a run's report, independent of its output format.

use std::io;

use super::ExportError;
use crate::cli::{show, verify};
use crate::engine::{Ask, Run, Step};
use crate::report;
use crate::store::{Journal, RunId, Verification};
use crate::turn::Activity;

/// An output format for a report. Only `&'static str` arguments are trusted: an implementation must
/// escape every other string.
pub(super) trait ReportWriter {
    fn begin(&mut self, run: &RunId, status: &'static str) -> io::Result<()>;
    fn section(&mut self, title: &'static str) -> io::Result<()>;
    fn facts(&mut self, facts: &[(&'static str, String)]) -> io::Result<()>;
    fn begin_step(&mut self, step: &Step, status: &'static str) -> io::Result<()>;
    fn end_step(&mut self) -> io::Result<()>;
    /// Opens a block, which lasts until anything but [`ReportWriter::text`] is called.
    fn block(&mut self, style: BlockStyle, label: &'static str, subject: &str) -> io::Result<()>;
    fn text(&mut self, text: &str) -> io::Result<()>;
    fn end(&mut self) -> io::Result<()>;

    fn passage(&mut self, style: BlockStyle, label: &'static str, text: &str) -> io::Result<()> {
        self.block(style, label, "")?;
        self.text(text)
    }
}

/// How a block of text is presented.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum BlockStyle {
    Plain,
    /// Secondary text, which is collapsed if the format allows it.
    Aside,
    Diff,
    Error,
}

/// The data from which a run's report is written.
pub(super) struct Report<'a> {
    pub journal: &'a Journal,
    pub id: &'a RunId,
    pub run: &'a Run,
    pub verification: &'a Verification,
}

impl Report<'_> {
    pub fn write(&self, writer: &mut impl ReportWriter) -> Result<(), ExportError> {
        let Self { journal, id, run, verification } = *self;
        writer.begin(id, run.status().name())?;
        let record = match verification {
            Ok(verified) => {
                format!("verified when this was written: {}", verify::describe(verified))
            }
            Err(fault) => format!("DOES NOT VERIFY: {fault}"),
        };
        writer.facts(&[
            ("Team", run.team.name.clone()),
            ("Started", run.started.strftime("%F %T UTC").to_string()),
            ("Last event", run.updated.strftime("%F %T UTC").to_string()),
            ("Spent", show::describe_usage(&run.usage)),
            ("Record", record),
        ])?;
        if let Some(verdict) = show::verdict_lines(run) {
            writer.passage(BlockStyle::Plain, "Verdict", &verdict)?;
        }
        writer.passage(BlockStyle::Plain, "Task", &journal.text(&run.task)?)?;
        if let Some(result) = report::of_run(run, journal)? {
            writer.passage(BlockStyle::Plain, "Result", &result)?;
        }
        if let Some(reason) = show::failure(run) {
            writer.passage(BlockStyle::Error, "Reason", &reason)?;
        }
        run.notices
            .iter()
            .try_for_each(|notice| writer.passage(BlockStyle::Plain, "Notice", notice))?;

        writer.section("Steps")?;
        for step in &run.steps {
            for take in run.earlier_takes(step.id) {
                self.step(writer, take, "superseded")?;
            }
            self.step(writer, step, step.status().name())?;
        }
        if !run.asks.all().is_empty() {
            writer.section("Asks")?;
            run.asks.all().iter().try_for_each(|ask| self.ask(writer, ask))?;
        }
        Ok(writer.end()?)
    }

    fn step(
        &self,
        writer: &mut impl ReportWriter,
        step: &Step,
        status: &'static str,
    ) -> Result<(), ExportError> {
        let Self { journal, id, run, .. } = *self;
        let history = &step.history;
        writer.begin_step(step, status)?;
        let began = !history.spans.is_empty();
        let after: Vec<_> = run.depends_on(step).iter().map(ToString::to_string).collect();
        let facts = [
            ("After", Some(after.join(", "))),
            ("Backend", history.route.as_ref().map(|route| route.backend.clone())),
            (
                "Model",
                history.sent_prompt.as_ref().and_then(|sent_prompt| sent_prompt.model.clone()),
            ),
            ("Time", began.then(|| format!("{:.1} s", step.elapsed(run.updated).as_secs_f64()))),
            ("Spent", began.then(|| show::describe_usage(&history.usage))),
            ("Files", Some(Vec::from_iter(step.files()).join(", "))),
        ];
        let known =
            |(name, fact): (_, Option<String>)| Some((name, fact.filter(|f| !f.is_empty())?));
        writer.facts(&facts.into_iter().filter_map(known).collect::<Vec<_>>())?;
        if let Some(sent_prompt) = &history.sent_prompt {
            writer.passage(
                BlockStyle::Aside,
                "System prompt",
                &journal.text(&sent_prompt.system)?,
            )?;
            writer.passage(BlockStyle::Aside, "Prompt", &journal.text(&sent_prompt.prompt)?)?;
        }

        let mut transcript = Transcript::default();
        journal.each_activity(id, step.this_take(), |activity| {
            transcript.add(writer, activity).map_err(ExportError::Output)
        })?;
        for failure in &history.failures {
            writer.passage(BlockStyle::Error, "Failed attempt", failure)?;
        }
        for notice in &history.notices {
            writer.passage(BlockStyle::Plain, "Notice", notice)?;
        }
        if let Some(output) = &history.output {
            let style = if transcript.has_text { BlockStyle::Aside } else { BlockStyle::Plain };
            writer.passage(style, "Output", &journal.text(output)?)?;
        }
        if let Some(error) = show::error(step) {
            writer.passage(BlockStyle::Error, "Error", error)?;
        }
        Ok(writer.end_step()?)
    }

    fn ask(&self, writer: &mut impl ReportWriter, ask: &Ask) -> Result<(), ExportError> {
        writer.block(BlockStyle::Plain, "Ask", &ask.id.to_string())?;
        writer.text(&self.run.describe(ask))?;
        match &ask.answer {
            Some(answer) => {
                writer.text(&format!("\n\nAnswer: {}", answer.choice))?;
                if let Some(text) = &answer.text {
                    writer.text(&format!("\n{}", self.journal.text(text)?))?;
                }
            }
            None => writer.text("\n\nNot answered")?,
        }
        Ok(())
    }
}

/// Writes a step's activity, and joins consecutive pieces of streamed text into one block without
/// buffering them.
#[derive(Default)]
struct Transcript {
    /// The label of the open block, which further text of the same kind is appended to.
    open: Option<&'static str>,
    has_text: bool,
}

impl Transcript {
    fn add(&mut self, writer: &mut impl ReportWriter, activity: Activity) -> io::Result<()> {
        let open = self.open.take();
        self.has_text |= matches!(activity, Activity::Text { .. });
        let mut stream = |style, label, text: &str| {
            self.open = Some(label);
            if open == self.open { writer.text(text) } else { writer.passage(style, label, text) }
        };
        match activity {
            Activity::Text { text } => stream(BlockStyle::Plain, "Says", &text),
            Activity::Thought { text } => stream(BlockStyle::Aside, "Thinks", &text),
            Activity::ToolStarted { tool, subject, .. } => {
                writer.block(BlockStyle::Plain, "Calls", &tool)?;
                writer.text(&subject)
            }
            Activity::ToolEnded { edit: Some(edit), failed: false, .. } => {
                writer.block(BlockStyle::Diff, "Changes", &edit.path)?;
                writer.text(&edit.diff)
            }
            Activity::ToolEnded { output, failed: true, .. } => {
                writer.passage(BlockStyle::Error, "The call fails", &output)
            }
            Activity::ToolEnded { output, .. } => {
                writer.passage(BlockStyle::Aside, "Gets", &output)
            }
            Activity::Message { text } => writer.passage(BlockStyle::Plain, "Is told", &text),
            Activity::Todos { items } => {
                let lines: Vec<_> = items.iter().map(ToString::to_string).collect();
                writer.passage(BlockStyle::Plain, "Plans", &lines.join("\n"))
            }
            Activity::Notice { text } => writer.passage(BlockStyle::Plain, "Notice", &text),
        }
    }
}
