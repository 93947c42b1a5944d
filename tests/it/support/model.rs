//! A model API on loopback, which speaks the Anthropic, OpenAI (both), Gemini and Ollama protocols.
//!
//! Every whole reply counts 100 tokens of input, 50 read from the cache and 20 of output.

mod answer;
mod request;
mod wire;

use std::io::{BufReader, Read};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

pub use answer::{Answer, Gate};
pub use request::{Request, Role};

/// The protocols that the server speaks. Each but `responses` is the `kind` of a backend.
pub const PROTOCOLS: [&str; 5] = ["anthropic", "openai", "responses", "gemini", "ollama"];
/// The dollars that one reply costs under [`Model::config`].
pub const COST: f64 = 0.01;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Model {
    port: u16,
    shared: Arc<Shared>,
}

struct Shared {
    answer: Box<dyn Fn(&Request) -> Answer + Send + Sync>,
    requests: Mutex<Vec<Request>>,
    arrived: Condvar,
    stopped: AtomicBool,
}

impl Model {
    /// `answer` runs on the connection's own thread, so it may block.
    pub fn start(answer: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let shared = Arc::new(Shared {
            answer: Box::new(answer),
            requests: Mutex::default(),
            arrived: Condvar::new(),
            stopped: AtomicBool::new(false),
        });
        let server = Arc::clone(&shared);
        thread::spawn(move || {
            for (connection, stream) in listener.incoming().flatten().enumerate() {
                if server.stopped.load(Ordering::SeqCst) {
                    break;
                }
                let server = Arc::clone(&server);
                thread::spawn(move || server.serve(&stream, connection));
            }
        });
        Self { port, shared }
    }

    /// Gives `answers` in order, and the last one ever after.
    pub fn play(answers: impl IntoIterator<Item = Answer>) -> Self {
        let answers: Vec<_> = answers.into_iter().collect();
        Self::start(move |request| answers[request.number.min(answers.len() - 1)].clone())
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Config that makes this server the default backend, `mock`, with a priced model.
    pub fn config(&self, protocol: &str) -> String {
        let (kind, url) = self.address(protocol);
        format!(
            "backend = \"mock\"\n\n\
             [prices.mock-model]\ninput = 50\noutput = 200\ncache_read = 20\n\n\
             [backends.mock]\nkind = \"{kind}\"\nbase_url = \"{url}\"\nmodel = \"mock-model\"\n"
        )
    }

    /// The `kind` and the `base_url` of a backend that speaks this protocol to the server.
    pub fn address<'a>(&self, protocol: &'a str) -> (&'a str, String) {
        match protocol {
            "responses" => ("openai", self.url() + "/v1/responses"),
            kind => (kind, self.url()),
        }
    }

    /// Every request so far, in the order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap().clone()
    }

    /// The first request that is `wanted`, once it has arrived.
    pub fn wait_for(&self, wanted: impl Fn(&Request) -> bool) -> Request {
        let requests = self.shared.requests.lock().unwrap();
        let missing = |requests: &mut Vec<Request>| !requests.iter().any(&wanted);
        let (requests, _) =
            self.shared.arrived.wait_timeout_while(requests, PATIENCE, missing).unwrap();
        let found = requests.iter().find(|request| wanted(request)).cloned();
        found.unwrap_or_else(|| panic!("the request never came; these did: {requests:#?}"))
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

impl Shared {
    fn serve(&self, mut stream: &TcpStream, connection: usize) {
        let _ = stream.set_nodelay(true);
        let mut reader = BufReader::new(stream);
        while let Some(mut request) = Request::read(&mut reader, connection) {
            {
                let mut requests = self.requests.lock().unwrap();
                request.number = requests.len();
                requests.push(request.clone());
                self.arrived.notify_all();
            }
            match (self.answer)(&request).send(&request, &mut stream) {
                Ok(answer::Then::Listen) => {}
                Ok(answer::Then::Hang) => drop(reader.read_to_end(&mut Vec::new())),
                Ok(answer::Then::Close) | Err(_) => return,
            }
        }
    }
}
