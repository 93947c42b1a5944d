//! One step's tools: a call is first prepared and judged, then run.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::args::Args;
use super::edit::{self, Change};
use super::fence::{Fence, Place};
use super::fetch::Fetch;
use super::search::{Glob, Grep};
use super::shell::{self, Exit, Shell};
use super::spec::Spec;
use super::{Ruling, Sandbox, Scope, bash, memory, read, sandbox};
use crate::rules::{Grant, Tool};
use crate::text;
use crate::turn::{Edit, Permission};

const TIMEOUT: Duration = Duration::from_secs(120);
const TIMEOUT_LIMIT: Duration = Duration::from_secs(600);
/// A refusal may quote the call's arguments, which can be of any length.
const REFUSAL_LIMIT: usize = 2000;

#[derive(Clone)]
pub struct Toolbox {
    pub(super) scope: Arc<Scope>,
}

/// A tool call that has been judged, and has had no effect yet.
pub struct Call {
    subject: String,
    plan: Result<Plan, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Clearance {
    Allowed,
    /// The caller fills in [`Permission::call`], and runs the call only if the operator agrees.
    Ask(Permission),
    /// Why not, and what to do instead, in words for the model.
    Refused(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub text: String,
    pub failed: bool,
    pub edit: Option<Edit>,
}

/// Why the operator is asked, and the rules that would spare them the next time.
pub(super) struct Question {
    pub reason: String,
    pub rules: Vec<String>,
}

struct Plan {
    tool: Tool,
    question: Option<Question>,
    work: Work,
}

enum Work {
    Files(Box<FileWork>),
    Shell { shell: Shell, is_plain: bool },
    Fetch(Box<Fetch>),
}

type FileWork = dyn FnOnce(&CancellationToken) -> Result<Output, String> + Send + Sync;

impl Toolbox {
    pub fn new(scope: Scope) -> Self {
        Self { scope: Arc::new(scope) }
    }

    /// The tools that the agent has, always in the same order.
    pub fn specs(&self) -> Vec<Spec> {
        let grant = Grant::new(&self.scope.limit);
        let describe = |tool: Tool| {
            let mut spec = tool.spec(&self.scope.skills);
            if let Some(only) = grant.only(tool) {
                spec.description += &format!("\n{}", only.notice());
            }
            if tool == Tool::Bash && self.scope.limit.read_only {
                spec.description += &format!("\n{}", bash::READ_ONLY);
            }
            if tool == Tool::Bash && self.scope.sandbox.iter().any(Sandbox::holds) {
                spec.description += &format!("\n{}", sandbox::NOTICE);
            }
            spec
        };
        self.tools().into_iter().map(describe).collect()
    }

    /// Judges a call by the files as they are now, so prepare each just before it is to run.
    pub async fn prepare(&self, name: &str, input: &Value) -> Call {
        let subject = Tool::listed_as(name).map(|tool| tool.aim(input)).unwrap_or_default();
        let (toolbox, name, input) = (self.clone(), name.to_owned(), input.clone());
        let plan = blocking(move || toolbox.plan(toolbox.find(&name)?, &Args::new(&input)?)).await;
        Call {
            subject,
            plan: plan.map_err(|why| text::cut_middle(&why, REFUSAL_LIMIT).into_owned()),
        }
    }

    fn tools(&self) -> Vec<Tool> {
        let on_offer = |tool: &Tool| match tool {
            Tool::Skill => !self.scope.skills.is_empty(),
            Tool::Memory => self.scope.memory.is_some(),
            _ => true,
        };
        Grant::new(&self.scope.limit).tools().filter(on_offer).collect()
    }

    fn find(&self, name: &str) -> Result<Tool, String> {
        let tools = self.tools();
        tools.iter().copied().find(|tool| tool.name() == name).ok_or_else(|| {
            let names: Vec<_> = tools.iter().map(|tool| tool.name()).collect();
            match names[..] {
                [] => "You have no tools. Answer from what you were given.".to_owned(),
                _ => format!("You have no tool called `{name}`. Use one of {}.", names.join(", ")),
            }
        })
    }

    fn plan(&self, tool: Tool, args: &Args<'_>) -> Result<Plan, String> {
        let fence = Fence::new(&self.scope)?;
        let subject = args.text(tool.subject())?;
        let mut question = None;
        let work = match tool {
            Tool::Read => {
                let place = fence.admit(tool, subject)?;
                let (offset, limit) = (args.number("offset")?.unwrap_or(1), args.number("limit")?);
                question = Question::if_secret(&place, &fence);
                Work::text(move |_| read::read(&place, offset, limit))
            }
            Tool::Write | Tool::Edit => {
                let place = fence.admit(tool, subject)?;
                // An edit can test a guess, or take away the line by which a secret is known.
                question = Question::if_secret(&place, &fence);
                let change = if tool == Tool::Write {
                    Change::Write { content: args.text("content")?.into() }
                } else {
                    let (old, new) = (args.text("old_string")?, args.text("new_string")?);
                    Change::Edit {
                        old: old.into(),
                        new: new.into(),
                        all: args.flag("replace_all")?,
                    }
                };
                Work::Files(Box::new(move |_| edit::apply(&change, &place, &fence.workspace)))
            }
            Tool::Glob => {
                let glob = Glob::new(args, &fence)?;
                Work::text(move |cancel| glob.run(&fence, cancel))
            }
            Tool::Grep => {
                let grep = Grep::new(args, &fence)?;
                Work::text(move |cancel| grep.run(&fence, cancel))
            }
            Tool::Bash => {
                let shell = self.shell(subject, args, &fence)?;
                let judgement = bash::judge(subject, &self.scope, &fence)?;
                question = judgement.question;
                Work::Shell { shell, is_plain: judgement.is_plain }
            }
            Tool::WebFetch => {
                let fetch = Fetch::new(subject, fence)?;
                question = fetch.question();
                Work::Fetch(Box::new(fetch))
            }
            Tool::Skill => {
                let text = self.skill(subject, &fence)?;
                Work::text(|_| Ok(text))
            }
            Tool::Memory => {
                let request = memory::Request::new(&self.scope, args, &fence)?;
                Work::text(|_| request.run())
            }
        };
        Ok(Plan { tool, question, work })
    }

    fn shell(&self, command: &str, args: &Args<'_>, fence: &Fence) -> Result<Shell, String> {
        if args.flag("run_in_background")? {
            return Err(
                "Nothing outlives its call. Start it with `&` and use it in one command.".into()
            );
        }
        let timeout = match args.number("timeout")? {
            None | Some(0) => TIMEOUT,
            Some(millis) => Duration::from_millis(millis as u64).min(TIMEOUT_LIMIT),
        };
        Ok(Shell {
            input: None,
            command: command.into(),
            cwd: fence.cwd.clone(),
            env: self.scope.env.clone(),
            timeout,
            sandbox: self.scope.sandbox.clone(),
        })
    }

    fn skill(&self, name: &str, fence: &Fence) -> Result<String, String> {
        let skills = &self.scope.skills;
        let Some(skill) = skills.iter().find(|skill| skill.name.eq_ignore_ascii_case(name)) else {
            let names: Vec<_> = skills.iter().map(|skill| skill.name.as_str()).collect();
            return Err(format!("There is no skill `{name}`. Use one of {}.", names.join(", ")));
        };
        let name = &skill.name;
        if let Some(rule) = fence.deny.iter().find(|r| r.is_for(Tool::Skill) && r.covers_name(name))
        {
            return Err(rule.refusal("this skill"));
        }
        match fence.grant.only(Tool::Skill) {
            Some(only) if !only.admits(|rule| rule.covers_name(name)) => Err(only.notice()),
            _ => Ok(read::skill(skill)),
        }
    }
}

impl Question {
    fn if_secret(place: &Place, fence: &Fence) -> Option<Self> {
        (place.real.exists() && fence.is_secret(place)).then(|| Self {
            reason: format!("`{}` may hold secrets", place.shown),
            rules: vec![fence.rule_to_read(place)],
        })
    }

    pub fn put(&self, tool: &str, subject: &str) -> Clearance {
        Clearance::Ask(Permission {
            call: String::new(),
            tool: tool.into(),
            subject: subject.into(),
            reason: self.reason.clone(),
            rules: self.rules.clone(),
            diff: None,
        })
    }
}

impl Work {
    fn text(
        work: impl FnOnce(&CancellationToken) -> Result<String, String> + Send + Sync + 'static,
    ) -> Self {
        Self::Files(Box::new(|cancel| work(cancel).map(Output::done)))
    }
}

impl Call {
    /// What the tool is aimed at: a path, a pattern, a whole command.
    pub fn subject(&self) -> &str {
        &self.subject
    }

    /// Whether it could have an effect that no commit records, as on a database.
    pub fn reaches_out(&self) -> bool {
        matches!(self.plan, Ok(Plan { work: Work::Shell { is_plain: false, .. }, .. }))
    }

    pub fn ruling(&self) -> Ruling {
        Ruling { clearance: self.clearance(), reaches_out: self.reaches_out() }
    }

    pub fn clearance(&self) -> Clearance {
        match &self.plan {
            Err(why) => Clearance::Refused(why.clone()),
            Ok(Plan { question: None, .. }) => Clearance::Allowed,
            Ok(Plan { question: Some(question), tool, .. }) => {
                question.put(tool.name(), &self.subject)
            }
        }
    }

    /// A refused call does nothing, and fails with its refusal.
    pub async fn run(self, cancel: &CancellationToken) -> Output {
        let outcome = match self.plan.map(|plan| plan.work) {
            Err(why) => Err(why),
            Ok(Work::Shell { shell, .. }) => Ok(run_shell(shell, cancel).await),
            Ok(Work::Fetch(fetch)) => match cancel.run_until_cancelled(fetch.run()).await {
                Some(page) => page.map(Output::done),
                None => Err("[cancelled]".to_owned()),
            },
            Ok(Work::Files(work)) => {
                let cancel = cancel.clone();
                blocking(move || {
                    // A search that was cut off is no result, but an edit that was made is one.
                    let outcome = (!cancel.is_cancelled()).then(|| work(&cancel)).transpose()?;
                    let stands = |output: &Output| output.edit.is_some() || !cancel.is_cancelled();
                    outcome.filter(stands).ok_or_else(|| "[cancelled]".to_owned())
                })
                .await
            }
        };
        outcome.unwrap_or_else(|text| Output { text, failed: true, edit: None })
    }
}

impl Output {
    /// For the operator, if the sandbox seems to have got in the way.
    pub fn hint(&self) -> Option<String> {
        let output = self.text.strip_suffix(']')?.strip_suffix(sandbox::HINT)?;
        sandbox::denial(output, !self.failed).map(sandbox::remark)
    }

    pub(super) fn done(text: String) -> Self {
        Self { text, failed: false, edit: None }
    }
}

async fn run_shell(shell: Shell, cancel: &CancellationToken) -> Output {
    let millis = shell.timeout.as_millis();
    let ran = shell::run(shell, cancel, None).await;
    let mut lines = vec![ran.output.trim_end().to_owned()];
    if ran.output.len() > 2 * shell::KEPT {
        lines.push("[For the part left out, pipe the command through grep, head or tail.]".into());
    }
    match &ran.exit {
        Exit::Code(0) if ran.output.trim_end().is_empty() => lines.push("[no output]".into()),
        Exit::Code(0) => {}
        Exit::TimedOut => lines.push(format!(
            "[timed out after {millis} ms; if it needs longer, raise `timeout`, up to {}]",
            TIMEOUT_LIMIT.as_millis()
        )),
        exit => lines.push(format!("[{exit}]")),
    }
    lines.extend(ran.denial.map(|_| format!("[{}]", sandbox::HINT)));
    lines.retain(|line| !line.is_empty());
    Output { text: lines.join("\n"), failed: !ran.exit.success(), edit: None }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| format!("The tool broke off: {error}."))?
}
