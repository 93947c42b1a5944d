//! Builds the types that list every pattern, so that no other code has to.

/// Defines `PatternConfig`, `PatternRole` and `SYNTAXES`.
///
/// The module of a named pattern must define `SYNTAX`, and an enum `Role` with a method `title`.
/// A journal stores a role without its pattern, so no two patterns may have a role of one name.
macro_rules! register {
    (
        named { $($module:ident::$named:ident,)* }
        implied { $($implied_module:ident::$implied:ident,)* }
    ) => {
        /// A stage's pattern, with the settings that its team file gave it.
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(tag = "pattern", rename_all = "kebab-case")]
        pub enum PatternConfig {
            $($named($module::$named),)*
            $($implied($implied_module::$implied),)*
        }

        impl std::ops::Deref for PatternConfig {
            type Target = dyn Pattern;

            fn deref(&self) -> &Self::Target {
                match self {
                    $(Self::$named(pattern) => pattern,)*
                    $(Self::$implied(pattern) => pattern,)*
                }
            }
        }

        impl std::ops::DerefMut for PatternConfig {
            fn deref_mut(&mut self) -> &mut Self::Target {
                match self {
                    $(Self::$named(pattern) => pattern,)*
                    $(Self::$implied(pattern) => pattern,)*
                }
            }
        }

        /// A role that only one pattern has. Only that pattern, and its drawing, look inside it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[serde(untagged)]
        pub enum PatternRole {
            $($named($module::Role),)*
        }

        impl PatternRole {
            /// What a step in this role does, in a few words.
            pub fn title(self) -> &'static str {
                match self {
                    $(Self::$named(role) => role.title(),)*
                }
            }
        }

        /// How a team file writes each of the named patterns.
        pub const SYNTAXES: &[PatternSyntax] = &[$($module::SYNTAX,)*];

        $(
            impl From<$module::Role> for crate::engine::StepRole {
                fn from(role: $module::Role) -> Self {
                    Self::Pattern(PatternRole::$named(role))
                }
            }

            impl $module::Role {
                /// The step's role, if it is one that this pattern defines.
                pub fn of(step: &crate::engine::Step) -> Option<Self> {
                    match step.spec.role {
                        crate::engine::StepRole::Pattern(PatternRole::$named(role)) => Some(role),
                        _ => None,
                    }
                }
            }
        )*

        #[test]
        fn no_two_patterns_store_a_role_under_one_name() {
            let mut seen = std::collections::BTreeSet::from(
                ["work", "gate", "reflect", "replan", "repair"].map(String::from),
            );
            // Serde's error for an unknown name lists the known ones, each in backticks.
            let errors = [$(serde_json::from_str::<$module::Role>("\"?\"").unwrap_err(),)*];
            for error in errors.map(|error| error.to_string()) {
                for name in error.split('`').skip(3).step_by(2) {
                    assert!(seen.insert(name.to_owned()), "two roles are stored as `{name}`");
                }
            }
            assert!(seen.contains("vote"), "the roles' names were not found");
        }
    };
}

pub(super) use register;
