//! What the run screen gives its room to, and what it must never hide.

use crate::app::{Rig, writing};

const SMALL: (u16, u16) = (80, 24);

#[test]
fn a_notice_leaves_the_next_action_visible() {
    let rig = Rig::planning("sequential", &["ann"]);
    let mut app = rig.paused();
    app.resize(SMALL).press("R");
    let screen = app.until("the notice", |screen| screen.contains("This step hasn't failed."));
    assert!(screen.contains("Next: 2 ann") && screen.contains("space step"), "{screen}");
}

#[test]
fn the_reason_for_a_block_leaves_the_key_to_apply_visible() {
    let rig = Rig::new(|_, request| writing(request, "greet.txt", "hello\n"));
    rig.configure("[workspace]\ncheck = '! test -e greet.txt'\ncheck_retries = 0");
    rig.auto().resize(SMALL).see("Blocked: the check").see("press a to apply.");
}
