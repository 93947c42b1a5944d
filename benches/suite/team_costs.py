"""The model calls and input tokens of each built-in team, on a small task and a large one."""

import json
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from mock_server import HEAD, USAGE, chunked, event, plain
from project import Bench, Project, project
from team_script import Answer, Request, Script
from team_tasks import CHECK, TASKS, Task, apply_fix, paths, write_project

BYTES_IN_A_TOKEN = 4
BASELINE = "solo"
# These two only choose a team, or the commands for `setup`.
LEFT_OUT = {"auto", "find-setup"}
# Every team that isn't named here is asked to make the change.
ANSWER_A_QUESTION = {"explore-team", "debate-team", "research-team"}
REVIEW_THE_CHANGE = {"review-team"}
UNINVOLVED = frozenset({"designer", "database", "ios", "devops", "be-validator"})


class Cost(NamedTuple):
    calls: int
    input_tokens: int


def stream(answer: Answer, serial: int) -> bytes:
    """The whole HTTP response that gives the answer."""
    delta: dict[str, Any]
    if isinstance(answer, str):
        delta, finish = {"content": answer}, "stop"
    else:
        calls = [
            {
                "index": index,
                "id": f"call_{serial:03}_{index:02}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for index, (name, arguments) in enumerate(answer)
        ]
        delta, finish = {"tool_calls": calls}, "tool_calls"
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return HEAD + event([choice], usage=USAGE) + chunked("[DONE]") + b"0\r\n\r\n"


@contextmanager
def scripted_model(script: Script, bodies: list[bytes]) -> Iterator[str]:
    """Serves the script on loopback, and adds each request's body to `bodies`. Yields the URL."""

    errors: list[Exception] = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            bodies.append(body)
            request = Request(json.loads(body))
            try:
                response = stream(script.answer(request), len(request.body["messages"]))
            except (LookupError, StopIteration, RuntimeError) as cause:
                # The hub would take a dropped connection for an outage, and wait for its end.
                errors.append(cause)
                response = plain("400 Bad Request", {"error": {"message": repr(cause)}})
            self.wfile.write(response)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
    if errors:
        raise RuntimeError("the script had no answer to a request") from errors[0]


def commit_project(made: Project) -> None:
    write_project(made.folder)
    identity = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com"]
    for args in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add the library"]):
        subprocess.run(
            ["git", *identity, *args], cwd=made.folder, env=made.env, check=True
        )


def requests_of_a_run(bench: Bench, team: dict[str, Any], task: Task) -> list[bytes]:
    """Runs the team. A team that builds must have passed, with exactly the task's edits."""
    name = team["name"]
    is_question = name in ANSWER_A_QUESTION
    # The frontend engineer makes the change only in a team that has no backend engineer.
    uninvolved = UNINVOLVED | ({"frontend"} if "backend" in team["agents"] else set())
    bodies: list[bytes] = []
    with (
        scripted_model(Script(task, is_question, uninvolved), bodies) as url,
        project(Bench(bench.program, url)) as made,
    ):
        # The agent of the other benchmarks would be on the list of every lead that may ask for all.
        made.remove_agent("worker")
        commit_project(made)
        if name in REVIEW_THE_CHANGE:
            apply_fix(made.folder, task)
        text = task.question if is_question else task.change
        made.run("run", text, "--team", name, "--check", CHECK, "--allow", "Bash")
        if name not in ANSWER_A_QUESTION | REVIEW_THE_CHANGE:
            changed = {file["path"] for file in made.json("diff")}
            if changed != set(paths(task.quantities)):
                raise RuntimeError(f"{name} changed {changed} on the {task.name} task")
    return bodies


def cost(bench: Bench, team: dict[str, Any], task: Task) -> Cost:
    bodies = requests_of_a_run(bench, team, task)
    return Cost(len(bodies), sum(map(len, bodies)) // BYTES_IN_A_TOKEN)


def measure(bench: Bench) -> None:
    with project(bench) as made:
        teams = [team for team in made.json("teams") if team["name"] not in LEFT_OUT]
    teams.sort(key=lambda team: team["name"] != BASELINE)
    heads = [
        f"{task.name.title()}: calls | Tokens | Times `{BASELINE}`" for task in TASKS
    ]
    print(f"| Team | {' | '.join(heads)} |\n|---|{'---|' * 3 * len(TASKS)}")
    baseline: list[Cost] = []
    for team in teams:
        costs = [cost(bench, team, task) for task in TASKS]
        baseline = baseline or costs
        cells = [
            f"{own.calls} | {own.input_tokens:,} | {own.input_tokens / base.input_tokens:.2f}"
            for own, base in zip(costs, baseline, strict=True)
        ]
        print(f"| `{team['name']}` | {' | '.join(cells)} |", flush=True)
