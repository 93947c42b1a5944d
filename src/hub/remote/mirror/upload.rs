//! Decides what leaves this machine for a host, and sends it. These functions block.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};

use crate::config::SharedSettings;
use crate::engine::Run;
use crate::hub::ClientRole;
use crate::hub::new_run::{NewRun, ResolvedRun, Task};
use crate::hub::remote::host_link::HostLink;
use crate::hub::remote::hosted::file_error;
use crate::hub::remote::protocol::{Request, SentFile, StartRequest};
use crate::project::options::parse_rules;
use crate::project::quoted_files::{self, QuotedFile};
use crate::project::{Error, Project, Result, Start};
use crate::store::RunId;
use crate::text::list;
use crate::turn::Commit;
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
            ensure_no_secret_attached(&repo, host, &content.text)?;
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
        let to_send = repo.files_to_send();
        let beside_snapshot = to_send.beside(&checkout)?;
        let files = read_files(&repo, host, &beside_snapshot)?;
        input.notices.extend(unsent_copies_notice(&repo, &checkout, &files)?);

        let catalog = &project.catalog;
        for glob in &catalog.host(host).map_err(Error::Usage)?.send {
            if !to_send.has_match_for(glob)? {
                input.notices.push(format!("`{glob}` in hosts.{host}.send matches no file"));
            }
        }
        let skills = input
            .agents
            .iter()
            .flat_map(|agent| agent.skills.iter().chain(&agent.skills_on_demand));
        let request = StartRequest {
            skills: skills.filter(|name| catalog.has_skill(name)).cloned().collect(),
            settings: shared_settings(project, &repo, &beside_snapshot),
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
        let repo = project.repo_for_host(host)?;
        let settings = shared_settings(project, &repo, &repo.files_to_send().beside(base)?);
        link.send(Request::Settings(Box::new(settings)));
    }
    Ok(())
}

fn shared_settings(
    project: &Project,
    repo: &Repo,
    beside_snapshot: &BTreeSet<PathBuf>,
) -> SharedSettings {
    let mut settings = SharedSettings::of(&project.catalog);
    // A file beside the snapshot reaches the worktrees there as a copy.
    let up = "../".repeat(repo.project_prefix().iter().count());
    let as_glob = |path: &PathBuf| up.clone() + &globset::escape(&path.to_string_lossy());
    settings.workspace.copy.extend(beside_snapshot.iter().map(as_glob));
    settings
}

/// Fails if a task or a message has a likely secret attached, unless the host gets that file anyway.
pub(super) fn ensure_no_secret_attached(repo: &Repo, host: &str, message: &str) -> Result<()> {
    let is_sent = |file: &QuotedFile| repo.files_to_send().has_file(file.name, file.text);
    match quoted_files::secrets_in(message).find(|file| !is_sent(file)) {
        None => Ok(()),
        Some(QuotedFile { name, .. }) => Err(Error::Usage(format!(
            "nothing was sent to {host}, because the attached file {name} looks like a secret. \
             Leave it out, or keep it in the project and name it in hosts.{host}.send"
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

fn read_files(
    repo: &Repo,
    host: &str,
    paths: &BTreeSet<PathBuf>,
) -> Result<Vec<(SentFile, Vec<u8>)>> {
    let mut files = Vec::new();
    let mut bytes = 0;
    for path in paths {
        let source = repo.top().join(path);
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
