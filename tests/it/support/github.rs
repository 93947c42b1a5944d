//! A mock of GitHub that the real `gh` talks to, with real bare repositories behind it.
//!
//! The mock poses as the Enterprise server [`HOST`]. `gh` reaches it through a Unix socket that its
//! config names, so no request leaves the machine. Git reaches the bare repositories through
//! `insteadOf`. The variable `HARNESS_TEST_GH` names the `gh` to use, and `tests/gh.sh` prints one.

mod graphql;
mod http;
mod rest;
mod state;

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::http::Response;
use self::state::{Comment, Issue, State};
pub use self::state::{Job, PullRequest};
use super::sandbox::{Ran, Sandbox};

pub const HOST: &str = "github.test";
pub const REPOSITORY: &str = "acme/widgets";
/// The only token that the mock accepts.
pub const TOKEN: &str = "dummy-gh-0123456789abcdef0123";
/// The account that `gh` is logged in to. It has write access.
pub const VIEWER: &str = "operator";
/// Another account with write access. Every account but these two has read access.
pub const MAINTAINER: &str = "maintainer";

pub struct GitHubMock {
    folder: TempDir,
    project: PathBuf,
    state: Arc<Mutex<State>>,
}

impl GitHubMock {
    /// Starts the mock, logs the sandbox's user in, and puts `gh` on their `PATH`.
    ///
    /// The project gets the remote `origin`, and its branch `main` is pushed there. If the project
    /// isn't a git repository yet, it becomes one, and its files are committed.
    pub fn start(sandbox: &mut Sandbox) -> Self {
        sandbox.env("PATH", &path_with_gh(&sandbox.home()));
        Self::start_in(&sandbox.home(), &sandbox.project())
    }

    /// Like [`Self::start`], for a process that already has this home and `gh` on its `PATH`.
    pub fn start_in(home: &Path, project: &Path) -> Self {
        let folder = TempDir::new().unwrap();
        let state = Arc::new(Mutex::new(State::new(folder.path())));
        let mock = Self { folder, project: project.to_owned(), state };
        let listener = UnixListener::bind(mock.socket()).unwrap();
        let state = Arc::downgrade(&mock.state);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Some(state) = state.upgrade() else { break };
                thread::spawn(move || http::serve(&stream, &state));
            }
        });

        let config = home.join(".config/gh");
        fs::create_dir_all(&config).unwrap();
        // With the version and the list of users, a current `gh` has nothing to migrate.
        let settings = format!("version: \"1\"\nhttp_unix_socket: {}\n", mock.socket().display());
        fs::write(config.join("config.yml"), settings).unwrap();
        let account = json!({"oauth_token": TOKEN});
        let login = json!({"user": VIEWER, "oauth_token": TOKEN, "users": {VIEWER: account}});
        fs::write(config.join("hosts.yml"), json!({HOST: login}).to_string()).unwrap();

        if !project.join(".git").exists() {
            mock.git(&["init", "-q", "-b", "main"]);
            mock.git(&["add", "-A"]);
            mock.git(&["commit", "-q", "--allow-empty", "-m", "Begin"]);
        }
        let rewrite = format!("url.{}/.insteadOf", mock.folder.path().display());
        mock.git(&["config", &rewrite, &format!("https://{HOST}/")]);
        mock.add_remote("origin", REPOSITORY);
        mock
    }

    /// Creates a repository such as a fork, adds it to the project as a remote, and pushes `main`.
    pub fn add_remote(&self, remote: &str, repository: &str) {
        let bare = self.bare_repository(repository);
        self.git(&["init", "-q", "--bare", "-b", "main", bare.to_str().unwrap()]);
        self.git(&["remote", "add", remote, &format!("https://{HOST}/{repository}.git")]);
        self.git(&["push", "-q", "--no-verify", "-u", remote, "main"]);
    }

    /// The folder of the bare repository behind `owner/name`.
    pub fn bare_repository(&self, repository: &str) -> PathBuf {
        self.state().bare_repository(repository)
    }

    /// Runs git in the project, and returns its output.
    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        git(&self.project, args)
    }

    /// The tip of a branch of [`REPOSITORY`], if it has that branch.
    pub fn tip(&self, branch: &str) -> Option<String> {
        self.state().tip(REPOSITORY, branch)
    }

    /// Commits files to a branch of [`REPOSITORY`] as somebody else, and returns the commit. A new
    /// branch starts from `main`.
    pub fn push_as_someone_else(&self, branch: &str, files: &[(&str, &str)]) -> String {
        let clone = TempDir::new().unwrap();
        let start = if self.tip(branch).is_some() { branch } else { "main" };
        let bare = self.bare_repository(REPOSITORY);
        git(clone.path(), &["clone", "-q", "-b", start, bare.to_str().unwrap(), "."]);
        for (path, text) in files {
            let path = clone.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        git(clone.path(), &["add", "-A", "-f"]);
        git(clone.path(), &["commit", "-qm", "Change", "--author=Other <other@example.com>"]);
        git(clone.path(), &["push", "-q", "origin", &format!("HEAD:refs/heads/{branch}")]);
        git(clone.path(), &["rev-parse", "HEAD"])
    }

    /// Opens an issue as the account `reporter`, and returns its number.
    pub fn add_issue(&self, title: &str, body: &str) -> u32 {
        self.state().add(Issue::new("reporter", title, body))
    }

    /// Opens a request from a branch of [`REPOSITORY`] into `main`, and returns its number.
    pub fn add_pull_request(&self, branch: &str, title: &str, body: &str) -> u32 {
        let fields = json!({"head": branch, "base": "main", "title": title, "body": body});
        self.state().open_pull_request("contributor", &fields).unwrap()
    }

    /// Adds a comment to the conversation of an issue or a request. A login that ends in `[bot]`
    /// is an app's.
    pub fn add_comment(&self, number: u32, author: &str, text: &str) {
        let mut state = self.state();
        let comment = state.new_comment(author, text);
        state.issue(number).comments.push(comment);
    }

    /// Adds a review whose state is `APPROVED`, `CHANGES_REQUESTED`, `COMMENTED` or `PENDING`.
    pub fn add_review(&self, number: u32, author: &str, review_state: &str, text: &str) {
        let mut state = self.state();
        let review = Comment { state: review_state.to_owned(), ..state.new_comment(author, text) };
        state.issue(number).reviews.push(review);
    }

    /// Starts a review thread on a line, and returns its id.
    pub fn add_thread(&self, number: u32, author: &str, place: (&str, u32), text: &str) -> String {
        self.state().add_thread(number, author, place, text)
    }

    pub fn reply(&self, thread: &str, author: &str, text: &str) {
        let mut state = self.state();
        let comment = state.new_comment(author, text);
        state.thread(thread).comments.push(comment);
    }

    pub fn resolve(&self, thread: &str) {
        self.state().thread(thread).is_resolved = true;
    }

    /// Replaces the checks of a commit.
    pub fn set_checks(&self, commit: &str, jobs: &[Job]) {
        self.state().set_checks(commit, jobs);
    }

    /// Gives each commit that has no checks yet the jobs that `ci` returns for it, as soon as it
    /// is the head of a request. `ci` gets the bare repository and the commit.
    pub fn run_ci(&self, ci: impl Fn(&Path, &str) -> Vec<Job> + Send + 'static) {
        self.state().ci = Some(Box::new(ci));
    }

    /// Merges a request by fast-forwarding its base branch.
    pub fn merge(&self, number: u32) {
        self.state().merge(number);
    }

    pub fn close(&self, number: u32) {
        self.state().issue(number).is_closed = true;
    }

    /// Answers the next request with `response`, and doesn't carry it out. Several queue up.
    pub fn answer_next_with(&self, response: Response) {
        self.state().planned_responses.push_back(response);
    }

    /// Carries out the next request to create a pull request, and answers it with a server error.
    pub fn lose_next_creation_response(&self) {
        self.state().loses_creation_response = true;
    }

    /// Makes each page of a GraphQL list hold at most this many items.
    pub fn set_page_size(&self, size: usize) {
        self.state().page_size = size;
    }

    /// Every pull request, oldest first.
    pub fn pull_requests(&self) -> Vec<PullRequest> {
        let mut state = self.state();
        state.follow_branches();
        (1..=state.issues.len() as u32).filter_map(|number| state.pull_request(number)).collect()
    }

    /// The JSON of each review that was posted through the API.
    pub fn posted_reviews(&self) -> Vec<Value> {
        self.state().posted_reviews.clone()
    }

    /// Each request so far, as `METHOD PATH`.
    pub fn requests(&self) -> Vec<String> {
        self.state().requests.clone()
    }

    /// Removes the socket, so that `gh` can't connect any more.
    pub fn go_offline(&self) {
        fs::remove_file(self.socket()).unwrap();
    }

    fn socket(&self) -> PathBuf {
        self.folder.path().join("api.sock")
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

/// Wakes the listener, which ends once it finds that the state is gone.
impl Drop for GitHubMock {
    fn drop(&mut self) {
        self.state = Arc::new(Mutex::new(State::new(self.folder.path())));
        let _ = UnixStream::connect(self.socket());
    }
}

/// Links the `gh` under test into `home`, and returns a `PATH` that has it first.
pub fn path_with_gh(home: &Path) -> String {
    let gh = std::env::var("HARNESS_TEST_GH").expect("set HARNESS_TEST_GH=$(tests/gh.sh)");
    let folder = home.join("gh-bin");
    fs::create_dir_all(&folder).unwrap();
    symlink(gh, folder.join("gh")).unwrap();
    format!("{}:/usr/bin:/bin", folder.display())
}

/// Runs git without any user's settings, and returns its output.
#[track_caller]
pub fn git(folder: &Path, args: &[&str]) -> String {
    let mut git = Command::new("git");
    git.env_clear().env("PATH", "/usr/bin:/bin").current_dir(folder);
    git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]).args(args);
    let ran = Ran::from(git.output().unwrap());
    assert_eq!(ran.code, 0, "git {args:?}: {ran:?}");
    ran.stdout.trim_end().to_owned()
}
