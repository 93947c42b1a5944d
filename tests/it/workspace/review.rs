//! What a line-by-line review needs: work in progress, blame, moved lines, and reverting changes.

use harness_tui::workspace::{HunkRange, LineRange, RevertedPart};

use super::*;

/// Reverts a part of the change to `path`. Without a `hunk` index, it reverts the whole file.
fn revert(repo: &Repo, from: &Commit, to: &Commit, path: &str, hunk: Option<usize>) -> Commit {
    let changes = repo.changes(from, to).unwrap();
    let change = changes.iter().find(|change| change.path == path).unwrap();
    let text = repo.file_diff(from, to, change).unwrap();
    let hunks: Vec<_> = text.lines().filter_map(HunkRange::parse).collect();
    let part = hunk.map_or(RevertedPart::File, |index| RevertedPart::Hunk(hunks[index].clone()));
    repo.revert(from, to, change, &part, "run/review").unwrap()
}

#[test]
fn work_in_progress_is_read_without_touching_the_slot_or_obeying_the_worktree() {
    let project = Project::committed(&[("a", LINES), ("b", "b\n"), (".gitignore", "out\n")]);
    let (repo, start) = project.start();
    let worktree = repo.lease_worktree(&start, "run/1", None).unwrap();
    let read = |owner| repo.work_in_progress(worktree.slot(), owner).unwrap();
    assert_eq!(read("run/1"), Some(start.clone()));

    let marker = project.temp.path().join("ran");
    let planted = format!("touch {}", marker.display());
    sh(
        worktree.root(),
        &format!(
            "echo c > b; rm a; echo x > out; echo '* filter=mine' > .gitattributes; \
             git config filter.mine.clean '{planted}'; git config core.fsmonitor '{planted}'"
        ),
    );
    let slot = worktree.root().parent().unwrap().parent().unwrap();
    let slot_files = || ["index", "record.json"].map(|name| fs::read(slot.join(name)).unwrap());
    let before = slot_files();
    let live = read("run/1").unwrap();
    assert_eq!(repo.changed_files(&start.0, &live.0).unwrap(), [".gitattributes", "a", "b"]);
    assert!(slot_files() == before && !marker.exists());
    assert_eq!(read("run/2"), None);

    let saved = worktree.commit("work", "run/1").unwrap();
    assert_eq!(saved.files, [".gitattributes", "a", "b"]);
    assert_eq!(read("run/1"), Some(saved.commit));
}

#[test]
fn work_in_progress_in_place_is_read_from_the_project() {
    let project = Project::committed(&[("a", LINES)]);
    let (repo, start) = project.start();
    write(&project.dir, &[("b", "new\n")]);
    let live = repo.work_in_progress_in_place(&start).unwrap();
    assert_eq!(repo.changed_files(&start.0, &live.0).unwrap(), ["b"]);
    assert_eq!(repo.record_in_place(&start, "work", "run/1").unwrap().1.files, ["b"]);
}

#[test]
fn lines_are_followed_and_blamed_through_later_changes() {
    let project = Project::committed(&[("-a [b]", LINES)]);
    let (repo, start) = project.start();
    let path = Path::new("-a [b]");
    let first = step(&repo, &start, r"printf '1\n2\n3\n4\nfive\n6\n7\n8\n9\n' > './-a [b]'");
    let second = step(&repo, &first, r"printf 'x\ny\n1\n2\n3\n4\nfive\n6\n8\n9\n' > './-a [b]'");

    let moved = repo.line_map(&first, &second, path).unwrap();
    assert_eq!([1, 5, 7, 8].map(|line| moved.line(line)), [3, 7, 9, 9]);
    assert_eq!([1, 6, 7].map(|line| moved.changes(LineRange::single(line))), [false, false, true]);

    let blame = repo.blame(&second, path).unwrap();
    let author = |index| &blame.iter().find(|part| part.lines.contains(&index)).unwrap().commit;
    assert_eq!([1, 2, 6].map(author), [&second, &start, &first]);
    assert_eq!(repo.blame(&second, Path::new("missing")).unwrap(), []);
}

#[test]
fn a_hunk_is_reverted_byte_for_byte_in_a_renamed_file() {
    let project = Project::committed(&[("keep", "")]);
    let middle = "same\r\n".repeat(20);
    let bytes = |first: &[u8], last: &[u8]| [first, middle.as_bytes(), last].concat();
    fs::write(project.dir.join("old"), bytes(b"caf\xe9\r\n", b"end")).unwrap();
    let (repo, start) = project.start();
    let edited = project.temp.path().join("edited");
    fs::write(&edited, bytes(b"tea\r\nmore\n", b"end\r\n")).unwrap();
    let end = step(&repo, &start, &format!("rm old; cp {} new", edited.display()));

    let reverted = |hunk| {
        repo.contents(&revert(&repo, &start, &end, "new", Some(hunk)), "new".as_ref()).unwrap()
    };
    assert_eq!(reverted(0), bytes(b"caf\xe9\r\n", b"end\r\n"));
    assert_eq!(reverted(1), bytes(b"tea\r\nmore\n", b"end"));
}

#[test]
fn added_deleted_renamed_and_binary_files_are_reverted() {
    let files = [("deleted", "gone\n"), ("old", LINES), ("binary", "a\0b"), ("link", "text\n")];
    let project = Project::committed(&files);
    let (repo, start) = project.start();
    let script =
        r"echo hi > added; rm deleted link; mv old new; printf 'c\0' > binary; ln -s x link";
    let mut end = step(&repo, &start, script);
    let parts = [
        ("added", Some(0)),
        ("deleted", Some(0)),
        ("link", Some(1)),
        ("new", None),
        ("binary", None),
    ];
    for (done, (path, hunk)) in parts.into_iter().enumerate() {
        end = revert(&repo, &start, &end, path, hunk);
        assert_eq!(repo.changes(&start, &end).unwrap().len(), parts.len() - done - 1, "{path}");
    }
}

#[test]
fn a_file_is_not_restored_over_a_folder() {
    let project = Project::committed(&[("a", LINES)]);
    let (repo, start) = project.start();
    let end = step(&repo, &start, "rm a; mkdir a; echo new > a/b");
    let deletion = &repo.changes(&start, &end).unwrap()[0];
    let refusal = repo.revert(&start, &end, deletion, &RevertedPart::File, "run/review");
    assert_eq!(refusal.unwrap_err().to_string(), "restoring that file would remove a/b");
}
