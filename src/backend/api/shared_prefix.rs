//! Lets agents whose prompts begin alike read that beginning from the provider's cache.
//!
//! A cache entry can be read only once the reply to the request that wrote it has begun. Requests
//! that are sent together would all miss, so one goes first and the others wait for its reply to
//! begin.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::{DefaultHasher, Hash as _, Hasher as _};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio_util::sync::{CancellationToken, DropGuard};

use super::call::Request;

/// A prefix shorter than this, which is about 1,000 tokens, saves too little to wait for.
const MIN_PREFIX_BYTES: usize = 4_000;
/// The longest that a request waits for the reply to another one to begin.
const MAX_WAIT: Duration = Duration::from_secs(20);

/// The shared prefixes that have been sent to one endpoint, by their hash. A prefix's token is
/// cancelled when the reply to its first request begins, or when that request fails.
#[derive(Default)]
pub struct SentPrefixes(Mutex<HashMap<u64, CancellationToken>>);

impl SentPrefixes {
    /// Waits until `request` should be sent. If it is the first with its prefix, this returns at
    /// once with a guard, which the caller must drop when the reply begins.
    pub async fn wait_for_first(&self, request: &Request<'_>) -> Option<DropGuard> {
        let prefix = request.shared_prefix.filter(|prefix| prefix.len() >= MIN_PREFIX_BYTES)?;
        let tools: Vec<_> = request.tools.iter().map(|tool| &tool.name).collect();
        let mut hasher = DefaultHasher::new();
        (&request.model.id, tools, request.system, prefix).hash(&mut hasher);
        let first_reply =
            match self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(hasher.finish()) {
                Entry::Occupied(entry) => entry.get().clone(),
                Entry::Vacant(entry) => {
                    return Some(entry.insert(CancellationToken::new()).clone().drop_guard());
                }
            };
        let _ = tokio::time::timeout(MAX_WAIT, first_reply.cancelled()).await;
        None
    }
}
