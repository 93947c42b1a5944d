//! Shows a reply as it arrives, in sips: to wake for every token would cost more than all else.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep, sleep_until};

use super::error::{CallError, Kind};
use crate::backend::Link;
use crate::turn::Activity;

/// A stream that has nothing for this long is read to its present end.
const LULL: Duration = Duration::from_millis(1);
/// How long tokens may gather before they are shown.
const SIP: Duration = Duration::from_millis(50);
/// A reply that is over sooner than this is never kept waiting.
const QUICK: Duration = Duration::from_millis(250);
/// For each this many streams, sips are one more `SIP` apart.
const CROWD: usize = 16;
const LONGEST_SIP: Duration = Duration::from_millis(200);
/// Of text, reasoning and tool calls together. No model writes so much in one call.
const MOST_MIB: usize = 8;

/// Has a backend's streams sip together, so that one frame shows them all, and less often once they
/// are more than anyone can read. Each stream holds a clone.
#[derive(Clone)]
pub struct Beat(Arc<Instant>);

impl Beat {
    pub fn starting_now() -> Self {
        Self(Arc::new(Instant::now()))
    }

    fn after(&self, now: Instant) -> Instant {
        let crowds = (Arc::strong_count(&self.0) - 1).div_ceil(CROWD);
        let period = (SIP * crowds as u32).clamp(SIP, LONGEST_SIP);
        let past = (now - *self.0).as_nanos() % period.as_nanos();
        now + period - Duration::from_nanos_u128(past)
    }
}

pub struct Progress<'a> {
    link: &'a Link,
    beat: Beat,
    /// The bytes generated so far, which are paid for even if the reply never ends.
    pub generated: usize,
    held: Option<Activity>,
    began: Option<Instant>,
    shown: Instant,
    /// Kept, since to put a timer off is far cheaper than to set a new one for every token.
    lull: Pin<Box<Sleep>>,
}

impl<'a> Progress<'a> {
    pub fn new(link: &'a Link, beat: Beat) -> Self {
        let (shown, lull) = (Instant::now(), Box::pin(sleep(LULL)));
        Self { link, beat, generated: 0, held: None, began: None, shown, lull }
    }

    /// Waits for more of the stream, and meanwhile shows what has come.
    pub async fn wait<T>(
        &mut self,
        more: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, CallError> {
        if self.generated > MOST_MIB << 20 {
            let detail = format!("the reply went on past {MOST_MIB} MiB");
            return Err(CallError::new(Kind::Endless, detail));
        }
        let mut more = pin!(more);
        if self.held.is_some() {
            self.lull.as_mut().reset(Instant::now() + LULL);
            tokio::select! {
                biased;
                more = &mut more => return more,
                () = &mut self.lull => {}
            }
            self.flush().await;
            if self.began.is_some_and(|began| began.elapsed() > QUICK) {
                sleep_until(self.beat.after(Instant::now())).await;
                self.shown = Instant::now();
            }
        }
        more.await
    }

    pub async fn text(&mut self, text: String) {
        self.hold(text.len(), Activity::Text { text }).await;
    }

    pub async fn thought(&mut self, text: String) {
        self.hold(text.len(), Activity::Thought { text }).await;
    }

    /// Must follow the stream's end, however that came.
    pub async fn flush(&mut self) {
        // A copy, so that being cancelled in the middle loses nothing.
        if let Some(activity) = self.held.clone() {
            self.link.show(activity).await;
            (self.held, self.shown) = (None, Instant::now());
        }
    }

    async fn hold(&mut self, bytes: usize, chunk: Activity) {
        if bytes == 0 {
            return;
        }
        self.generated += bytes;
        self.began.get_or_insert_with(Instant::now);
        let is_due = self.shown.elapsed() > SIP;
        if is_due
            || !self.held.as_mut().is_some_and(|held| held.join(&chunk, Activity::QUEUED_BYTES))
        {
            self.flush().await;
            self.held = Some(chunk);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streams_sip_together_and_less_often_in_a_crowd() {
        let beat = Beat::starting_now();
        let at = |millis| *beat.0 + Duration::from_millis(millis);
        for (streams, next) in [(1, 450), (16, 450), (17, 500), (64, 600), (500, 600)] {
            let streams = vec![beat.clone(); streams];
            assert_eq!([400, 449].map(|now| streams[0].after(at(now))), [at(next); 2]);
        }
    }
}
