//! The tools that one step has, and how their calls are checked.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::args::Args;
use super::call::{Plan, PreparedCall, Question, TIMEOUT_LIMIT, ToolOutput, Work, blocking};
use super::edit::{self, Change};
use super::fence::{PathPolicy, ResolvedPath};
use super::fetch::Fetch;
use super::search::{Glob, Grep};
use super::shell::{Lifetime, Shell};
use super::spec::ToolSpec;
use super::{PatchFilter, REDACTED, ToolContext, bash, memory, read};
use crate::environment::project_programs;
use crate::permissions::{Grant, Rule, Tool};
use crate::sandbox::{Privilege, Sandbox};
use crate::text;

const TIMEOUT: Duration = Duration::from_secs(120);
/// The length at which a refusal is cut. It may quote the call's arguments, which can be of any
/// length.
const REFUSAL_LIMIT: usize = 2000;
const NO_BACKGROUND: &str =
    "Nothing outlives its call. Start it with `&` and use it in one command.";

/// The built-in tools of one step. It lists them for the model, and checks each call against the
/// rules.
#[derive(Clone)]
pub struct Toolbox {
    pub(super) scope: Arc<ToolContext>,
    has_background_jobs: bool,
}

impl Toolbox {
    pub fn new(scope: ToolContext) -> Self {
        Self { scope: Arc::new(scope), has_background_jobs: false }
    }

    /// Lets commands run in the background. Calls must then be run with
    /// [`PreparedCall::run_or_start`].
    pub fn with_background_jobs(self) -> Self {
        Self { has_background_jobs: true, ..self }
    }

    /// The tools that the agent has, always in the same order.
    pub fn specs(&self) -> Vec<ToolSpec> {
        let grant = Grant::new(&self.scope.limit);
        let describe = |tool: Tool| {
            let mut spec = tool.spec(&self.scope.skills);
            if let Some(only) = grant.only(tool) {
                spec.description += &format!("\n{}", only.notice());
            }
            if tool == Tool::Bash {
                for notice in self.shell_notices() {
                    spec.description += &format!("\n{notice}");
                }
            }
            spec
        };
        self.tools().into_iter().map(describe).collect()
    }

    /// What the agent should know about the limits on its commands.
    pub fn shell_notices(&self) -> Vec<String> {
        let is_isolated = self.scope.sandbox.iter().any(Sandbox::replaces_asking);
        let permission = match (self.scope.limit.read_only, is_isolated) {
            (true, true) => bash::CHANGES_ARE_DROPPED,
            (true, false) => bash::READ_ONLY,
            (false, true) => bash::RUNS_UNASKED,
            (false, false) => bash::MAY_ASK,
        };
        let sandbox = self.scope.sandbox.as_ref().and_then(Sandbox::notice);
        [permission.to_owned()].into_iter().chain(sandbox).collect()
    }

    /// Checks a call without running it. The check depends on the files as they are now, so prepare
    /// each call just before it is to run.
    pub async fn prepare(&self, name: &str, input: &Value) -> PreparedCall {
        let subject = Tool::listed_as(name).map(|tool| tool.aim(input)).unwrap_or_default();
        let (toolbox, name, input) = (self.clone(), name.to_owned(), input.clone());
        let plan = blocking(move || toolbox.plan(toolbox.find(&name)?, &input)).await;
        PreparedCall {
            subject,
            plan: plan.map_err(|why| text::cut_middle(&why, REFUSAL_LIMIT).into_owned()),
        }
    }

    /// Replaces the known secrets in a tool's output, so that a model may see it.
    pub fn redact(&self, output: ToolOutput) -> ToolOutput {
        ToolOutput { text: (self.scope.redact)(output.text), ..output }
    }

    /// Refuses to overwrite a secret with [`REDACTED`]. A model that has read a file with a secret
    /// in it would otherwise write that placeholder back.
    fn refuse_redacted(&self, content: &str, place: &ResolvedPath) -> Result<(), String> {
        let hides_secret = |old: Vec<u8>| {
            let old = text::decode(&old).into_owned();
            (self.scope.redact)(old.clone()) != old
        };
        if content.contains(REDACTED) && read::load(place).is_ok_and(hides_secret) {
            return Err(format!(
                "`{}` holds a secret that you were shown as {REDACTED}, and this would overwrite \
                 it. Use Edit on the text around it.",
                place.shown
            ));
        }
        Ok(())
    }

    fn tools(&self) -> Vec<Tool> {
        let on_offer = |tool: &Tool| match tool {
            Tool::Skill => !self.scope.skills.is_empty(),
            Tool::Memory => self.scope.memory.is_some(),
            Tool::Read
            | Tool::Write
            | Tool::Edit
            | Tool::Glob
            | Tool::Grep
            | Tool::Bash
            | Tool::WebFetch => true,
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

    fn plan(&self, tool: Tool, input: &Value) -> Result<Plan, String> {
        let args = &Args::new(input)?;
        let fence = PathPolicy::new(&self.scope)?;
        let subject = args.text(tool.subject())?;
        let mut question = None;
        let work = match tool {
            Tool::Read => {
                let place = fence.admit(tool, subject)?;
                let offset = args.number("offset")?.unwrap_or(1);
                let limit = args.number("limit")?;
                question = Question::about_file(tool, &place, &fence);
                Work::text(move |_| read::read(&place, offset, limit))
            }
            Tool::Write | Tool::Edit => {
                let place = fence.admit(tool, subject)?;
                // Changing a secret file needs permission too. An edit can test a guess at its
                // content, or remove the line by which it is recognized as a secret.
                question = Question::about_file(tool, &place, &fence);
                let change = if tool == Tool::Write {
                    let content = args.text("content")?;
                    self.refuse_redacted(content, &place)?;
                    Change::Write { content: content.into() }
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
                question = fence.ask_rule(tool, &glob.folder).map(Question::by_rule);
                Work::text(move |cancel| glob.run(&fence, cancel))
            }
            Tool::Grep => {
                let grep = Grep::new(args, &fence)?;
                question = fence.ask_rule(tool, &grep.start).map(Question::by_rule);
                Work::text(move |cancel| grep.run(&fence, cancel))
            }
            Tool::Bash => {
                let is_background = args.flag("run_in_background")?;
                if is_background && !self.has_background_jobs {
                    return Err(NO_BACKGROUND.to_owned());
                }
                let bash::Judgement { question: asked, is_plain, privilege, hidden } =
                    bash::judge(subject, &self.scope, &fence)?;
                question = asked;
                let shell = Shell {
                    input: None,
                    command: subject.into(),
                    cwd: fence.cwd.clone(),
                    env: self.scope.env.clone(),
                    // Without isolation, a read-only `ls` must not be a program that the agent
                    // wrote.
                    programs: if is_plain && !fence.is_isolated {
                        Vec::new()
                    } else {
                        project_programs(&fence.workspace, &fence.cwd)
                    },
                    lifetime: if is_background { Lifetime::Background } else { timeout(args)? },
                    sandbox: self
                        .scope
                        .sandbox
                        .clone()
                        .map(|sandbox| (sandbox.hiding(hidden), privilege)),
                };
                Work::Shell {
                    shell: Box::new(shell),
                    reaches_out: !is_plain && privilege > Privilege::Minimal,
                    preparation: self.scope.preparation.clone().filter(|_| !is_plain),
                    filter: Box::new(PatchFilter::of_step(&fence)),
                }
            }
            Tool::WebFetch => {
                let fetch = Fetch::new(subject, fence)?;
                question = fetch.question();
                Work::Fetch(Box::new(fetch))
            }
            Tool::Skill => {
                let (text, asked) = self.skill(subject, &fence)?;
                question = asked;
                Work::text(|_| Ok(text))
            }
            Tool::Memory => {
                let request = memory::Request::new(&self.scope, args, &fence)?;
                Work::text(|_| request.run())
            }
        };
        let question = self.check_arguments(tool.name(), input)?.or(question);
        Ok(Plan { tool, question, work })
    }

    /// Applies the deny and ask rules that are about a whole tool, or about one of its arguments.
    /// The error is the refusal.
    pub(super) fn check_arguments(
        &self,
        tool: &str,
        input: &Value,
    ) -> Result<Option<Question>, String> {
        let rules = &self.scope.rules;
        let grant = Grant::new(&self.scope.limit);
        let covers = |rule: &&Rule| rule.names(tool) && rule.covers_arguments(input);
        match rules.denied().iter().chain(&grant.denied).find(covers) {
            Some(rule) => Err(rule.refusal("this call")),
            None => Ok(rules.asked().iter().find(covers).map(Question::by_rule)),
        }
    }

    /// A skill's text, and the question that an ask rule raises about it.
    fn skill(&self, name: &str, fence: &PathPolicy) -> Result<(String, Option<Question>), String> {
        let skills = &self.scope.skills;
        let Some(skill) = skills.iter().find(|skill| skill.name.eq_ignore_ascii_case(name)) else {
            let names: Vec<_> = skills.iter().map(|skill| skill.name.as_str()).collect();
            return Err(format!("There is no skill `{name}`. Use one of {}.", names.join(", ")));
        };
        let name = &skill.name;
        let covers = |rule: &&Rule| rule.is_for(Tool::Skill) && rule.covers_name(name);
        if let Some(rule) = fence.deny.iter().find(covers) {
            return Err(rule.refusal("this skill"));
        }
        match fence.grant.only(Tool::Skill) {
            Some(only) if !only.admits(|rule| rule.covers_name(name)) => Err(only.notice()),
            _ => Ok((read::skill(skill), fence.ask.iter().find(covers).map(Question::by_rule))),
        }
    }
}

/// How long a command may run.
fn timeout(args: &Args<'_>) -> Result<Lifetime, String> {
    Ok(Lifetime::Limited(match args.number("timeout")? {
        None | Some(0) => TIMEOUT,
        Some(millis) => Duration::from_millis(millis as u64).min(TIMEOUT_LIMIT),
    }))
}
