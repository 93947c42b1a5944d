//! Copies the user's repository as it was at one commit, without anything that came later.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::Repo;
use crate::workspace::error::{Error, PathContext, Result};
use crate::workspace::git::{self, Git};

impl Repo {
    /// Makes a repository in the new folder `target`, with `commit` checked out on the branch
    /// `main`. It holds that commit's history and the tags within it, and no other object. It has
    /// no remote, and doesn't depend on the user's repository.
    pub fn copy_history(&self, commit: &str, target: &Path) -> Result<()> {
        let commit = self.resolve_user_ref(commit)?;
        let (Some(users), Some(users_dir), Some(with_user_objects)) =
            (self.project.git(), self.user_git_dir(), self.git_with_user_objects())
        else {
            let top = self.top().display();
            return Err(Error::Refused(format!(
                "can't read the history of {top}. Check that its path is valid UTF-8"
            )));
        };
        // This also fetches the commit's files, if a partial clone lacks them.
        self.export(Path::new(""), &commit, target)?;

        let git_dir = target.join(".git");
        fs::create_dir(&git_dir).at(&git_dir)?;
        let copy = Git::private(&git_dir).working_in(target);
        let format = users.command(["rev-parse", "--show-object-format"]).text()?;
        let init = copy.command(["init", "--quiet", "--template=", "--initial-branch=main"]);
        init.args([format!("--object-format={format}")]).run()?;
        if let Ok(shallow) = fs::read(users_dir.join("shallow")) {
            fs::write(git_dir.join("shallow"), shallow).at(&git_dir)?;
        }
        let excludes = git_dir.join("info/exclude");
        fs::create_dir_all(git_dir.join("info")).at(&git_dir)?;
        fs::write(&excludes, self.project.excludes()).at(&excludes)?;

        let list = users.command(["for-each-ref", "--format=%(refname) %(objectname)"]);
        let tags = list.args(["--merged", &commit, "refs/tags"]).text()?;
        let main = format!("refs/heads/main {commit}");
        let refs: Vec<_> = tags.lines().chain([main.as_str()]).collect();
        // A partial clone lacks the files of older commits, and so does its copy.
        with_user_objects
            .with_env("GIT_DIR", &git_dir)
            .command(["pack-objects", "--quiet", "--revs", "--missing=allow-any"])
            .args([git_dir.join("objects/pack/pack")])
            .input_lines(refs.iter().filter_map(|line| line.split(' ').nth(1)))
            .run()?;
        let creations = refs.iter().map(|line| format!("create {line}"));
        copy.command(["update-ref", "--stdin"]).input_lines(creations).run()?;

        // Submodules have become plain folders, so their files take their places in the index.
        copy.command(["add", "--all", "--force"]).run()
    }

    /// The folders of this machine that hold the user's repository or a known copy of it: its
    /// worktrees, its git directory, the repositories that it borrows objects from, and the remotes
    /// that are local paths. The paths are canonical.
    pub fn folders_with_history(&self) -> Result<BTreeSet<PathBuf>> {
        let mut folders = vec![self.top().to_owned()];
        folders.extend(self.user_git_dir().map(Path::to_owned));
        if let Some(users) = self.project.git() {
            let worktrees = users.command(["worktree", "list", "--porcelain", "-z"]).bytes()?;
            let worktrees =
                worktrees.split(|&byte| byte == 0).filter_map(|it| it.strip_prefix(b"worktree "));
            folders.extend(worktrees.map(git::path));

            let counts = users.command(["count-objects", "--verbose"]).text()?;
            for objects in counts.lines().filter_map(|line| line.strip_prefix("alternate: ")) {
                folders.push(objects.strip_suffix("/.git/objects").unwrap_or(objects).into());
            }

            let urls = users.command(["config", "-z", "--get-regexp", r"^remote\..*\.(push)?url$"]);
            for setting in crate::text::decode(&urls.yes_or_no()?.1).split('\0') {
                let Some((_, url)) = setting.split_once('\n') else { continue };
                let path = url.strip_prefix("file://").unwrap_or(url);
                folders.push(self.top().join(path.strip_suffix("/.git").unwrap_or(path)));
            }
        }
        Ok(folders.iter().flat_map(|folder| folder.canonicalize()).collect())
    }
}
