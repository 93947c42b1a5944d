//! Has a model rewrite statements, so that they name the interface that the hidden tests need.
//!
//! The model sees the commit message and the changes to the tests. It is never shown the fix, so it
//! can't give that away.

use std::path::Path;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::{has_unedited_statement, replace_file};
use crate::engine::Route;
use crate::eval::Task;
use crate::eval::task::STATEMENT_FILE;
use crate::executor::{Question, ask_outside_run};
use crate::markdown::fenced;
use crate::project::redact::Secrets;
use crate::project::run_context::RunContext;
use crate::project::{Project, Result, RunOptions, options};
use crate::store::RunId;
use crate::text::{cut_middle, escape_controls};
use crate::turn::Usage;
use crate::workspace::Repo;

/// The agent's name, by which a script backend finds its turn.
const AGENT: &str = "statement-writer";

const MAX_MESSAGE_BYTES: usize = 8_000;
const MAX_PATCH_BYTES: usize = 60_000;

const SYSTEM_PROMPT: &str = "You write the statement of a programming task, in the style of a good \
    issue. A developer will get your statement and the project as it was before a commit. Their work \
    is then graded by that commit's tests, which they can't see.\n\n\
    Describe the behaviour that is wanted. Name exactly every file, function, type, parameter, option \
    and message that the tests rely on and that the developer couldn't guess. Don't say how to \
    implement the change, even where the commit message does. Don't copy the test cases, and don't \
    mention the tests or the commit. Use no tool, and reply with the statement alone.";

/// Which model rewrites the statements, and for how much. `None` stands for the project's default.
pub struct RewriteOptions {
    pub backend: Option<String>,
    pub model: Option<String>,
    /// No call starts once this much has been spent.
    pub budget_usd: f64,
}

/// What came of rewriting the statements of a task folder.
#[derive(Default)]
pub struct RewriteSummary {
    pub rewritten: usize,
    pub usage: Usage,
    /// Why some statements are still commit messages, if any are. It is redacted.
    pub stopped_because: Option<String>,
}

/// Rewrites statements with one model.
pub struct Rewriter {
    context: Arc<RunContext>,
    repo: Repo,
    route: Route,
    budget_usd: f64,
}

impl Rewriter {
    /// Fails if no backend is chosen, or the chosen one is unknown. It spends nothing.
    pub fn new(project: &Project, options: RewriteOptions) -> Result<Self> {
        let RewriteOptions { backend, model, budget_usd } = options;
        let flags = RunOptions { headless: true, backend, model, ..RunOptions::default() };
        let settings = options::settings(project, &flags, None)?;
        let rules = options::rules(project, &flags, &settings)?;
        let secrets = Secrets::of(&project.catalog.config);
        let repo = project.repo()?;
        let context =
            RunContext::new(project.clone(), RunId::random(), Some(repo.clone()), rules, secrets);
        let route =
            Route { agent: AGENT.to_owned(), backend: settings.backend, model: settings.model };
        Ok(Self { context: Arc::new(context), repo, route, budget_usd })
    }

    pub fn backend(&self) -> &str {
        &self.route.backend
    }

    /// Rewrites each statement in `folder` that is still the one made from its commit message. It
    /// blocks, and must be called on a blocking thread of a tokio runtime.
    pub fn rewrite_all(
        &self,
        folder: &Path,
        cancel: &CancellationToken,
        on_start: &dyn Fn(&Task),
    ) -> Result<RewriteSummary> {
        let project = &self.context.project;
        let mut summary = RewriteSummary::default();
        for task in Task::load_existing(folder)? {
            if !has_unedited_statement(project, &task)? {
                continue;
            }
            summary.stopped_because = self.spending_limit(&summary.usage);
            if summary.stopped_because.is_some() || cancel.is_cancelled() {
                break;
            }
            on_start(&task);
            let asking =
                ask_outside_run(self.context.clone(), None, self.question(&task)?, cancel.clone());
            let (reply, spent) = Handle::current().block_on(asking);
            summary.usage += spent;
            let text = match reply {
                Ok(text) if !text.trim().is_empty() => self.context.secrets.redact(text),
                failed => {
                    let cause = failed.err().map(|failure| project.redact(failure.to_string()));
                    summary.stopped_because =
                        cause.or(Some("the model's reply is empty".to_owned()));
                    break;
                }
            };
            // The user may have edited the statement while the model was working.
            let task_folder = folder.join(&task.id);
            if Task::load(&task_folder, task.id.clone())? == task {
                let text = format!("{}\n", escape_controls(text.replace("\r\n", "\n").trim()));
                replace_file(&task_folder, STATEMENT_FILE, &text)?;
                summary.rewritten += 1;
            }
        }
        Ok(summary)
    }

    /// Returns why no further call may start after `spent`, if that is so.
    fn spending_limit(&self, spent: &Usage) -> Option<String> {
        match spent.cost() {
            None => Some(
                "the model has no known price, so the budget can't be kept. Set one under [prices] in the config"
                    .to_owned(),
            ),
            Some(usd) if usd >= self.budget_usd => {
                Some(format!("the budget of ${} is used up. Raise it with --budget", self.budget_usd))
            }
            Some(_) => None,
        }
    }

    fn question(&self, task: &Task) -> Result<Question> {
        let owner = self.context.run.as_str();
        let parent = self.repo.snapshot_ref(&task.parent, owner)?;
        let solution = self.repo.snapshot_ref(&task.solution, owner)?;
        let with_tests =
            self.repo.commit_only_files(&parent, &solution, &task.hidden_tests, owner)?;
        let patch = self.context.project.patch_for_model(&self.repo, &parent, &with_tests)?;
        let prompt = format!(
            "## The commit message\n\n{}\n\n## The commit's changes to the tests\n\n{}",
            fenced("", &cut_middle(&task.statement, MAX_MESSAGE_BYTES)),
            fenced("diff", &cut_middle(&self.context.secrets.redact(patch), MAX_PATCH_BYTES)),
        );
        let system = SYSTEM_PROMPT.to_owned();
        Ok(Question { route: self.route.clone(), system, prompt, files: parent })
    }
}

impl Drop for Rewriter {
    fn drop(&mut self) {
        // If this fails, a few small commits stay in the private repository.
        let _ = self.repo.forget(self.context.run.as_str());
    }
}
