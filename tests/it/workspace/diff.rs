//! The lists of changed files, and the patches, between two commits.

use harness_tui::workspace::ChangeKind::{Added, Deleted, Modified, Renamed};

use super::*;

#[test]
fn changes_are_listed_shown_and_exported() {
    let project = Project::committed(&[
        ("bin", "\0a"),
        ("dir/x", "x\n"),
        ("old", LINES),
        ("run", ""),
        ("é *", "a\n"),
    ]);
    let (repo, base) = project.start();
    let script = "printf '\\0b' > bin; rm -r dir; echo y > dir; mv old new; echo 10 >> new; chmod +x run; echo b > 'é *'";
    let end = step(&repo, &base, script);
    let changes = repo.changes(&base, &end).unwrap();
    let seen: Vec<_> = changes
        .iter()
        .map(|file| {
            (
                &*file.path,
                file.old_path.as_deref(),
                file.kind,
                file.added,
                file.removed,
                file.binary,
            )
        })
        .collect();
    assert_eq!(
        seen,
        [
            ("bin", None, Modified, 0, 0, true),
            ("dir", None, Added, 1, 0, false),
            ("dir/x", None, Deleted, 0, 1, false),
            ("new", Some("old"), Renamed, 1, 0, false),
            ("run", None, Modified, 0, 0, false),
            ("é *", None, Modified, 1, 1, false),
        ]
    );
    let hunks: Vec<_> =
        changes.iter().map(|change| repo.file_diff(&base, &end, change).unwrap()).collect();
    let renamed = "@@ -7,3 +7,4 @@\n 7\n 8\n 9\n+10\n";
    assert_eq!(
        hunks,
        ["", "@@ -0,0 +1 @@\n+y\n", "@@ -1 +0,0 @@\n-x\n", renamed, "", "@@ -1 +1 @@\n-a\n+b\n"]
    );

    fs::write(project.temp.path().join("patch"), repo.patch(&base, &end).unwrap()).unwrap();
    project.git("apply ../patch");
    assert_eq!(contents(&project.dir), checked_out(&repo, &end));
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "its file system takes only UTF-8 names")]
fn no_name_hides_a_files_hunks() {
    let project = Project::committed(&[(r"[a]\*/x", "x\n")]);
    let (repo, base) = project.start();
    let script = r#"rm -r '[a]\*'; echo 0 > '[a]\*'; for n in 1 2; do echo $n > "$(printf "caf\35$n")"; done"#;
    let end = step(&repo, &base, script);
    let changes = repo.changes(&base, &end).unwrap();
    let hunks = changes.iter().map(|change| repo.file_diff(&base, &end, change).unwrap());
    let lines: Vec<_> = hunks.map(|hunk| hunk.split_once('\n').unwrap().1.to_owned()).collect();
    assert_eq!(lines, ["+0\n", "-x\n", "+1\n", "+2\n"]);
}

#[test]
fn a_long_diff_is_cut_and_says_so() {
    let project = Project::committed(&[]);
    let (repo, base) = project.start();
    let end = step(&repo, &base, "seq 200000 > long");
    let shown = repo.file_diff(&base, &end, &repo.changes(&base, &end).unwrap()[0]).unwrap();
    assert!(shown.len() < 600_000 && shown.ends_with(" lines left out\n"));
}

#[test]
fn a_review_of_one_path_names_no_other_file() {
    let project = Project::committed(&[(".agents/notes.md", "old\n")]);
    let (repo, base) = project.start();
    write(&project.dir, &[(".agents/notes.md", "new\n")]);
    let end = step(&repo, &base, "mkdir src; echo a > src/a; echo b > b; printf '\\0' > bin");
    let named = |path| {
        let patch = String::from_utf8(repo.readable_patch(&base, &end, path).unwrap()).unwrap();
        ["src/a", "b/b", "bin", "notes.md"].map(|file| patch.contains(file))
    };
    assert_eq!(named(None), [true; 4]);
    assert_eq!(named(Some("src")), [true, false, false, false]);
}

#[test]
#[cfg(target_os = "linux")]
fn instructions_are_put_back_even_in_a_folder_whose_name_is_not_utf8() {
    let project = Project::committed(&[]);
    let (repo, base) = project.start();
    let script = r#"d=$(printf 'caf\351'); mkdir "$d"; touch "$d/CLAUDE.md" code"#;
    let judged = repo.with_instructions_of(&base, &step(&repo, &base, script), "run/judged");
    assert_eq!(repo.files(&judged.unwrap()).unwrap(), ["code"]);
}
