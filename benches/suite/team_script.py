"""What the scripted model does for an agent of any team.

Each answer follows from the request alone: its tools, the reply form that it asks for, and the
agents that it may ask for. So a new team or pattern needs no change here, unless it brings a new
reply form. docs/reference/performance.md lists the rules.
"""

import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from team_tasks import CHECK, LARGE, Task, edits, module_path, paths, test_path

AGENT_FILES = Path(__file__).resolve().parents[2] / "teams/agents"
# The agents that a lead asks for. If it is offered none of these, it takes the first on its list.
PREFERRED_DELEGATES = ["developer", "explore-evidence"]
MODULES_FOR_A_DELEGATE = 2
ASKS_FOR_A_TEST_RUN = re.compile(
    r"(?<!has )\brun (the|its|their)\b[\w' ]* (tests|check|changed code)", re.IGNORECASE
)
# Every final reply has this paragraph, which gives it the length of a short report.
REPORT = " ".join(
    ["This sentence stands for what the agent found, did and verified."] * 10
)

# For a phrase of each reply form, an answer that finds no fault. The first match counts.
REPLY_FORMS: dict[str, dict[str, Any]] = {
    '{"findings"': {"findings": [], "verdict": "pass"},
    "Give exactly two options": {
        "ballot": {
            "question": "Where is the fault?",
            "options": ["In parse", "In its callers"],
        }
    },
    '{"ballot"': {"ballot": {"question": "Is anything in dispute?", "options": []}},
    '{"vote": {"verdict"': {
        "vote": {"verdict": "pass", "score": 1, "issues": [], "risk": "low"}
    },
    '{"vote": {"option"': {
        "vote": {"option": 1, "reason": "It is right.", "uncertainty": "low"}
    },
    '{"decision"': {
        "decision": {"action": "proceed", "reason": "It is done.", "backlog": []}
    },
    '{"rating"': {
        "rating": {
            "complexity": "low",
            "stakes": "low",
            "compliance": "low",
            "reason": "Local.",
        }
    },
}

ToolCall = tuple[str, dict[str, str]]
# One answer of the model: either the tool calls that it makes together, or its final reply.
Answer = list[ToolCall] | str


@cache
def agent_prompts() -> dict[str, str]:
    """Each built-in agent's own prompt, by the agent's name."""
    files = AGENT_FILES.rglob("*.md")
    return {
        file.stem: file.read_text().split("\n---\n", 1)[1].strip() for file in files
    }


@dataclass(frozen=True)
class Request:
    """A request on the Chat Completions API."""

    body: dict[str, Any]

    @property
    def system(self) -> str:
        return str(self.body["messages"][0]["content"])

    @property
    def agent(self) -> str:
        """The agent whose own prompt is in the system prompt or the first message."""
        opening = self.system + self.prompts[0]
        return next(name for name, own in agent_prompts().items() if own in opening)

    @property
    def prompts(self) -> list[str]:
        messages = self.body["messages"]
        return [message["content"] for message in messages if message["role"] == "user"]

    @property
    def answers_in_this_turn(self) -> int:
        roles = [message["role"] for message in reversed(self.body["messages"])]
        return roles[: roles.index("user")].count("assistant")

    @property
    def delegates(self) -> list[str]:
        listed = self.system.partition("# Agents that you can ask for")[2]
        return re.findall(r"^- ([\w-]+)", listed, re.MULTILINE)

    def tool(self, name: str) -> str | None:
        """The description of the tool, or None if the agent doesn't have it."""
        tools = [tool["function"] for tool in self.body.get("tools", [])]
        return next(
            (tool["description"] for tool in tools if tool["name"] == name), None
        )


def read(files: list[str]) -> list[ToolCall]:
    return [("Read", {"file_path": file}) for file in files]


def run(command: str) -> list[ToolCall]:
    return [("Bash", {"command": command})]


def report(quantities: list[str], form: dict[str, Any] | None = None) -> str:
    files = f"The files are {', '.join(paths(quantities))}. " if quantities else ""
    ending = f"\n\n```json\n{json.dumps(form)}\n```" if form else ""
    return files + REPORT + ending


LOOK_AT_THE_PROJECT = [
    ("Glob", {"pattern": "**/*"}),
    *read(["README.md", "pyproject.toml"]),
]
SEARCH = [("Grep", {"pattern": "def parse", "output_mode": "content"})]


@dataclass(frozen=True)
class Script:
    task: Task
    is_question: bool
    # The specialists who have no part in the task, such as a designer.
    uninvolved: frozenset[str]

    def answer(self, request: Request) -> Answer:
        return self.turn(request)[request.answers_in_this_turn]

    def turn(self, request: Request) -> list[Answer]:
        """All the answers of the agent's current turn, in order."""
        prompt = request.prompts[-1]
        if "Your last attempt failed" in prompt:
            raise RuntimeError(f"the hub refused a reply of {request.agent}:\n{prompt}")
        if "\n- Write /" in prompt:
            return self.write_blackboard_files(prompt)
        if request.agent in self.uninvolved:
            return [LOOK_AT_THE_PROJECT, report([])]

        brief = re.search(r"asks you for this part of the task.*\n\n(.*)", prompt)
        quantities = self.task.quantities
        if brief:
            quantities = [name for name in quantities if module_path(name) in brief[1]]
        knows_the_files = (
            len(request.prompts) > 1 or module_path(quantities[0]) in prompt
        )
        search: list[Answer] = [] if knows_the_files else [LOOK_AT_THE_PROJECT, SEARCH]

        instructions = prompt.partition("# What to hand back")[2]
        forms = (form for phrase, form in REPLY_FORMS.items() if phrase in instructions)
        if form := next(forms, None):
            return self.judge(request, search, form)
        if '"hub_results"' in prompt:
            changed = [] if self.is_question else [read(paths(quantities))]
            return [*changed, report(quantities)]
        if not brief and self.should_delegate(request):
            return [*search, read(paths(quantities[:1])), *self.delegate(request)]
        if request.tool("Edit") and not self.is_question:
            return [*search, *self.build(quantities)]
        unread = [read(paths(quantities))] if len(request.prompts) == 1 else []
        return [*search, *unread, report(quantities)]

    def should_delegate(self, request: Request) -> bool:
        if not request.delegates or "If none is needed" in request.prompts[-1]:
            return False
        return self.task is LARGE or not (self.is_question or request.tool("Edit"))

    def delegate(self, request: Request) -> list[Answer]:
        preferred = (name for name in PREFERRED_DELEGATES if name in request.delegates)
        agent = next(preferred, request.delegates[0])
        quantities = self.task.quantities
        starts = range(0, len(quantities), MODULES_FOR_A_DELEGATE)
        parts = [quantities[start : start + MODULES_FOR_A_DELEGATE] for start in starts]
        entries = [{"agent": agent, "prompt": report(part)} for part in parts]
        form = {
            "plan": "The function `parse` in each module doesn't strip its text.",
            "delegation_request": {"type": "parallel", "agents": entries},
        }
        answers: list[Answer] = [f"```json\n{json.dumps(form)}\n```"]
        if "agent-orchestration" in (request.tool("Skill") or ""):
            answers.insert(0, [("Skill", {"skill": "agent-orchestration"})])
        return answers

    def build(self, quantities: list[str]) -> list[Answer]:
        answers: list[Answer] = []
        for quantity in quantities:
            changes = [
                ("Edit", {"file_path": path, "old_string": old, "new_string": new})
                for path, old, new in edits(quantity)
            ]
            answers += [
                read(paths([quantity])),
                changes,
                run(f"{CHECK} {test_path(quantity)}"),
            ]
        return [*answers, run(CHECK), report(quantities)]

    def judge(
        self, request: Request, search: list[Answer], form: dict[str, Any]
    ) -> list[Answer]:
        """Those who review or vote read the code. Those who frame, rate or decide don't."""
        quantities = self.task.quantities
        answers: list[Answer] = []
        if form.keys() & {"findings", "vote"} and len(request.prompts) == 1:
            answers += [*search, read(paths(quantities))]
            own_prompt = agent_prompts()[request.agent]
            if request.tool("Bash") and ASKS_FOR_A_TEST_RUN.search(own_prompt):
                answers.append(run(CHECK))
        return [*answers, report(quantities if answers else [], form)]

    def write_blackboard_files(self, prompt: str) -> list[Answer]:
        inputs = re.findall(r"^- Read ([^,\n]+)", prompt, re.MULTILINE)
        outputs = re.findall(
            r"^- Write ([^,\n]+)(?:, with the headings: (.*))?", prompt, re.MULTILINE
        )
        writes = []
        for path, headings in outputs:
            sections = [
                f"# {heading}\n\n{REPORT}\n" for heading in headings.split(", ")
            ]
            writes.append(
                ("Write", {"file_path": path, "content": "\n".join(sections)})
            )
        reads: list[Answer] = [read(inputs)] if inputs else []
        return [*reads, writes, "The files are written."]
