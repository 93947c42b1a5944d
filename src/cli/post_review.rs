//! `post-review`: posts the findings of a finished review on its pull request.

use std::collections::BTreeSet;

use super::{Error, Global, Result, note, print};
use crate::forge::{GitHub, PostedReview, Reference};
use crate::project::{self, Project};
use crate::report;
use crate::store::RunId;
use crate::text::count;

#[derive(clap::Args)]
pub struct Args {
    /// The run's id, or the start of it [default: the latest]
    run: Option<String>,
}

pub(super) fn run(global: &Global, args: Args) -> Result {
    let (project, id) = global.find_run(args.run.as_deref())?;
    print(post(&project, &id)?)
}

/// Posts the review unless it is there already, says which it was, and returns its address.
pub(super) fn post(project: &Project, id: &RunId) -> Result<String> {
    let run = project.journal()?.replay(id)?;
    let request = run.review_target.as_ref().and_then(|target| target.pull_request.as_ref());
    let Some(reference) = request.and_then(|request| Reference::from_url(&request.url)) else {
        return Err(Error::usage(format!("run {id} is not a review of a pull request"))
            .hint("start one with `harness-tui run --team review-team '#NUMBER'`"));
    };
    // A reviewer may give a path from the project's folder, or from the top of the repository.
    let repo = project.repo()?;
    let reviewed = run.workspace.start().and_then(|commit| repo.files(commit).ok());
    let files: BTreeSet<_> = reviewed.into_iter().flatten().collect();
    let locate = |file: &str| {
        let file = file.trim_start_matches("./");
        let in_project = repo.project_prefix().join(file).display().to_string();
        if files.contains(&in_project) { in_project } else { file.to_owned() }
    };
    let Some(review) = report::pull_request_review(id, &run, locate) else {
        return Err(Error::usage(format!("run {id} has no finished review to post"))
            .hint(format!("`harness-tui show {id}` says where it stands")));
    };
    let posted = GitHub::new(reference.repository.clone()).post_review(reference.number, &review);
    let retry = format!("the findings are kept, and `harness-tui post-review {id}` tries again");
    match posted.map_err(|cause| Error::from(project::Error::from(cause)).hint(retry))? {
        PostedReview::New { url, line_comments } => {
            let comments = count(line_comments, "line comment");
            note(format_args!("posted the review on {reference}, with {comments}"));
            Ok(url)
        }
        PostedReview::Existing { url } => {
            note(format_args!("{reference} has this review already, so nothing was posted"));
            Ok(url)
        }
    }
}
