//! Decides what leaves this machine for a host, and sends it. These functions block.

use std::fs;
use std::os::unix::fs::PermissionsExt as _;
use std::path::Path;

use crate::config::SharedSettings;
use crate::engine::Run;
use crate::hub::ClientRole;
use crate::hub::new_run::{NewRun, ResolvedRun, Task};
use crate::hub::remote::host_link::HostLink;
use crate::hub::remote::hosted::file_error;
use crate::hub::remote::protocol::{Request, SentFile, StartRequest};
use crate::project::options::parse_rules;
use crate::project::{Attachment, Error, Project, Result, Start};
use crate::store::RunId;
use crate::text::list;
use crate::turn::{Commit, Content};
use crate::workspace::{PinnedCommit, Repo};

/// The most bytes that the files beside a snapshot may have together.
const MAX_SENT_BYTES: u64 = 64 << 20;

/// Everything that a host needs in order to start a run.
pub(super) struct Upload {
    pub request: StartRequest,
    repo: Repo,
    /// The commits that the run starts from.
    commits: Vec<Commit>,
    files: Vec<(SentFile, Vec<u8>)>,
}

impl Upload {
    /// Resolves a new run, and takes its snapshot without the files that the host must not get.
    pub fn prepare(project: &Project, host: &str, new: NewRun, role: ClientRole) -> Result<Self> {
        let repo = project.repo_for_host(host)?;
        if let Task::Text(content) = &new.task {
            ensure_no_secret_attached(&repo, host, content)?;
        }
        let mut run = ResolvedRun::new(project, new)?;
        if run.start == Start::InPlace || run.review_base.is_some() {
            return Err(Error::Usage(
                "a run in place, and a review of a branch or a pull request, need your own checkout \
                 and its history; leave out --on"
                    .to_owned(),
            ));
        }
        run.take_snapshot(&repo, &parse_rules(&project.catalog.config.permissions)?)?;
        let ResolvedRun { mut input, start, .. } = run;
        input.options.host = None;

        let mut commits: Vec<_> = [input.workspace.base(), input.workspace.start()]
            .into_iter()
            .flatten()
            .cloned()
            .collect();
        if let Start::Run(earlier) = &start {
            ensure_sendable(project, &repo, host, earlier, &commits)?;
        }
        let checkout = match commits.first().filter(|_| start == Start::Snapshot) {
            Some(snapshot) => snapshot.clone(),
            None => repo.snapshot(&format!("{}/checkout", input.id))?,
        };
        commits.push(checkout.clone());
        let files = read_files(&repo, host, &checkout)?;
        input.notices.extend(unsent_copies_notice(&repo, &checkout, &files)?);

        let catalog = &project.catalog;
        for glob in &catalog.host(host).map_err(Error::Usage)?.send {
            if !repo.has_files_matching(glob)? {
                input.notices.push(format!("`{glob}` in hosts.{host}.send matches no file"));
            }
        }
        let skills = input
            .agents
            .iter()
            .flat_map(|agent| agent.skills.iter().chain(&agent.skills_on_demand));
        let request = StartRequest {
            skills: skills.filter(|name| catalog.has_skill(name)).cloned().collect(),
            settings: shared_settings(project, &repo, &checkout)?,
            excludes: repo.user_excludes(),
            is_trusted: catalog.untrusted().is_none(),
            input,
            checkout,
            role,
        };
        Ok(Self { request, repo, commits, files })
    }

    /// Sends the run to a host that has the commit `known`.
    pub fn send(&self, link: &HostLink, known: Option<Commit>) -> Result<()> {
        send_commits(link, &self.repo, &self.request.input.id, &self.commits, known.as_slice())?;
        for (file, contents) in &self.files {
            link.send_with_payload(Request::File(file.clone()), contents.clone());
        }
        link.send(Request::Start(Box::new(self.request.clone())));
        Ok(())
    }
}

/// Sends what a host with the `known` commits lacks of the `wanted` ones.
pub(super) fn send_commits(
    link: &HostLink,
    repo: &Repo,
    run: &RunId,
    wanted: &[Commit],
    known: &[Commit],
) -> Result<()> {
    let pin = |commit: &Commit| PinnedCommit { name: "sent".to_owned(), commit: commit.clone() };
    let request = Request::Commits { run: run.clone(), pins: wanted.iter().map(pin).collect() };
    link.send_with_payload(request, repo.pack(wanted, known)?);
    Ok(())
}

/// Sends the project's present settings, so that a correction takes effect when the run is resumed.
pub(super) fn send_settings(
    link: &HostLink,
    project: &Project,
    host: &str,
    run: &Run,
) -> Result<()> {
    // The config may have changed since the operator gave the command.
    if let (Some(base), Ok(())) = (run.workspace.base(), project.ensure_valid_and_trusted()) {
        let settings = shared_settings(project, &project.repo_for_host(host)?, base)?;
        link.send(Request::Settings(Box::new(settings)));
    }
    Ok(())
}

fn shared_settings(project: &Project, repo: &Repo, snapshot: &Commit) -> Result<SharedSettings> {
    let mut settings = SharedSettings::of(&project.catalog);
    // A file beside the snapshot reaches the worktrees there as a copy.
    let up = "../".repeat(repo.project_prefix().iter().count());
    let files = repo.files_to_send_beside(snapshot)?.into_iter();
    settings
        .workspace
        .copy
        .extend(files.map(|path| up.clone() + &globset::escape(&path.to_string_lossy())));
    Ok(settings)
}

/// Fails if a task or a message has a file attached that the host must not get.
pub(super) fn ensure_no_secret_attached(repo: &Repo, host: &str, content: &Content) -> Result<()> {
    let is_secret = |(name, text): &(&str, &str)| {
        repo.withholds(&repo.project_prefix().join(name), text.as_bytes())
    };
    match Attachment::text_files_in(content).find(is_secret) {
        None => Ok(()),
        Some((name, _)) => Err(Error::Usage(format!(
            "nothing was sent to {host}, because the attached file {name} looks like a secret. \
             Leave it out, or name it in hosts.{host}.send"
        ))),
    }
}

/// Fails if an earlier run's result has files that the host must not get.
fn ensure_sendable(
    project: &Project,
    repo: &Repo,
    host: &str,
    earlier: &RunId,
    commits: &[Commit],
) -> Result<()> {
    if project.layout.remote_run(earlier)?.is_some_and(|remote| remote.host == host) {
        return Ok(());
    }
    match &repo.secrets_in(commits, &[])?[..] {
        [] => Ok(()),
        files => Err(Error::Usage(format!(
            "run {earlier} holds files that look like secrets: {}. Apply it and leave out --from, or \
             name them in hosts.{host}.send",
            project.redact(list(files))
        ))),
    }
}

fn read_files(repo: &Repo, host: &str, snapshot: &Commit) -> Result<Vec<(SentFile, Vec<u8>)>> {
    let mut files = Vec::new();
    let mut bytes = 0;
    for path in repo.files_to_send_beside(snapshot)? {
        let source = repo.top().join(&path);
        let Some(file) = source.metadata().ok().filter(fs::Metadata::is_file) else { continue };
        bytes += file.len();
        if bytes > MAX_SENT_BYTES {
            return Err(Error::Usage(format!(
                "hosts.{host}.send names more than {} MiB of ignored files; let workspace.setup make \
                 such files there",
                MAX_SENT_BYTES >> 20
            )));
        }
        let is_executable = file.permissions().mode() & 0o100 != 0;
        let sent = SentFile { path: path.to_string_lossy().into_owned(), is_executable };
        files.push((sent, fs::read(&source).map_err(file_error(&source))?));
    }
    Ok(files)
}

/// Says which files of `workspace.copy` the host's worktrees will lack.
fn unsent_copies_notice(
    repo: &Repo,
    snapshot: &Commit,
    files: &[(SentFile, Vec<u8>)],
) -> Result<Option<String>> {
    let mut unsent = repo.copied_files();
    if unsent.is_empty() {
        return Ok(None);
    }
    for path in repo.paths_in(snapshot)? {
        unsent.remove(&path);
    }
    for (file, _) in files {
        unsent.remove(Path::new(&file.path));
    }
    let names: Vec<_> = unsent.iter().map(|path| path.display().to_string()).collect();
    Ok((!names.is_empty()).then(|| {
        format!(
            "the host doesn't get these files of workspace.copy: {}. If the run needs one, name it in \
             the host's `send` list",
            list(&names)
        )
    }))
}
