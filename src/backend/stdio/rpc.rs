//! JSON-RPC over a child's standard input and output, as Codex and ACP agents speak it.

use serde_json::{Value, json};

use super::Child;
use crate::turn::Failure;

const NO_SUCH_METHOD: i32 = -32601;

/// A result, or the error object.
pub type Answer = Result<Value, Value>;

/// A JSON-RPC connection to a child process.
pub struct RpcPeer<'a> {
    pub child: Child<'a>,
    sent: u64,
}

/// A JSON-RPC message from the child.
pub enum Incoming {
    /// A request, whose `id` is the child's own and may equal one of ours.
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
    Response {
        id: u64,
        answer: Answer,
    },
}

impl<'a> RpcPeer<'a> {
    pub fn new(child: Child<'a>) -> Self {
        Self { child, sent: 0 }
    }

    /// Sends a request, and gives the id that its response will have.
    pub fn send(&mut self, method: &str, params: Value) -> u64 {
        let request = self.request(method, params);
        self.child.send(&request);
        self.sent
    }

    /// A request with a fresh id, to be sent later.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        json!({"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params})
    }

    /// The name and version with which we introduce ourselves.
    pub fn client() -> Value {
        json!({"name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION")})
    }

    pub fn notification(method: &str, params: Value) -> Value {
        json!({"jsonrpc": "2.0", "method": method, "params": params})
    }

    pub fn respond(&self, id: Value, result: Value) {
        self.child.send(&json!({"jsonrpc": "2.0", "id": id, "result": result}));
    }

    /// Answers a request with "Method not found". The child would stall if it got no answer.
    pub fn refuse(&self, id: Value) {
        let error = json!({"code": NO_SUCH_METHOD, "message": "Method not found"});
        self.child.send(&json!({"jsonrpc": "2.0", "id": id, "error": error}));
    }

    /// Sends a request and waits for its answer, ignoring whatever comes first.
    pub async fn call(&mut self, method: &str, params: Value) -> Result<Answer, Failure> {
        let sent = self.send(method, params);
        loop {
            match self.next().await? {
                Incoming::Response { id, answer } if id == sent => return Ok(answer),
                Incoming::Request { id, method, .. } if method == "ping" => {
                    self.respond(id, json!({}))
                }
                Incoming::Request { id, .. } => self.refuse(id),
                Incoming::Response { .. } | Incoming::Notification { .. } => {}
            }
        }
    }

    pub async fn next(&mut self) -> Result<Incoming, Failure> {
        loop {
            let mut message = self.child.next().await?;
            let [id, method, params, result, error] =
                ["id", "method", "params", "result", "error"].map(|key| message[key].take());
            return Ok(match (method, id.as_u64()) {
                (Value::String(method), _) if id.is_null() => {
                    Incoming::Notification { method, params }
                }
                (Value::String(method), _) => Incoming::Request { id, method, params },
                (_, Some(id)) if error.is_null() => Incoming::Response { id, answer: Ok(result) },
                (_, Some(id)) => Incoming::Response { id, answer: Err(error) },
                (_, None) => continue,
            });
        }
    }
}
