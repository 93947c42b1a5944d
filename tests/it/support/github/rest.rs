//! The REST endpoints of the mock of GitHub.

use serde_json::{Value, json};

use super::http::{Request, Response};
use super::state::{Comment, PullRequest, State};
use super::{HOST, MAINTAINER, REPOSITORY, VIEWER};

/// Answers a request whose path is `repos/PATH`. `None` stands for "not found".
pub(super) fn answer(state: &mut State, request: &Request, path: &str) -> Option<Response> {
    let segments: Vec<_> = path.split('/').collect();
    let [owner, name, rest @ ..] = &segments[..] else { return None };
    let repository = format!("{owner}/{name}");
    if rest.is_empty() && state.bare_repository(&repository).exists() {
        return Some(Response::json(200, json!({"full_name": repository})));
    } else if repository != REPOSITORY {
        return None;
    }
    let numbered = |number: &str| state.pull_request(number.parse().ok()?);
    let body = match (request.method.as_str(), rest) {
        ("GET", ["pulls"]) => list_pull_requests(state, request),
        ("POST", ["pulls"]) => return Some(create_pull_request(state, &request.body)),
        ("GET", ["pulls", number]) => to_json(&numbered(number)?),
        ("PATCH", ["pulls", number]) => {
            let number = numbered(number)?.number;
            state.issue(number).title = request.body["title"].as_str()?.to_owned();
            state.issue(number).body = request.body["body"].as_str()?.to_owned();
            to_json(&state.pull_request(number)?)
        }
        ("GET", ["pulls", number, "reviews"]) => {
            let pull = numbered(number)?;
            let page: usize = request.query("page")?.parse().ok()?;
            let reviews = state.find(pull.number)?.reviews.iter().skip((page - 1) * 100).take(100);
            reviews.map(|review| review_json(&pull, review)).collect()
        }
        ("POST", ["pulls", number, "reviews"]) => {
            let pull = numbered(number)?;
            return post_review(state, &pull, &request.body);
        }
        ("GET", ["compare", range]) => {
            let names = state.git(&["diff", "--name-only", range]);
            let file = |name| json!({"filename": name, "patch": patch(state, range, name)});
            json!({"files": names.lines().map(file).collect::<Vec<_>>()})
        }
        ("GET", ["collaborators", login, "permission"]) => {
            let permission = if [VIEWER, MAINTAINER].contains(login) { "write" } else { "read" };
            json!({"permission": permission, "role_name": permission})
        }
        ("GET", ["actions", "jobs", job, "logs"]) => {
            let location = format!("https://storage.{HOST}/storage/{job}");
            return Some(Response::text(302, String::new()).with_header("Location", location));
        }
        _ => return None,
    };
    Some(Response::json(200, body))
}

fn to_json(pull: &PullRequest) -> Value {
    let branch = |name: &str, commit: &str, repository: &str| json!({"ref": name, "sha": commit, "repo": {"full_name": repository}});
    json!({
        "number": pull.number,
        "html_url": pull.url,
        "state": if pull.state == "OPEN" { "open" } else { "closed" },
        "merged_at": (pull.state == "MERGED").then_some("2026-01-02T03:04:05Z"),
        "draft": pull.is_draft,
        "title": pull.title,
        "body": Some(&pull.body).filter(|body| !body.is_empty()),
        "head": branch(&pull.head_branch, &pull.head_commit, &pull.head_repository),
        "base": branch(&pull.base_branch, &pull.base_commit, REPOSITORY),
    })
}

fn list_pull_requests(state: &State, request: &Request) -> Value {
    let newest_first = (1..=state.issues.len() as u32).rev();
    let is_wanted = |pull: &PullRequest| {
        let owner = pull.head_repository.split('/').next().unwrap();
        (pull.state == "OPEN" || request.query("state").as_deref() == Some("all"))
            && request
                .query("head")
                .is_none_or(|head| head == format!("{owner}:{}", pull.head_branch))
    };
    let pulls = newest_first.filter_map(|number| state.pull_request(number));
    pulls.filter(is_wanted).map(|pull| to_json(&pull)).collect()
}

fn create_pull_request(state: &mut State, fields: &Value) -> Response {
    match state.open_pull_request(VIEWER, fields) {
        Ok(_) if std::mem::take(&mut state.loses_creation_response) => {
            Response::error(502, "Server Error")
        }
        Ok(number) => Response::json(201, to_json(&state.pull_request(number).unwrap())),
        Err(message) => {
            let error = json!({"resource": "PullRequest", "code": "custom", "message": message});
            Response::json(422, json!({"message": "Validation Failed", "errors": [error]}))
        }
    }
}

/// The hunks of one file's diff.
fn patch(state: &State, range: &str, path: &str) -> Option<String> {
    let diff = state.git(&["diff", range, "--", path]);
    diff.find("@@ -").map(|start| diff[start..].to_owned())
}

fn review_json(pull: &PullRequest, review: &Comment) -> Value {
    let url = format!("{}#pullrequestreview-{}", pull.url, review.id);
    json!({"id": review.id, "html_url": url, "body": review.text, "state": review.state})
}

fn post_review(state: &mut State, pull: &PullRequest, fields: &Value) -> Option<Response> {
    let range = format!("{}...{}", pull.base_commit, fields["commit_id"].as_str()?);
    let mut placed = Vec::new();
    for comment in fields["comments"].as_array()? {
        let (path, line) = (comment["path"].as_str()?, comment["line"].as_u64()? as u32);
        if !new_lines(&patch(state, &range, path).unwrap_or_default()).contains(&line) {
            let errors = ["Line could not be resolved"];
            let body = json!({"message": "Unprocessable Entity", "errors": errors});
            return Some(Response::json(422, body));
        }
        placed.push(((path, line), comment["body"].as_str()?));
    }
    for (place, text) in placed {
        state.add_thread(pull.number, VIEWER, place, text);
    }
    let text = fields["body"].as_str()?;
    let review = Comment { state: "COMMENTED".to_owned(), ..state.new_comment(VIEWER, text) };
    let response = Response::json(200, review_json(pull, &review));
    state.issue(pull.number).reviews.push(review);
    state.posted_reviews.push(fields.clone());
    Some(response)
}

/// The numbers of the new file's lines that a patch shows.
fn new_lines(patch: &str) -> Vec<u32> {
    let (mut lines, mut next) = (Vec::new(), 0);
    for line in patch.lines() {
        if line.starts_with("@@") {
            let (_, new_range) = line.split_once('+').unwrap();
            next = new_range.split([',', ' ']).next().unwrap().parse().unwrap();
        } else if line.starts_with([' ', '+']) {
            lines.push(next);
            next += 1;
        }
    }
    lines
}

/// A job's log in the runner's format, as the storage server to which GitHub redirects returns it.
pub(super) fn job_log(state: &State, id: &str) -> Response {
    let found = state.checks.values().flatten().find(|(found, _)| found.to_string() == id);
    let Some((_, job)) = found else { return Response::text(404, String::new()) };
    let log = format!(
        "Current runner version: '2.321.0'\n\
         ##[group]Run actions/checkout@v4\nwith:\n##[endgroup]\nSyncing repository\n\
         ##[group]Run make {name}\n\x1b[36;1mmake {name}\x1b[0m\n##[endgroup]\n{output}\n\
         ##[error]Process completed with exit code 1.\n\
         Post job cleanup.\nCleaning up orphan processes",
        name = job.name,
        output = job.output,
    );
    let lines = log.lines().map(|line| format!("2026-01-02T03:04:05.1234567Z {line}\r\n"));
    Response::text(200, format!("\u{feff}{}", lines.collect::<String>()))
}
