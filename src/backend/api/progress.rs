//! Shows a reply in batches as it arrives, because waking up for every token would cost more than
//! all other work together. It also counts what has been generated, so that a reply that breaks off
//! can still be billed.

use std::collections::VecDeque;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep, sleep_until};

use super::call::TokenCounts;
use super::endpoint::Endpoint;
use super::error::{CallError, Cause};
use crate::backend::TurnContext;
use crate::turn::Activity;

/// If a stream has no data for this long, we have read all that has arrived so far.
const IDLE_TIMEOUT: Duration = Duration::from_millis(1);
/// How long tokens may gather before they are shown.
const FLUSH_INTERVAL: Duration = Duration::from_millis(50);
/// A reply is never delayed for batching until it has streamed for this long.
const BATCHING_STARTS_AFTER: Duration = Duration::from_millis(250);
/// The interval between flushes grows by one `FLUSH_INTERVAL` for each this many streams.
const STREAMS_PER_INTERVAL: usize = 16;
const MAX_FLUSH_INTERVAL: Duration = Duration::from_millis(200);
/// The limit on a reply's text, reasoning and tool calls together. No model writes so much in one
/// call. Signatures and the like may take four times as much.
const MAX_REPLY_MIB: usize = 8;
const MAX_REPLY_BYTES: usize = MAX_REPLY_MIB << 20;
/// A server that sends only keep-alives gets this many times as long as a silent one, because its
/// model may be reasoning without showing it.
const KEEP_ALIVE_FACTOR: u32 = 6;

/// Makes a backend's streams flush at the same moments, so that one frame shows them all. With more
/// streams than anyone can read, they flush less often. Each stream holds a clone.
#[derive(Clone)]
pub struct FlushClock(Arc<Instant>);

impl FlushClock {
    pub fn starting_now() -> Self {
        Self(Arc::new(Instant::now()))
    }

    fn after(&self, now: Instant) -> Instant {
        let intervals = (Arc::strong_count(&self.0) - 1).div_ceil(STREAMS_PER_INTERVAL);
        let period = (FLUSH_INTERVAL * intervals as u32).clamp(FLUSH_INTERVAL, MAX_FLUSH_INTERVAL);
        let past = (now - *self.0).as_nanos() % period.as_nanos();
        now + period - Duration::from_nanos_u128(past)
    }
}

/// One call's reply, as far as it has come.
pub struct ReplyProgress<'a> {
    /// The bytes generated so far.
    pub generated: usize,
    /// The reply's other bytes, such as signatures, which don't count as generated tokens.
    overhead: usize,
    /// What the server has counted so far.
    pub counts: TokenCounts,
    ctx: &'a TurnContext,
    flush_clock: FlushClock,
    /// What hasn't been shown yet, oldest first.
    pending: VecDeque<Activity>,
    began: Option<Instant>,
    shown: Instant,
    /// When `generated` was last seen to have grown, and its value then.
    last_growth: (Instant, usize),
    keep_alive_limit: Duration,
    /// The timer for `IDLE_TIMEOUT`. Resetting one timer is far cheaper than creating one for every
    /// token.
    idle_timer: Pin<Box<Sleep>>,
}

impl<'a> ReplyProgress<'a> {
    pub fn new(ctx: &'a TurnContext, endpoint: &Endpoint) -> Self {
        let now = Instant::now();
        Self {
            generated: 0,
            overhead: 0,
            counts: TokenCounts::default(),
            ctx,
            flush_clock: endpoint.flush_clock.clone(),
            pending: VecDeque::new(),
            began: None,
            shown: now,
            last_growth: (now, 0),
            keep_alive_limit: endpoint.stall_timeout.saturating_mul(KEEP_ALIVE_FACTOR),
            idle_timer: Box::pin(sleep(IDLE_TIMEOUT)),
        }
    }

    /// Waits for more of the stream, and meanwhile shows what has come.
    pub async fn wait<T>(&mut self, more: impl Future<Output = T>) -> Result<T, CallError> {
        let now = Instant::now();
        self.check_limits(now)?;
        if self.pending.len() > 1 || now - self.shown > FLUSH_INTERVAL {
            self.flush().await;
        }
        let mut more = pin!(more);
        if !self.pending.is_empty() {
            self.idle_timer.as_mut().reset(now + IDLE_TIMEOUT);
            tokio::select! {
                biased;
                more = &mut more => return Ok(more),
                () = &mut self.idle_timer => {}
            }
            self.flush().await;
            if self.began.is_some_and(|began| began.elapsed() > BATCHING_STARTS_AFTER) {
                sleep_until(self.flush_clock.after(Instant::now())).await;
                self.shown = Instant::now();
            }
        }
        Ok(more.await)
    }

    pub fn text(&mut self, text: &str) {
        self.enqueue(text.len(), Activity::Text { text: text.to_owned() });
    }

    pub fn thought(&mut self, text: &str) {
        self.enqueue(text.len(), Activity::Thought { text: text.to_owned() });
    }

    /// Counts bytes that are kept but aren't the model's words, such as a signature.
    pub fn count_overhead(&mut self, bytes: usize) {
        self.overhead += bytes;
    }

    /// Shows all that is pending. Call this when the stream ends, whatever the reason.
    pub async fn flush(&mut self) {
        // A copy is shown, so that being cancelled in the middle loses nothing.
        while let Some(activity) = self.pending.front().cloned() {
            self.ctx.show(activity).await;
            self.pending.pop_front();
            self.shown = Instant::now();
        }
    }

    fn check_limits(&mut self, now: Instant) -> Result<(), CallError> {
        if self.generated.max(self.overhead / 4) > MAX_REPLY_BYTES {
            let detail = format!("the reply went on past {MAX_REPLY_MIB} MiB");
            return Err(CallError::new(Cause::ResponseTooLarge, detail));
        }
        let (grew_at, generated_then) = self.last_growth;
        if self.generated > generated_then {
            self.last_growth = (now, self.generated);
        } else if now - grew_at > self.keep_alive_limit {
            let detail = format!("nothing but keep-alives for {:?}", self.keep_alive_limit);
            return Err(CallError::new(Cause::Stalled, detail));
        }
        Ok(())
    }

    fn enqueue(&mut self, bytes: usize, chunk: Activity) {
        if bytes == 0 {
            return;
        }
        self.generated += bytes;
        self.began.get_or_insert_with(Instant::now);
        if !self.pending.back_mut().is_some_and(|last| last.join(&chunk, Activity::QUEUED_BYTES)) {
            self.pending.push_back(chunk);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streams_flush_together_and_less_often_when_there_are_many() {
        let flush_clock = FlushClock::starting_now();
        let at = |millis| *flush_clock.0 + Duration::from_millis(millis);
        for (streams, next) in [(1, 450), (16, 450), (17, 500), (64, 600), (500, 600)] {
            let streams = vec![flush_clock.clone(); streams];
            assert_eq!([400, 449].map(|now| streams[0].after(at(now))), [at(next); 2]);
        }
    }
}
