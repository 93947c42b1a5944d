//! The short texts that users type: permission rules, hosts, and addresses on a code host.

#![no_main]

use harness_tui::forge::Reference;
use harness_tui::permissions::{Effect, HostPattern, Rule};

libfuzzer_sys::fuzz_target!(|text: &str| {
    for effect in [Effect::Allow, Effect::Deny] {
        let _ = Rule::parse(text, effect);
    }
    let _ = HostPattern::parse(text);
    let _ = Reference::from_url(text);
});
