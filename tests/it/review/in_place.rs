//! In place, everything that a step changes shows in `diff`, and can be rewound.

use super::Fixture;

#[test]
fn an_overwritten_ignored_file_comes_back() {
    let orders = [
        "write: local.db new",
        "sh: echo new > local.db",
        "sh: rm local.db",
        "write: build/kept new",
    ];
    for order in orders {
        let f = Fixture::new();
        f.sandbox.write(".gitignore", "*.db\nbuild\n");
        let file = if order.contains("build") { "build/kept" } else { "local.db" };
        f.sandbox.write(file, "precious");
        f.run(0, &["--in-place"], &[("ann", order, &[])]);
        assert_eq!(f.changed(&[]), [file], "{order}");
        f.cli(0, &["rewind", "2"]);
        assert_eq!(f.sandbox.read(file), "precious", "{order}");
    }
}

#[test]
fn a_command_stages_edits_are_recorded() {
    let f = Fixture::new();
    let team = "[[stage]]\nrun = 'echo rewritten > notes.txt; touch made'";
    f.sandbox.write(f.sandbox.places().config.join("teams/script.toml"), team);
    f.cli(0, &["run", "Do it", "--team", "script", "--in-place"]);
    assert_eq!(f.changed(&[]), ["made", "notes.txt"]);
    f.cli(0, &["rewind", "1"]);
    assert_eq!(f.git(&["status", "--porcelain"]), "");
}
