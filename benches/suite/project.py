"""A throwaway home and project, whose backend is the mock."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CONFIG = """
backend = "mock"
backends.mock = {{ kind = "{kind}", base_url = "{url}", model = "{model}", context = 100_000_000 }}
limits = {{ steps = 10_000, parallel = {parallel} }}
prices.{model} = {{ input = 0, output = 0 }}
prices.asking = {{ input = 0, output = 0 }}
"""

# Each protocol's kind of backend, and the end of its address.
PROTOCOLS = {
    "Chat Completions": ("openai", ""),
    "Anthropic": ("anthropic", ""),
    "Responses": ("openai", "/responses"),
}


@dataclass(frozen=True)
class Bench:
    program: Path
    url: str


@dataclass(frozen=True)
class Project:
    bench: Bench
    root: Path

    @property
    def folder(self) -> Path:
        return self.root / "project"

    @property
    def state(self) -> Path:
        return self.root / "home/.local/state/harness-tui"

    @property
    def programs(self) -> Path:
        """A folder that comes first on the PATH."""
        return self.root / "bin"

    @property
    def env(self) -> dict[str, str]:
        """No key, proxy or setting of whoever runs this."""
        home = str(self.root / "home")
        return {
            "HOME": home,
            "LANG": "C.UTF-8",
            "PATH": f"{self.programs}:/usr/bin:/bin",
            "TERM": "xterm-256color",
        }

    def define(self, path: str, text: str) -> None:
        file = self.root / "home/.config/harness-tui" / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def configure(self, lines: str) -> None:
        with (self.root / "home/.config/harness-tui/config.toml").open("a") as file:
            file.write(lines)

    def processes(self) -> list[Path]:
        """The processes that have this home folder, such as the app and its hubs."""
        home = f"HOME={self.env['HOME']}".encode()
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if home in (process / "environ").read_bytes().split(b"\0"):
                    found.append(process)
            except OSError:
                continue
        return found

    def end_processes(self) -> None:
        for process in self.processes():
            with suppress(ProcessLookupError):
                os.kill(int(process.name), signal.SIGKILL)

    def agent(self, name: str) -> None:
        header = f"name: {name}\ndescription: Answers.\ntools: []"
        self.define(f"agents/{name}.md", f"---\n{header}\n---\nAnswer.\n")

    def remove_agent(self, name: str) -> None:
        (self.root / f"home/.config/harness-tui/agents/{name}.md").unlink()

    def chain(self, steps: int) -> None:
        self.define("teams/bench.toml", '[[stage]]\nagent = "worker"\n' * steps)

    def fan_out(self, agents: list[str]) -> None:
        stage = f'[[stage]]\npattern = "fan-out"\nagents = {json.dumps(agents)}\n'
        self.define("teams/bench.toml", stage)

    def command(self, *args: str) -> list[str]:
        return [str(self.bench.program), *args]

    def run(self, *args: str) -> str:
        ran = subprocess.run(
            self.command(*args),
            cwd=self.folder,
            env=self.env,
            capture_output=True,
            check=False,
        )
        if ran.returncode != 0:
            raise RuntimeError(f"{args} failed: {ran.stderr.decode()[-2000:]}")
        return ran.stdout.decode()

    def json(self, *args: str) -> Any:
        return json.loads(self.run(*args, "--json"))


@contextmanager
def project(
    bench: Bench,
    model: str = "mock",
    parallel: int = 32,
    protocol: str = "Chat Completions",
) -> Iterator[Project]:
    kind, path = PROTOCOLS[protocol]
    with tempfile.TemporaryDirectory() as root:
        made = Project(bench, Path(root))
        made.folder.mkdir()
        made.define(
            "config.toml",
            CONFIG.format(
                kind=kind, url=bench.url + path, model=model, parallel=parallel
            ),
        )
        made.agent("worker")
        yield made
