"""A run on a host, through a real ssh and sshd with a slow link between them."""

import random
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles

from project import Bench, Project, project
from screen import RUN, row
from terminal import App

ROUND_TRIP_MS = 100
FILES = 1000
ON_HOST = ("--on", "box")

SSHD_CONFIG = """
HostKey {folder}/host-key
AuthorizedKeysFile {folder}/user-key.pub
StrictModes no
UsePAM no
PermitUserRC no
LogLevel QUIET
ForceCommand cd {home} && exec env -i HOME={home} SHELL=/bin/sh /bin/sh -c "$SSH_ORIGINAL_COMMAND"
"""

SSH_CONFIG = """
ProxyCommand {python} {slow_link} {round_trip_ms} /usr/sbin/sshd -i -f {folder}/sshd_config
IdentityFile {folder}/user-key
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile {folder}/known_hosts
"""


@contextmanager
def with_host(bench: Bench, model: str) -> Iterator[Project]:
    """A project whose host `box` is another throwaway home."""
    with project(bench, model=model) as user, project(bench, model=model) as host:
        folder = user.programs
        folder.mkdir()
        for key in ["host-key", "user-key"]:
            keygen = ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", str(folder / key)]
            subprocess.run(keygen, check=True)
        files = {
            "sshd_config": SSHD_CONFIG.format(folder=folder, home=host.env["HOME"]),
            "ssh_config": SSH_CONFIG.format(
                folder=folder,
                python=sys.executable,
                slow_link=Path(__file__).with_name("slow_link.py").resolve(),
                round_trip_ms=ROUND_TRIP_MS,
            ),
            "known_hosts": f"box {(folder / 'host-key.pub').read_text()}",
            # ssh looks for its config in the account's real home folder, whatever HOME says.
            "ssh": f'#!/bin/sh\nexec /usr/bin/ssh -F {folder}/ssh_config "$@"\n',
        }
        for name, text in files.items():
            (folder / name).write_text(text)
        (folder / "ssh").chmod(0o755)
        user.configure(f'hosts.box = {{ ssh = "box", program = "{bench.program}" }}\n')
        yield user
        # The host's hub outlives the app.
        host.end_processes()


def seconds_of(made: Project, *args: str) -> float:
    began = time.perf_counter()
    made.run(*args)
    return time.perf_counter() - began


def start(bench: Bench) -> None:
    dice = random.Random(1)
    with with_host(bench, "mock") as made:
        made.define("teams/bench.toml", '[[stage]]\nagent = "developer"\n')
        for number in range(FILES):
            (made.folder / f"{number}.txt").write_text(dice.randbytes(500).hex())
        first = seconds_of(made, *RUN, *ON_HOST)
        later = median(seconds_of(made, *RUN, *ON_HOST) for _ in range(5))
        local = median(seconds_of(made, *RUN) for _ in range(5))
        login = ["ssh", "box", "true"]
        began = time.perf_counter()
        subprocess.run(login, env=made.env, check=True, stdin=subprocess.DEVNULL)
        bare = time.perf_counter() - began
    row(
        f"A run of one step on a host, with {FILES} files",
        f"first {first:.2f} s, later {later:.2f} s; local {local:.2f} s; ssh alone {bare:.2f} s",
    )


def typing(bench: Bench) -> None:
    dice, delays = random.Random(1), []
    with with_host(bench, "stream") as made:
        made.fan_out(["worker"] * 8)
        with App(made, *RUN, *ON_HOST, "--auto") as app:
            first_text = app.see("w00") - app.began
            # The palette echoes a letter that nothing else on the screen holds.
            app.press(":")
            for _ in range(300):
                app.watch(dice.uniform(0.02, 0.04))
                pressed = time.perf_counter()
                app.press("ж")
                delays.append((app.see("ж") - pressed) * 1000)
                app.press("\x7f")
    paint = f"{median(delays):.1f} ms, p99 {quantiles(delays, n=100)[98]:.1f} ms"
    row(
        "8 agents streaming on a host",
        f"first text after {first_text:.2f} s; key to paint {paint}",
    )


def measure(bench: Bench) -> None:
    start(bench)
    typing(bench)
