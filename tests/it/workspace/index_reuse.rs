//! Snapshots that reuse the user's index and objects hold the same bytes as any other.

use super::*;

/// Returns a project that is large enough for its index to be reused. `prepare` runs before the
/// first commit.
fn large_project(prepare: &str) -> Project {
    let project =
        Project::plain(&[("a.txt", "one\ntwo\n"), ("b.txt", "abc\n"), ("dir/c.txt", "c\n")]);
    for n in 0..250 {
        write(&project.dir, &[(&format!("many/folder{}/file{n}", n % 5), &n.to_string())]);
    }
    project.git("init -b main");
    // Git trusts an index entry only if its file is older than the index.
    sh(
        &project.dir,
        &format!("{prepare}\nfind . -name .git -prune -o -exec touch -h -t 202001010000 {{}} +"),
    );
    project.commit_all();
    project
}

#[test]
fn the_first_snapshot_has_the_bytes_on_disk_whatever_the_users_index_says() {
    let cases = [
        ("ln -s a.txt link; chmod +x b.txt", "echo xyz >b.txt; rm a.txt; echo new >new.txt"),
        ("git config core.autocrlf true; printf 'one\\r\\n' >a.txt", ""),
        ("echo '* text=auto' >.gitattributes; printf 'one\\r\\n' >a.txt", ""),
        (
            "echo 'b.txt filter=upper' >.gitattributes; git config filter.upper.clean 'tr a-z A-Z'",
            "",
        ),
        ("git config core.fileMode false; chmod +x a.txt", ""),
        ("", "git update-index --assume-unchanged b.txt; echo xyz >b.txt"),
        ("", "git update-index --skip-worktree b.txt dir/c.txt; echo xyz >b.txt; rm dir/c.txt"),
        ("", "echo staged >a.txt; git add a.txt; touch empty; echo 1 >full; git add -N empty full"),
        ("", "git update-index --split-index"),
        ("", "git update-index --index-version 4 --untracked-cache; git status -s; touch new"),
        ("", "git sparse-checkout set --sparse-index many"),
        ("", "rm b.txt; git init -q b.txt; echo inner >b.txt/inner"),
    ];
    for (before, after) in cases {
        let project = large_project(before);
        sh(&project.dir, after);
        let users = contents(&project.dir.join(".git"));
        let (repo, base) = project.start();
        assert_eq!(contents(&project.dir.join(".git")), users, "{before} {after}");

        let expected = contents(&project.dir);
        fs::remove_dir_all(project.dir.join(".git")).unwrap();
        let worktree = repo.lease_worktree(&base, "run/1", None).unwrap();
        assert_eq!(contents(worktree.root()), expected, "{before} {after}");
        repo.gc(None).unwrap();
        git(&project.private().join("git"), "fsck --strict");
    }
}

#[test]
fn unchanged_folders_are_copied_from_the_users_repository() {
    let project = large_project("");
    let (repo, base) = project.start();
    let theirs = project.git("rev-parse HEAD^{tree}");
    assert_eq!(repo.tree_of(&base).unwrap(), theirs);
    // Trees are packed only if they were copied.
    let private = project.private().join("git");
    let folder = project.git("rev-parse HEAD:many");
    assert!(!private.join("objects").join(&folder[..2]).join(&folder[2..]).exists());
}

#[test]
fn a_commit_of_the_users_has_the_same_files_with_and_without_an_earlier_snapshot() {
    let changes = [
        "echo more >>a.txt; chmod +x b.txt; rm -r dir; echo file >dir; mkdir new; touch new/file",
        "echo 'a.txt eol=crlf' >.gitattributes",
        "git config core.autocrlf true; rm -r a.txt b.txt dir many; git checkout -q .; echo x >b.txt",
    ];
    for change in changes {
        let project = large_project("mkdir -p .agents/dev; touch .agents/dev/notes.md");
        sh(&project.dir, change);
        let repo = project.open();
        let tree = || repo.tree_of(&repo.snapshot_ref("HEAD", "run/base").unwrap()).unwrap();
        let checked_out = tree();
        repo.snapshot("run/base").unwrap();
        assert_eq!(tree(), checked_out, "{change}");
    }
}
