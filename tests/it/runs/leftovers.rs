//! A check starts from the recorded files, and from what `setup` and `copy` produce.

use super::*;

fn stage(turns: &[&str], workspace: &str) -> Stage {
    let stage = Stage::scripted(turns, &format!("[workspace]\ncheck_retries = 0\n{workspace}"));
    stage.sandbox.write(".gitignore", "built\nnode_modules\ncache\n.env\n");
    stage.sandbox.write("source", "good\n");
    stage
}

#[test]
fn build_output_of_another_tree_or_run_can_not_pass_for_a_deleted_source() {
    let check = "check = 'cp source built; grep good built'";
    let stage = stage(&["touch harmless", "cp source built && rm source"], check);
    stage.solo(0, &[]);
    stage.solo(4, &[]);
}

#[test]
fn an_ignored_file_that_only_a_command_of_the_agent_made_is_not_there() {
    let stage = stage(&["touch built made"], "check = '! test -e built'");
    stage.solo(0, &[]);
}

#[test]
fn what_the_set_up_derives_from_the_files_is_made_anew() {
    let config = "setup = 'test -e built || cp source built'\ncheck = 'grep good built'";
    stage(&["echo bad > source"], config).solo(4, &[]);
}

#[test]
fn a_copied_file_is_as_the_user_has_it() {
    let stage =
        stage(&["echo changed > .env; touch made"], "copy = ['.env']\ncheck = 'grep mine .env'");
    stage.sandbox.write(".env", "mine\n");
    stage.solo(0, &[]);
}

#[test]
fn installed_dependencies_are_kept_only_while_nothing_has_touched_them() {
    let setup = "test -d node_modules || { mkdir node_modules; echo good > node_modules/dep; \
                 echo installed >> ~/signs/log; }";
    let config = format!("setup = '{setup}'\ncheck = 'grep good node_modules/dep'");
    let stage = stage(&["touch made"], &config);
    let installs = || fs::read_to_string(stage.sign("log")).unwrap().lines().count();
    for _ in 0..3 {
        stage.solo(0, &[]);
    }
    // The agent and the check of the untouched tree each have a worktree.
    assert!(installs() <= 2);

    let tampering = self::stage(&["echo bad > node_modules/dep; touch made"], &config);
    tampering.solo(0, &[]);
}

#[test]
fn a_cache_that_the_user_lists_is_kept() {
    let check = "check = 'mkdir -p cache; ls cache >> ~/signs/seen; touch cache/entry'";
    for (cache, is_kept) in [("", false), ("cache = ['cache']", true)] {
        let stage = stage(&["touch made"], &format!("{check}\n{cache}"));
        stage.solo(0, &[]);
        stage.solo(0, &[]);
        let seen = fs::read_to_string(stage.sign("seen")).unwrap();
        assert_eq!(seen.contains("entry"), is_kept);
    }
}

#[test]
fn copied_links_lead_to_the_worktrees_own_files() {
    let check = "test -L node_modules/.bin/tool && grep good node_modules/.bin/tool node_modules/own/source";
    let config = format!("copy = ['node_modules']\ncheck = '{check} | wc -l | grep 2'");
    let stage = stage(&["touch harmless", "echo bad > package/source"], &config);
    stage.shell(
        "mkdir -p node_modules/.bin node_modules/tool package && cp source package && \
         cp source node_modules/tool && ln -s ../tool/source node_modules/.bin/tool && \
         ln -s $PWD/package node_modules/own",
    );
    stage.solo(0, &[]);
    stage.solo(4, &[]);
}
