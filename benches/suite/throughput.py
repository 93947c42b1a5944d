"""Whole processes on a chain and a fan-out: ours, LangGraph and the floor, turn by turn."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import NamedTuple
from urllib.request import ProxyHandler, build_opener

from project import Bench, project

HERE = Path(__file__).resolve().parent
REPEATS = {200: 5, 2000: 3}
PEERS = {"LangGraph": ["langgraph_bench.py"], "floor": ["floor.py", "--fsync"]}


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    rss_mib: float
    disk_mib: float


def calls_since_last_asked(url: str) -> int:
    with build_opener(ProxyHandler({})).open(
        url.removesuffix("/v1") + "/stats"
    ) as reply:
        return int(json.load(reply).get("calls", 0))


def timed(
    url: str,
    command: list[str],
    folder: Path,
    stored_in: Path,
    env: dict[str, str],
    calls: int,
) -> Cost:
    """A run counts only if it ends well and the mock saw exactly so many calls."""
    calls_since_last_asked(url)
    with tempfile.TemporaryFile() as output, tempfile.NamedTemporaryFile() as peak:
        # A child of this process would start with this one's peak memory as its own.
        command = ["/usr/bin/time", "--format=%M", f"--output={peak.name}", *command]
        began = time.perf_counter()
        child = subprocess.Popen(
            command, cwd=folder, env=env, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - began
        if (status, seen := calls_since_last_asked(url)) != (0, calls):
            output.seek(0)
            sys.exit(
                f"{command}: status {status}, {seen} calls\n{output.read().decode()[-2000:]}"
            )
        peak_mib = int(peak.read()) / 1024
    disk = sum(file.stat().st_size for file in stored_in.rglob("*") if file.is_file())
    return Cost(wall, usage.ru_utime + usage.ru_stime, peak_mib, disk / 2**20)


def peer(bench: Bench, name: str, workload: str, steps: int) -> Cost:
    script, *flags = PEERS[name]
    command = [
        sys.executable,
        "-B",
        str(HERE / script),
        bench.url,
        workload,
        str(steps),
        *flags,
    ]
    with tempfile.TemporaryDirectory() as folder:
        return timed(
            bench.url, command, Path(folder), Path(folder), {"LANG": "C.UTF-8"}, steps
        )


def ours(bench: Bench, workload: str, steps: int) -> Cost:
    with project(bench) as made:
        if workload == "chain":
            made.chain(steps)
        else:
            made.fan_out(["worker"] * steps)
        command = made.command("run", "start", "--team", "bench")
        cost = timed(bench.url, command, made.folder, made.state, made.env, steps)
        made.run("verify")
        return cost


def measure(bench: Bench) -> None:
    print(
        "| Work | Program | Wall s | CPU s | Peak MiB | Disk MiB |\n|---|---|---|---|---|---|"
    )
    for steps, repeats in REPEATS.items():
        for workload in ["chain", "fanout"]:
            costs = defaultdict(list)
            # Turn by turn, so that noise hits all three alike.
            for _ in range(repeats):
                costs["harness-tui"].append(ours(bench, workload, steps))
                for name in PEERS:
                    costs[name].append(peer(bench, name, workload, steps))
            for name, runs in costs.items():
                wall, cpu, rss, disk = map(median, zip(*runs, strict=True))
                figures = f"{wall:.3f} | {cpu:.3f} | {rss:.0f} | {disk:.2f}"
                print(f"| {workload} of {steps} | {name} | {figures} |", flush=True)
