//! Keeps a consensus loop's keys in Redis, and publishes its news there.
//!
//! A thread of its own does all the waiting, so a server that is down or slow never holds a run up.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, io, thread};

use redis::{Client, Connection, RedisResult};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Signer;
use super::chain::digest;

/// For a connection or a reply, and for the last news at a run's end.
const PATIENCE: Duration = Duration::from_secs(1);
/// How often the keys are written again. Nothing else would show that the server has lost them.
const HEARTBEAT: Duration = Duration::from_secs(2);
/// Messages kept while the server is down.
const BACKLOG: usize = 256;

/// One loop stage of one run, as its keys have it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Phase {
    pub iteration: usize,
    pub mode: String,
    /// Milliseconds since 1970.
    pub start_timestamp: i64,
    pub status: String,
}

enum Post {
    Phase(String, Phase),
    Message { channel: String, json: String },
}

pub struct Redis {
    signer: Signer,
    posts: Option<mpsc::Sender<Post>>,
    ended: mpsc::Receiver<()>,
}

impl Redis {
    /// `state` is the user's state folder. `on_trouble` hears of the first failure only.
    pub fn start(
        url: &str,
        state: &Path,
        signer: Signer,
        on_trouble: impl FnOnce(String) + Send + 'static,
    ) -> io::Result<Self> {
        let courier = RedisWorker {
            client: Client::open(url).map_err(io::Error::other)?,
            connection: None,
            phases: BTreeMap::new(),
            messages: VecDeque::new(),
            undelivered: state.join("redis").join(hex::encode(&digest(url)[..8])),
        };
        let ((posts, inbox), (alive, ended)) = (mpsc::channel(), mpsc::channel());
        thread::Builder::new().name("redis".to_owned()).spawn(move || {
            courier.run(&inbox, on_trouble);
            drop(alive);
        })?;
        Ok(Self { signer, posts: Some(posts), ended })
    }

    pub fn keep(&self, id: &str, phase: Phase) {
        self.post(Post::Phase(id.to_owned(), phase));
    }

    /// The signature comes last, and is over the message as it is without that member.
    pub fn publish(&self, id: &str, topic: &str, mut message: Value) {
        let channel = format!("cfn:phase-{id}:{topic}");
        message["channel"] = channel.as_str().into();
        message["key"] = self.signer.public_key().to_string().into();
        message["signature"] = hex::encode(self.signer.sign(message.to_string().as_bytes())).into();
        self.post(Post::Message { channel, json: message.to_string() });
    }

    fn post(&self, post: Post) {
        let _ = self.posts.as_ref().map(|posts| posts.send(post));
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.posts = None;
        let _ = self.ended.recv_timeout(2 * PATIENCE);
    }
}

struct RedisWorker {
    client: Client,
    connection: Option<Connection>,
    phases: BTreeMap<String, Phase>,
    messages: VecDeque<(String, String)>,
    /// Holds a file for each phase whose run ended while the server was down.
    undelivered: PathBuf,
}

impl RedisWorker {
    fn run(mut self, inbox: &mpsc::Receiver<Post>, on_trouble: impl FnOnce(String)) {
        let (mut on_trouble, mut is_delivered) = (Some(on_trouble), true);
        loop {
            match inbox.recv_timeout(HEARTBEAT) {
                Ok(post) => {
                    std::iter::once(post).chain(inbox.try_iter()).for_each(|it| self.take(it))
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) if is_delivered => return,
                Err(RecvTimeoutError::Disconnected) => return self.leave_behind(),
            }
            // A connection that was good may be to a server that has been restarted since.
            let was_connected = self.connection.is_some();
            let delivered = self
                .deliver()
                .or_else(|cause| if was_connected { self.deliver() } else { Err(cause) });
            is_delivered = delivered.is_ok();
            if let Err(cause) = delivered
                && let Some(tell) = on_trouble.take()
            {
                let address = self.client.get_connection_info().addr();
                tell(format!(
                    "can't use Redis at {address}: {cause}; the run goes on, and the hub keeps trying `redis.url`"
                ));
            }
        }
    }

    fn take(&mut self, post: Post) {
        match post {
            Post::Phase(id, phase) => drop(self.phases.insert(id, phase)),
            Post::Message { channel, json } => {
                self.messages.drain(..(self.messages.len() + 1).saturating_sub(BACKLOG));
                self.messages.push_back((channel, json));
            }
        }
    }

    fn deliver(&mut self) -> RedisResult<()> {
        let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        let mut batch = redis::pipe();
        self.phases.iter().for_each(|(id, phase)| write(&mut batch, id, phase));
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

    /// Also writes what earlier runs left behind, before anything newer.
    fn connect(&self) -> RedisResult<Connection> {
        let mut connection = self.client.get_connection_with_timeout(PATIENCE)?;
        connection.set_read_timeout(Some(PATIENCE))?;
        connection.set_write_timeout(Some(PATIENCE))?;
        for file in fs::read_dir(&self.undelivered).into_iter().flatten().flatten() {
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

    fn leave_behind(&self) {
        let _ = fs::create_dir_all(&self.undelivered);
        for (id, phase) in &self.phases {
            let _ =
                serde_json::to_vec(phase).map(|json| fs::write(self.undelivered.join(id), json));
        }
    }
}

/// Whole values and no increments, so that writing them again puts anything right.
fn write(batch: &mut redis::Pipeline, id: &str, phase: &Phase) {
    let fields = [
        ("iteration", phase.iteration.to_string()),
        ("mode", phase.mode.clone()),
        ("startTimestamp", phase.start_timestamp.to_string()),
        ("status", phase.status.clone()),
    ];
    batch.set(format!("cfn:phase-{id}:loop3:iteration"), phase.iteration);
    batch.hset_multiple(format!("cfn:coordination:{id}"), &fields);
}
