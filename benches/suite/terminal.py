"""The app in a pseudo-terminal, and what it and its hub use."""

import os
import pty
import select
import subprocess
import termios
import time
from pathlib import Path
from typing import Self

from project import Project

SIZE = (40, 130)
PATIENCE_S = 600


def cpu_s_of(process: Path) -> float:
    stat = (process / "stat").read_text().rsplit(")", 1)[1].split()
    return (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK")


class App:
    def __init__(self, project: Project, *args: str) -> None:
        self.project = project
        self.terminal, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, SIZE)
        self.began = time.perf_counter()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *project.command(*args)],
            cwd=project.folder,
            env=project.env,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.project.end_processes()
        self.process.wait()
        os.close(self.terminal)

    def press(self, keys: str) -> None:
        os.write(self.terminal, keys.encode())

    def read(self, timeout_s: float) -> bytes:
        if not select.select([self.terminal], [], [], max(timeout_s, 0))[0]:
            return b""
        drawn = os.read(self.terminal, 1 << 16)
        # As any terminal does, so that the app needn't wait to learn what this one can do.
        if b"\x1b[c" in drawn:
            self.press("\x1b[?62c")
        return drawn

    def see(self, text: str) -> float:
        """The time at which the text is next drawn."""
        drawn, deadline = b"", time.perf_counter() + PATIENCE_S
        while text.encode() not in drawn:
            if time.perf_counter() > deadline:
                raise TimeoutError(f"{text!r} was never drawn, after {drawn!r}")
            drawn = drawn[-2000:] + self.read(1)
        return time.perf_counter()

    def watch(self, seconds: float) -> int:
        """How many bytes are drawn in this time."""
        drawn, end = 0, time.perf_counter() + seconds
        while (left := end - time.perf_counter()) > 0:
            drawn += len(self.read(left))
        return drawn

    def cpu_s(self) -> float:
        return sum(map(cpu_s_of, self.project.processes()))

    def own_cpu_s(self) -> float:
        """The CPU time of the app alone, without that of any hub."""
        return cpu_s_of(Path(f"/proc/{self.process.pid}"))

    def peak_mib(self) -> float:
        """The sum of their peaks, which counts the program's own pages in each."""
        statuses = [
            (process / "status").read_text() for process in self.project.processes()
        ]
        return (
            sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) / 1024
        )
