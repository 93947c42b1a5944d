//! The GraphQL endpoint of the mock of GitHub. It recognizes each query by its name.

use serde_json::{Value, json};

use super::http::Response;
use super::state::{Comment, Issue, Job, State, Thread};
use super::{HOST, MAINTAINER, REPOSITORY, VIEWER};

const TIME: &str = "2026-01-02T03:04:05Z";

pub(super) fn answer(state: &mut State, request: &Value) -> Response {
    let variables = &request["variables"];
    let (_, query) = request["query"].as_str().unwrap().split_once("query ").unwrap();
    let text = |key: &str| variables[key].as_str().unwrap_or_default();
    let number = variables["number"].as_u64().unwrap_or_default() as u32;
    let in_repository = |field: &str, value: Value| json!({"repository": {field: value}});
    let data = match query.split('(').next().unwrap() {
        _ if format!("{}/{}", text("owner"), text("name")) != REPOSITORY => None,
        "PullRequestStatus" => {
            status(state, number, variables).map(|found| in_repository("pullRequest", found))
        }
        "Issue" => issue(state, number, &variables["after"])
            .map(|found| in_repository("issueOrPullRequest", found)),
        "OpenIssues" => Some(in_repository("issues", open_issues(state, &variables["after"]))),
        "ThreadComments" => {
            let nodes = comments(&state.thread(text("id")).comments);
            Some(json!({"node": {"comments": page(state, nodes, &variables["after"])}}))
        }
        other => panic!("the mock doesn't know the query {other}"),
    };
    let not_found = json!({"type": "NOT_FOUND", "message": "Could not resolve to a node."});
    Response::json(
        200,
        data.map_or(json!({"data": null, "errors": [not_found]}), |data| json!({"data": data})),
    )
}

/// The page of `nodes` that follows the cursor `after`.
fn page(state: &State, nodes: Vec<Value>, after: &Value) -> Value {
    let start = after.as_str().map_or(0, |cursor| cursor.parse().unwrap());
    let end = nodes.len().min(start + state.page_size);
    let info = json!({"hasNextPage": end < nodes.len(), "endCursor": end.to_string()});
    json!({"pageInfo": info, "nodes": nodes[start..end]})
}

fn author(login: &str) -> Value {
    match login.strip_suffix("[bot]") {
        Some(app) => json!({"__typename": "Bot", "login": app}),
        None => json!({"__typename": "User", "login": login}),
    }
}

fn comments(comments: &[Comment]) -> Vec<Value> {
    let node = |comment: &Comment| {
        json!({
            "id": format!("C_{}", comment.id),
            "author": author(&comment.author),
            "body": comment.text,
            "url": format!("https://{HOST}/{REPOSITORY}/comments/{}", comment.id),
            "createdAt": TIME,
            "isMinimized": false,
            "state": comment.state,
        })
    };
    comments.iter().map(node).collect()
}

fn url(number: u32, issue: &Issue) -> String {
    let kind = if issue.branches.is_some() { "pull" } else { "issues" };
    format!("https://{HOST}/{REPOSITORY}/{kind}/{number}")
}

fn issue(state: &State, number: u32, after: &Value) -> Option<Value> {
    let issue = state.find(number)?;
    Some(json!({
        "__typename": if issue.branches.is_some() { "PullRequest" } else { "Issue" },
        "title": issue.title,
        "body": issue.body,
        "url": url(number, issue),
        "closed": issue.is_closed,
        "author": author(&issue.author),
        "comments": page(state, comments(&issue.comments), after),
    }))
}

fn open_issues(state: &State, after: &Value) -> Value {
    let newest_first = state.issues.iter().enumerate().rev();
    let open = newest_first.filter(|(_, issue)| !issue.is_closed && issue.branches.is_none());
    let node = |(index, issue): (usize, &Issue)| {
        let number = index as u32 + 1;
        let (url, labels) = (url(number, issue), json!({"nodes": [{"name": "bug"}]}));
        json!({"number": number, "title": issue.title, "url": url, "updatedAt": TIME, "labels": labels})
    };
    page(state, open.map(node).collect(), after)
}

fn status(state: &State, number: u32, variables: &Value) -> Option<Value> {
    let (pull, issue) = (state.pull_request(number)?, state.find(number)?);
    let latest_opinion = |login: &str| {
        let is_opinion =
            |review: &&Comment| matches!(&*review.state, "APPROVED" | "CHANGES_REQUESTED");
        let review = issue.reviews.iter().filter(is_opinion).rfind(|it| it.author == login)?;
        Some(json!({"state": review.state}))
    };
    let opinions: Vec<_> = [VIEWER, MAINTAINER].into_iter().filter_map(latest_opinion).collect();
    let mut node = json!({
        "state": pull.state,
        "isDraft": pull.is_draft,
        "headRefOid": pull.head_commit,
        "mergeable": "MERGEABLE",
        "reviewDecision": null,
        "latestOpinionatedReviews": {"nodes": opinions},
    });
    if variables["checks"] == true {
        let jobs = state.checks.get(&pull.head_commit).into_iter().flatten();
        let checks: Vec<_> = jobs.map(|(id, job)| check(*id, job)).collect();
        let rollup = (!checks.is_empty())
            .then(|| json!({"contexts": page(state, checks, &variables["checksAfter"])}));
        let commit = json!({"oid": pull.head_commit, "statusCheckRollup": rollup});
        node["commits"] = json!({"nodes": [{"commit": commit}]});
    }
    let lists = [
        ("threads", "reviewThreads", issue.threads.iter().map(|it| thread(state, it)).collect()),
        ("reviews", "reviews", comments(&issue.reviews)),
        ("comments", "comments", comments(&issue.comments)),
    ];
    for (variable, field, nodes) in lists {
        if variables[variable] == true {
            node[field] = page(state, nodes, &variables[format!("{variable}After")]);
        }
    }
    Some(node)
}

fn thread(state: &State, thread: &Thread) -> Value {
    json!({
        "id": thread.id,
        "isResolved": thread.is_resolved,
        "isOutdated": false,
        "path": thread.path,
        "line": thread.line,
        "originalLine": thread.line,
        "diffSide": "RIGHT",
        "comments": page(state, comments(&thread.comments), &Value::Null),
    })
}

fn check(id: u64, job: &Job) -> Value {
    if job.is_status {
        return json!({
            "__typename": "StatusContext",
            "id": format!("SC_{id}"),
            "context": job.name,
            "state": job.conclusion.unwrap_or("PENDING"),
            "targetUrl": null,
            "description": job.output,
        });
    }
    json!({
        "__typename": "CheckRun",
        "id": format!("CR_{id}"),
        "databaseId": id,
        "name": job.name,
        "conclusion": job.conclusion,
        "detailsUrl": format!("https://{HOST}/{REPOSITORY}/actions/runs/{}/job/{id}", job.suite),
        "title": null,
        "summary": null,
        "checkSuite": {
            "id": format!("CS_{}", job.suite),
            "app": {"slug": "github-actions"},
            "workflowRun": {"event": "pull_request", "workflow": {"id": "W_1", "name": "CI"}},
        },
    })
}
