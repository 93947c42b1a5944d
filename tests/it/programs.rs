//! One conformance suite for the real agent programs and the built-in agent, through the binary.

/// Makes each scenario a test on the built-in agent and on each of the four programs.
macro_rules! suite {
    ($($(#[$only:meta])* $scenario:ident),* $(,)?) => {
        suite!(@column built_in, BuiltIn, cfg(all()), $($(#[$only])* $scenario),*);
        suite!(@program claude, Claude, $($(#[$only])* $scenario),*);
        suite!(@program codex, Codex, $($(#[$only])* $scenario),*);
        suite!(@program gemini_cli, Gemini, $($(#[$only])* $scenario),*);
        suite!(@program opencode, Opencode, $($(#[$only])* $scenario),*);
    };
    (@program $name:ident, $agent:ident, $($rest:tt)*) => {
        suite!(@column $name, $agent, ignore = "needs the real programs, which .ci/run installs", $($rest)*);
    };
    (@column $name:ident, $agent:ident, $mark:meta, $($(#[$only:meta])* $scenario:ident),*) => {
        mod $name {$(
            #[test]
            #[$mark]
            $(#[$only])*
            fn $scenario() {
                super::$scenario(&super::Rig::new(super::Agent::$agent));
            }
        )*}
    };
}

mod billing;
mod commands;
mod conformance;
mod differential;
#[cfg(target_os = "linux")]
mod escapes;
mod planted_files;
mod quirks;
pub mod rig;
#[cfg(target_os = "linux")]
mod sealed;
mod take_over;
