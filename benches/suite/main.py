"""Starts the mock, and prints the figures as Markdown.

Usage: main.py PROGRAM [PART...]     TMPDIR should be on a real disk.
"""

import os
import subprocess
import sys
from pathlib import Path

import board
import remote
import screen
import team_costs
import throughput
from project import Bench

PARTS = {
    "throughput": throughput.measure,
    "start": screen.start,
    "streaming": screen.streaming,
    "waiting": screen.waiting,
    "long-run": screen.long_run,
    "board": board.measure,
    "remote": remote.measure,
    "teams": team_costs.measure,
}


def main(program: str, wanted: list[str]) -> None:
    if not set(wanted) <= set(PARTS):
        sys.exit(f"the parts are: {', '.join(PARTS)}")
    server = [sys.executable, str(Path(__file__).with_name("mock_server.py"))]
    with subprocess.Popen(server, stdout=subprocess.PIPE, text=True, env={}) as mock:
        try:
            assert mock.stdout is not None
            bench = Bench(Path(program).resolve(), mock.stdout.readline().strip())
            print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
            for part in wanted or PARTS:
                PARTS[part](bench)
        finally:
            mock.terminate()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
