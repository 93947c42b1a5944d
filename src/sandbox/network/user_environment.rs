//! The environment variables and the name service that the network code uses. Tests replace both.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::{env, fmt, io};

use futures::FutureExt;
use futures::future::BoxFuture;

/// Looks up the addresses of a name.
pub type Resolver =
    Arc<dyn Fn(String) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> + Send + Sync>;

/// The user's environment variables and name service.
#[derive(Clone)]
pub struct UserEnvironment {
    pub variables: BTreeMap<String, String>,
    pub resolver: Resolver,
}

impl UserEnvironment {
    /// The variables of this process, and the system's name service.
    pub fn current() -> Self {
        let variables = env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Self { variables: variables.collect(), ..Self::without_variables() }
    }

    pub(super) fn without_variables() -> Self {
        let resolve = |name: String| async move {
            Ok(tokio::net::lookup_host((name, 0)).await?.map(|address| address.ip()).collect())
        };
        Self { variables: BTreeMap::new(), resolver: Arc::new(move |name| resolve(name).boxed()) }
    }

    /// The value of a variable, unless it is empty.
    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }
}

/// Leaves out the variables, which hold secrets.
impl fmt::Debug for UserEnvironment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UserEnvironment").finish_non_exhaustive()
    }
}
