//! Mirrors a consensus loop's state to keys in Redis, and publishes its messages there.
//!
//! A separate thread does all the waiting, so a server that is down or slow never delays a run.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, io, thread};

use redis::{Client, Connection, RedisResult};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Signer;
use super::record::chain::digest;
use crate::paths::readable_entries;

/// How long to wait for a connection or a reply. The last messages of a run get twice as long.
const TIMEOUT: Duration = Duration::from_secs(1);
/// How often the keys are written again. That restores them if the server has lost them, which we
/// could not detect.
const HEARTBEAT: Duration = Duration::from_secs(2);
/// The most messages that are kept while the server is down.
const BACKLOG: usize = 256;

/// The state of one consensus stage of one run, as it is stored in Redis.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RedisLoopState {
    pub iteration: usize,
    pub mode: String,
    /// When the stage started, in milliseconds since 1970.
    pub start_timestamp: i64,
    pub status: String,
}

enum RedisUpdate {
    Phase(String, RedisLoopState),
    Message { channel: String, json: String },
}

/// The handle of the thread that writes to Redis. Dropping it waits briefly for the last updates to
/// be delivered.
pub struct Redis {
    signer: Signer,
    updates: Option<mpsc::Sender<RedisUpdate>>,
    ended: mpsc::Receiver<()>,
}

impl Redis {
    /// Starts the thread. `state` is the user's state folder. `on_failure` is called for the first
    /// failure only.
    pub fn start(
        url: &str,
        state: &Path,
        signer: Signer,
        on_failure: impl FnOnce(String) + Send + 'static,
    ) -> io::Result<Self> {
        let worker = RedisWorker {
            client: Client::open(url).map_err(io::Error::other)?,
            connection: None,
            phases: BTreeMap::new(),
            messages: VecDeque::new(),
            undelivered: state.join("redis").join(hex::encode(&digest(url)[..8])),
        };
        let (updates, inbox) = mpsc::channel();
        let (alive, ended) = mpsc::channel();
        thread::Builder::new().name("redis".to_owned()).spawn(move || {
            worker.run(&inbox, on_failure);
            drop(alive);
        })?;
        Ok(Self { signer, updates: Some(updates), ended })
    }

    /// Sets the keys of the stage with this id.
    pub fn set_loop_state(&self, id: &str, phase: RedisLoopState) {
        self.send(RedisUpdate::Phase(id.to_owned(), phase));
    }

    /// Signs a message and publishes it. The signature is its last member, and covers the message
    /// without that member.
    pub fn publish(&self, id: &str, topic: &str, mut message: Value) {
        let channel = format!("cfn:phase-{id}:{topic}");
        message["channel"] = channel.as_str().into();
        message["key"] = self.signer.public_key().to_string().into();
        message["signature"] = hex::encode(self.signer.sign(message.to_string().as_bytes())).into();
        self.send(RedisUpdate::Message { channel, json: message.to_string() });
    }

    fn send(&self, update: RedisUpdate) {
        if let Some(updates) = &self.updates {
            let _ = updates.send(update);
        }
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.updates = None;
        let _ = self.ended.recv_timeout(2 * TIMEOUT);
    }
}

struct RedisWorker {
    client: Client,
    connection: Option<Connection>,
    phases: BTreeMap<String, RedisLoopState>,
    messages: VecDeque<(String, String)>,
    /// The folder with a file for each stage whose run ended while the server was down.
    undelivered: PathBuf,
}

impl RedisWorker {
    fn run(mut self, inbox: &mpsc::Receiver<RedisUpdate>, on_failure: impl FnOnce(String)) {
        let mut on_failure = Some(on_failure);
        let mut is_delivered = true;
        loop {
            match inbox.recv_timeout(HEARTBEAT) {
                Ok(update) => {
                    self.enqueue(update);
                    for update in inbox.try_iter() {
                        self.enqueue(update);
                    }
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) if is_delivered => return,
                Err(RecvTimeoutError::Disconnected) => return self.save_undelivered(),
            }
            // The server may have restarted since the last delivery, so retry with a new
            // connection.
            let was_connected = self.connection.is_some();
            let delivered = self
                .deliver()
                .or_else(|cause| if was_connected { self.deliver() } else { Err(cause) });
            is_delivered = delivered.is_ok();
            if let Err(cause) = delivered
                && let Some(report) = on_failure.take()
            {
                let address = self.client.get_connection_info().addr();
                report(format!(
                    "can't use Redis at {address}: {cause}; the run goes on, and the hub keeps trying `redis.url`"
                ));
            }
        }
    }

    fn enqueue(&mut self, update: RedisUpdate) {
        match update {
            RedisUpdate::Phase(id, phase) => {
                self.phases.insert(id, phase);
            }
            RedisUpdate::Message { channel, json } => {
                self.messages.drain(..(self.messages.len() + 1).saturating_sub(BACKLOG));
                self.messages.push_back((channel, json));
            }
        }
    }

    fn deliver(&mut self) -> RedisResult<()> {
        let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        let mut batch = redis::pipe();
        for (id, phase) in &self.phases {
            write(&mut batch, id, phase);
        }
        for (channel, json) in &self.messages {
            batch.publish(channel, json);
        }
        if !batch.is_empty() {
            batch.exec(&mut connection)?;
        }
        self.messages.clear();
        self.connection = Some(connection);
        Ok(())
    }

    /// Connects, and first writes the states that earlier runs could not deliver.
    fn connect(&self) -> RedisResult<Connection> {
        let mut connection = self.client.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        for file in readable_entries(&self.undelivered) {
            let json = fs::read(file.path()).unwrap_or_default();
            if let Ok(phase) = serde_json::from_slice(&json) {
                let mut batch = redis::pipe();
                write(&mut batch, &file.file_name().to_string_lossy(), &phase);
                batch.exec(&mut connection)?;
                let _ = fs::remove_file(file.path());
            }
        }
        Ok(connection)
    }

    /// Saves the undelivered states to files, for a later run to deliver.
    fn save_undelivered(&self) {
        let _ = fs::create_dir_all(&self.undelivered);
        for (id, phase) in &self.phases {
            if let Ok(json) = serde_json::to_vec(phase) {
                let _ = fs::write(self.undelivered.join(id), json);
            }
        }
    }
}

/// Adds a stage's keys to the batch. They are set to whole values and never incremented, so writing
/// them again repairs any loss.
fn write(batch: &mut redis::Pipeline, id: &str, phase: &RedisLoopState) {
    let fields = [
        ("iteration", phase.iteration.to_string()),
        ("mode", phase.mode.clone()),
        ("startTimestamp", phase.start_timestamp.to_string()),
        ("status", phase.status.clone()),
    ];
    batch.set(format!("cfn:phase-{id}:loop3:iteration"), phase.iteration);
    batch.hset_multiple(format!("cfn:coordination:{id}"), &fields);
}
