//! The tools that one step has, and how their calls are checked.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::args::Args;
use super::call::{
    CallPlan, CallWork, MAX_TIMEOUT, PermissionQuestion, PreparedCall, ToolOutput, blocking,
};
use super::files::edit::{self, Change};
use super::files::path_policy::{PathPolicy, ResolvedPath};
use super::files::read;
use super::files::search::{Glob, Grep};
use super::shell::{Lifetime, Shell};
use super::spec::ToolSpec;
use super::web::fetch::Fetch;
use super::{PatchFilter, REDACTED, ToolContext, bash, memory};
use crate::environment::project_bin_folders;
use crate::permissions::{Grant, Rule, Tool};
use crate::sandbox::{GITHUB_TOKEN_VARIABLES, Privilege, Sandbox};
use crate::text;

const TIMEOUT: Duration = Duration::from_secs(120);
/// The length at which a refusal is cut. It may quote the call's arguments, which can be of any
/// length.
const MAX_REFUSAL_BYTES: usize = 2000;
const NO_BACKGROUND: &str =
    "Nothing outlives its call. Start it with `&` and use it in one command.";

/// The built-in tools of one step. It lists them for the model, and checks each call against the
/// rules.
#[derive(Clone)]
pub struct Toolbox {
    pub(super) context: Arc<ToolContext>,
    has_background_jobs: bool,
}

impl Toolbox {
    pub fn new(context: ToolContext) -> Self {
        Self { context: Arc::new(context), has_background_jobs: false }
    }

    /// Lets commands run in the background. Calls must then be run with
    /// [`PreparedCall::run_or_start`].
    pub fn with_background_jobs(self) -> Self {
        Self { has_background_jobs: true, ..self }
    }

    /// The tools that the agent has, always in the same order.
    pub fn specs(&self) -> Vec<ToolSpec> {
        let grant = Grant::new(&self.context.limit);
        let describe = |tool: Tool| {
            let mut spec = tool.spec(&self.context.skills);
            if let Some(only) = grant.partial(tool) {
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
        let is_isolated = self.context.sandbox.iter().any(Sandbox::runs_without_asking);
        let permission = match (self.context.limit.read_only, is_isolated) {
            (true, true) => bash::CHANGES_ARE_DROPPED,
            (true, false) => bash::READ_ONLY,
            (false, true) => bash::RUNS_UNASKED,
            (false, false) => bash::MAY_ASK,
        };
        let sandbox = self.context.sandbox.as_ref().and_then(Sandbox::notice);
        [permission.to_owned()].into_iter().chain(sandbox).collect()
    }

    /// Checks a call without running it. The check depends on the files as they are now, so prepare
    /// each call just before it is to run.
    pub async fn prepare(&self, name: &str, input: &Value) -> PreparedCall {
        let subject =
            Tool::from_name(name).map(|tool| tool.describe_subject(input)).unwrap_or_default();
        let (toolbox, name, input) = (self.clone(), name.to_owned(), input.clone());
        let plan = blocking(move || toolbox.plan(toolbox.find(&name)?, &input)).await;
        PreparedCall {
            subject,
            plan: plan.map_err(|why| text::cut_middle(&why, MAX_REFUSAL_BYTES).into_owned()),
        }
    }

    /// Replaces the known secrets in a tool's output, so that a model may see it.
    pub fn redact(&self, output: ToolOutput) -> ToolOutput {
        ToolOutput { text: (self.context.redact)(output.text), ..output }
    }

    /// Refuses to overwrite a secret with [`REDACTED`]. A model that has read a file with a secret
    /// in it would otherwise write that placeholder back.
    fn refuse_redacted(&self, content: &str, resolved: &ResolvedPath) -> Result<(), String> {
        let hides_secret = |old: Vec<u8>| {
            let old = text::decode(&old).into_owned();
            (self.context.redact)(old.clone()) != old
        };
        if content.contains(REDACTED) && read::load(resolved).is_ok_and(hides_secret) {
            return Err(format!(
                "`{}` holds a secret that you were shown as {REDACTED}, and this would overwrite \
                 it. Use Edit on the text around it.",
                resolved.shown
            ));
        }
        Ok(())
    }

    fn tools(&self) -> Vec<Tool> {
        let on_offer = |tool: &Tool| match tool {
            Tool::Skill => !self.context.skills.is_empty(),
            Tool::Memory => self.context.memory.is_some(),
            Tool::Read
            | Tool::Write
            | Tool::Edit
            | Tool::Glob
            | Tool::Grep
            | Tool::Bash
            | Tool::WebFetch => true,
        };
        Grant::new(&self.context.limit).tools().filter(on_offer).collect()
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

    fn plan(&self, tool: Tool, input: &Value) -> Result<CallPlan, String> {
        let args = &Args::new(input)?;
        let policy = PathPolicy::new(&self.context)?;
        let subject = args.text(tool.subject())?;
        let mut question = None;
        let work = match tool {
            Tool::Read => {
                let resolved = policy.check_access(tool, subject)?;
                let offset = args.number("offset")?.unwrap_or(1);
                let limit = args.number("limit")?;
                question = PermissionQuestion::about_file(tool, &resolved, &policy);
                CallWork::Files(Box::new(move |_| read::read(&resolved, offset, limit)))
            }
            Tool::Write | Tool::Edit => {
                let resolved = policy.check_access(tool, subject)?;
                // Changing a secret file needs permission too. An edit can test a guess at its
                // content, or remove the line by which it is recognized as a secret.
                question = PermissionQuestion::about_file(tool, &resolved, &policy);
                let change = if tool == Tool::Write {
                    let content = args.text("content")?;
                    self.refuse_redacted(content, &resolved)?;
                    Change::Write { content: content.into() }
                } else {
                    let (old, new) = (args.text("old_string")?, args.text("new_string")?);
                    Change::Edit {
                        old: old.into(),
                        new: new.into(),
                        all: args.flag("replace_all")?,
                    }
                };
                CallWork::Files(Box::new(move |_| {
                    edit::apply(&change, &resolved, &policy.workspace)
                }))
            }
            Tool::Glob => {
                let glob = Glob::new(args, &policy)?;
                question = policy.ask_rule(tool, &glob.folder).map(PermissionQuestion::by_rule);
                CallWork::text(move |cancel| glob.run(&policy, cancel))
            }
            Tool::Grep => {
                let grep = Grep::new(args, &policy)?;
                question = policy.ask_rule(tool, &grep.start).map(PermissionQuestion::by_rule);
                CallWork::text(move |cancel| grep.run(&policy, cancel))
            }
            Tool::Bash => {
                let is_background = args.flag("run_in_background")?;
                if is_background && !self.has_background_jobs {
                    return Err(NO_BACKGROUND.to_owned());
                }
                let bash::Judgement { question: asked, is_read_only, privilege, hidden } =
                    bash::judge(subject, &self.context, &policy)?;
                question = asked;
                let mut env = self.context.env.clone();
                // A sandbox removes every secret variable, and the user may have turned it off.
                if self.context.sandbox.is_none() {
                    env.extend(GITHUB_TOKEN_VARIABLES.map(|name| (name.to_owned(), None)));
                }
                let shell = Shell {
                    input: None,
                    command: subject.into(),
                    cwd: policy.cwd.clone(),
                    env,
                    // Without isolation, a read-only `ls` must not be a program that the agent
                    // wrote.
                    path_folders: if is_read_only && !policy.is_isolated {
                        Vec::new()
                    } else {
                        project_bin_folders(&policy.workspace, &policy.cwd)
                    },
                    lifetime: if is_background { Lifetime::Background } else { timeout(args)? },
                    sandbox: self
                        .context
                        .sandbox
                        .clone()
                        .map(|sandbox| (sandbox.hiding(hidden), privilege)),
                };
                CallWork::Shell {
                    shell: Box::new(shell),
                    has_external_effects: !is_read_only && privilege > Privilege::Minimal,
                    preparation: if is_read_only { None } else { self.context.preparation.clone() },
                    filter: Box::new(PatchFilter::of_step(&policy)),
                }
            }
            Tool::WebFetch => {
                let fetch = Fetch::new(subject, policy)?;
                question = fetch.question();
                CallWork::Fetch(Box::new(fetch))
            }
            Tool::Skill => {
                let (text, asked) = self.skill(subject, &policy)?;
                question = asked;
                CallWork::text(|_| Ok(text))
            }
            Tool::Memory => {
                let request = memory::MemoryRequest::new(&self.context, args, &policy)?;
                CallWork::text(|_| request.run())
            }
        };
        let question = self.check_arguments(tool.name(), input)?.or(question);
        Ok(CallPlan { tool, question, work })
    }

    /// Applies the deny and ask rules that are about a whole tool, or about one of its arguments.
    /// The error is the refusal.
    pub(super) fn check_arguments(
        &self,
        tool: &str,
        input: &Value,
    ) -> Result<Option<PermissionQuestion>, String> {
        let rules = &self.context.rules;
        let grant = Grant::new(&self.context.limit);
        let covers = |rule: &&Rule| rule.is_for_name(tool) && rule.covers_arguments(input);
        match rules.deny_rules().iter().chain(&grant.denied).find(covers) {
            Some(rule) => Err(rule.refusal("this call")),
            None => Ok(rules.ask_rules().iter().find(covers).map(PermissionQuestion::by_rule)),
        }
    }

    /// A skill's text, and the question that an ask rule raises about it.
    fn skill(
        &self,
        name: &str,
        policy: &PathPolicy,
    ) -> Result<(String, Option<PermissionQuestion>), String> {
        let skills = &self.context.skills;
        let Some(skill) = skills.iter().find(|skill| skill.name.eq_ignore_ascii_case(name)) else {
            let names: Vec<_> = skills.iter().map(|skill| skill.name.as_str()).collect();
            return Err(format!("There is no skill `{name}`. Use one of {}.", names.join(", ")));
        };
        let name = &skill.name;
        let covers = |rule: &&Rule| rule.is_for(Tool::Skill) && rule.covers_name(name);
        if let Some(rule) = policy.deny.iter().find(covers) {
            return Err(rule.refusal("this skill"));
        }
        match policy.grant.partial(Tool::Skill) {
            Some(only) if !only.admits(|rule| rule.covers_name(name)) => Err(only.notice()),
            _ => Ok((
                read::skill(skill),
                policy.ask.iter().find(covers).map(PermissionQuestion::by_rule),
            )),
        }
    }
}

/// How long a command may run.
fn timeout(args: &Args<'_>) -> Result<Lifetime, String> {
    Ok(Lifetime::Limited(match args.number("timeout")? {
        None | Some(0) => TIMEOUT,
        Some(millis) => Duration::from_millis(millis as u64).min(MAX_TIMEOUT),
    }))
}
