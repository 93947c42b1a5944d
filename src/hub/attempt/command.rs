//! The commands that the hub itself runs in an attempt: checks, gates, stand-ins and the set-up.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::{Attempt, Result, blocking};
use crate::engine::{Change, News, Outcome};
use crate::hub::consensus::Survey;
use crate::hub::order::Footing;
use crate::hub::site::Site;
use crate::text::cut_middle;
use crate::tools::sandbox;
use crate::tools::shell::{self, Exit, Ran, Shell};
use crate::turn::{Activity, Failure};

/// For the check, the set-up and a team's commands, unless the config says otherwise.
pub const COMMAND_TIMEOUT: Duration = Duration::from_secs(30 * 60);

impl Attempt {
    pub(super) async fn gate(
        &self,
        check: Option<&str>,
        survey: Survey,
        site: Arc<Site>,
    ) -> Result<(Outcome, Option<Change>)> {
        let outcome = match check {
            Some(command) => self.command(command, None, &site).await?,
            None => Outcome::Checked { output: String::new(), error: None },
        };
        // In place, what the check has written is part of what the validators see.
        let change = self.record_in_place(site.clone()).await?;
        let commit = change.as_ref().map_or(&site.seat.commit, |change| &change.after).clone();
        let crew = self.crew.clone();
        let take = move || Ok(survey.take(&site.repo, commit, &crew.secrets)?);
        self.tell(News::Surveyed(blocking(take).await?)).await;
        Ok((outcome, change))
    }

    async fn record_in_place(&self, site: Arc<Site>) -> Result<Option<Change>> {
        match site.worktree {
            Some(_) => Ok(None),
            None => self.record(site).await.map(Some),
        }
    }

    pub(super) async fn stand_in(
        &self,
        command: &str,
        input: &str,
        site: Arc<Site>,
    ) -> Result<(Outcome, Option<Change>)> {
        let outcome = self.command(command, Some(input), &site).await?;
        let change = self.record_in_place(site).await?;
        Ok((outcome, change.filter(|change| !change.files.is_empty())))
    }

    pub(super) async fn command(
        &self,
        command: &str,
        input: Option<&str>,
        site: &Arc<Site>,
    ) -> Result<Outcome> {
        if let Some(output) = self.set_up(site).await? {
            return Ok(Outcome::Checked {
                output,
                error: Some("the set-up command failed".to_owned()),
            });
        }
        let (sender, mut printed) = mpsc::unbounded_channel();
        let show = async {
            while let Some(text) = printed.recv().await {
                self.link.show(Activity::Text { text }).await;
            }
        };
        let (Ran { exit, output, .. }, ()) =
            tokio::join!(self.shell(command, input, site, Some(sender)), show);
        match exit {
            Exit::Cancelled => Err(Failure::Cancelled),
            exit => Ok(Outcome::Checked {
                output,
                error: (!exit.success()).then(|| format!("`{command}`: {exit}")),
            }),
        }
    }

    /// Gives back what the command printed, if it failed on a tree that agents have changed.
    pub(super) async fn set_up(&self, site: &Arc<Site>) -> Result<Option<String>> {
        let Some(command) = &self.crew.project.catalog.config.workspace.setup else {
            return Ok(None);
        };
        let (here, setup) = (site.clone(), command.clone());
        if !blocking(move || {
            Ok(here.worktree.as_ref().is_some_and(|tree| tree.needs_setup(&setup)))
        })
        .await?
        {
            return Ok(None);
        }
        let call = format!("setup-{}", self.order.number);
        self.link
            .show(Activity::ToolStarted {
                call: call.clone(),
                tool: "Setup".into(),
                subject: command.clone(),
            })
            .await;
        let Ran { exit, output, .. } = self.shell(command, None, site, None).await;
        let failed = !exit.success();
        self.link
            .show(Activity::ToolEnded { call, output: output.clone(), failed, edit: None })
            .await;

        let report = format!("`{command}`: {exit}\n{}", cut_middle(output.trim_end(), 1_500));
        match (exit, &self.order.footing) {
            (Exit::Cancelled, _) => Err(Failure::Cancelled),
            (_, Footing::Worktree { untouched: true, .. }) if failed => {
                Err(Failure::Setup(format!(
                    "the set-up command fails on the untouched project; mend `workspace.setup` in the config. {report}"
                )))
            }
            _ if failed => Ok(Some(report)),
            _ => {
                let (site, command) = (site.clone(), command.clone());
                blocking(move || {
                    Ok(site.worktree.iter().try_for_each(|tree| tree.setup_done(&command))?)
                })
                .await?;
                Ok(None)
            }
        }
    }

    async fn shell(
        &self,
        command: &str,
        input: Option<&str>,
        site: &Site,
        printed: Option<mpsc::UnboundedSender<String>>,
    ) -> Ran {
        let (cwd, env) = (site.seat.folder.clone(), self.env(Some(site)));
        let timeout = self.crew.project.catalog.config.command_timeout.unwrap_or(COMMAND_TIMEOUT);
        let (command, input) = (command.to_owned(), input.map(str::to_owned));
        let shell = Shell { command, input, cwd, env, timeout, sandbox: self.sandbox(&site.root) };
        let ran = shell::run(shell, self.link.cancel(), printed).await;
        if let Some(denial) = &ran.denial {
            self.link.notice(sandbox::remark(denial)).await;
        }
        Ran { output: ran.explained(), ..ran }
    }
}
