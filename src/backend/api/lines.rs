//! A reply that comes as lines of text, for the protocols that we speak ourselves.

use std::io;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;

use super::endpoint::Endpoint;
use super::error::{CallError, Kind};
use crate::text::cut_middle;

const LONGEST_MIB: usize = 16;
/// How long the end of the body may trail the end of the reply.
const LINGER: Duration = Duration::from_millis(100);

pub struct Lines(BoxStream<'static, Result<String, LinesCodecError>>);

impl Lines {
    pub async fn post(endpoint: &Endpoint, path: &str, body: &Value) -> Result<Self, CallError> {
        let post = endpoint.request(reqwest::Method::POST, path).json(body);
        let response = post.send().await.map_err(|error| CallError::from(&error))?;
        if !response.status().is_success() {
            return Err(CallError::refusal(response).await);
        }
        let bytes = StreamReader::new(response.bytes_stream().map_err(io::Error::other));
        let codec = LinesCodec::new_with_max_length(LONGEST_MIB << 20);
        Ok(Self(FramedRead::new(bytes, codec).fuse().boxed()))
    }

    pub async fn next(&mut self) -> Result<Option<String>, CallError> {
        self.0.try_next().await.map_err(|error| match error {
            LinesCodecError::MaxLineLengthExceeded => too_long(),
            LinesCodecError::Io(error) => (error.downcast::<reqwest::Error>())
                .map_or_else(|_| CallError::cut(), |error| (&error).into()),
        })
    }

    /// The data of the next server-sent event. Some servers send an error outside of any, as a line
    /// of its own or as the whole body, so whatever isn't a known field counts as data too.
    pub async fn next_event(&mut self) -> Result<Option<String>, CallError> {
        let mut data = String::new();
        while let Some(line) = self.next().await? {
            let line = line.trim_start_matches('\u{feff}');
            match line.split_once(':') {
                _ if data.len() > LONGEST_MIB << 20 => return Err(too_long()),
                _ if line.is_empty() && !data.is_empty() => break,
                Some(("" | "event" | "id" | "retry", _)) => {}
                // It is JSON, which can do without the breaks between its lines.
                Some(("data" | "error", more)) => data.push_str(more.trim()),
                _ => data.push_str(line),
            }
        }
        Ok((!data.is_empty()).then_some(data))
    }

    /// Reading to the end frees the connection for the next call.
    pub async fn finish(mut self) {
        let _ = tokio::time::timeout(LINGER, self.0.by_ref().count()).await;
    }
}

pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T, CallError> {
    serde_json::from_str(json).map_err(|error| {
        CallError::in_stream(
            &format!("unreadable reply, {error}: {}", cut_middle(json, 1000)).into(),
        )
    })
}

fn too_long() -> CallError {
    CallError::new(Kind::Endless, format!("a piece of the reply is over {LONGEST_MIB} MiB"))
}
