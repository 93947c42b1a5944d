//! The HTTP side of the mock of GitHub.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

use reqwest::Url;
use serde_json::{Value, json};

use super::state::State;
use super::{HOST, TOKEN, graphql, rest};

pub(super) struct Request {
    pub method: String,
    pub url: Url,
    pub body: Value,
    headers: BTreeMap<String, String>,
}

pub struct Response {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: String,
}

impl Response {
    pub fn json(status: u16, body: Value) -> Self {
        let headers = vec![("Content-Type", "application/json; charset=utf-8".to_owned())];
        Self { status, headers, body: body.to_string() }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::json(status, json!({"message": message}))
    }

    /// The answer to a client that has exceeded a secondary rate limit.
    pub fn rate_limit(retry_after_seconds: u64) -> Self {
        Self::error(403, "You have exceeded a secondary rate limit.")
            .with_header("Retry-After", retry_after_seconds)
    }

    pub fn with_header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    pub(super) fn text(status: u16, body: String) -> Self {
        Self { status, headers: vec![("Content-Type", "text/plain".to_owned())], body }
    }
}

/// Answers the one request of a connection.
pub(super) fn serve(mut stream: &UnixStream, state: &Mutex<State>) {
    let Some(request) = Request::read(&mut BufReader::new(stream)) else { return };
    let Response { status, headers, body } = answer(&request, &mut state.lock().unwrap());
    let headers: String =
        headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let length = body.len();
    let head = format!("HTTP/1.1 {status} Mock\r\n{headers}Content-Length: {length}\r\n");
    let _ = write!(stream, "{head}Connection: close\r\n\r\n{body}");
}

fn answer(request: &Request, state: &mut State) -> Response {
    let path = request.url.path();
    state.requests.push(format!("{} {path}", request.method));
    if let Some(job) = path.strip_prefix("/storage/") {
        return rest::job_log(state, job);
    }
    if request.headers.get("authorization") != Some(&format!("token {TOKEN}")) {
        return Response::error(401, "Bad credentials");
    }
    if let Some(planned) = state.planned_responses.pop_front() {
        return planned;
    }
    state.follow_branches();
    let found = match path.strip_prefix("/api/v3/repos/") {
        Some(path) => rest::answer(state, request, path),
        None => (path == "/api/graphql").then(|| graphql::answer(state, &request.body)),
    };
    found.unwrap_or_else(|| Response::error(404, "Not Found"))
}

impl Request {
    fn read(reader: &mut impl BufRead) -> Option<Self> {
        let first_line = read_line(reader)?;
        let mut words = first_line.split(' ');
        let method = words.next()?.to_owned();
        let url = Url::parse(&format!("https://{HOST}{}", words.next()?)).ok()?;
        let mut headers = BTreeMap::new();
        while let Some((name, value)) = read_line(reader)?.split_once(':') {
            headers.insert(name.to_lowercase(), value.trim().to_owned());
        }
        let mut body = Vec::new();
        if let Some(length) = headers.get("content-length") {
            reader.by_ref().take(length.parse().ok()?).read_to_end(&mut body).ok()?;
        }
        while headers.contains_key("transfer-encoding") {
            let length = u64::from_str_radix(&read_line(reader)?, 16).ok()?;
            reader.by_ref().take(length).read_to_end(&mut body).ok()?;
            read_line(reader)?;
            if length == 0 {
                break;
            }
        }
        Some(Self { method, url, headers, body: serde_json::from_slice(&body).unwrap_or_default() })
    }

    pub fn query(&self, key: &str) -> Option<String> {
        self.url.query_pairs().find(|(found, _)| found == key).map(|(_, value)| value.into_owned())
    }
}

fn read_line(reader: &mut impl BufRead) -> Option<String> {
    reader.lines().next()?.ok()
}
