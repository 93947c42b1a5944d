"""The board, with many runs at work and many more that have finished."""

import random
import time
from statistics import median, quantiles
from urllib.request import ProxyHandler, build_opener

from project import Bench, project
from screen import RUN, row
from terminal import App

LIVE_RUNS = 50
FINISHED_RUNS = 1000
# Each question is one letter that nothing else on the screen holds.
LETTERS = [chr(code) for code in range(ord("А"), ord("я") + 1)]


def make_one_agent_ask(bench: Bench, letter: str) -> None:
    address = f"{bench.url.removesuffix('/v1')}/ask"
    build_opener(ProxyHandler({})).open(address, data=letter.encode()).close()


def key_delays_ms(app: App) -> list[float]:
    dice, delays = random.Random(1), []
    # Two letters take turns, so that each press changes the screen even if a frame is skipped.
    for letter in "ёє" * 150:
        app.watch(dice.uniform(0.02, 0.04))
        pressed = time.perf_counter()
        app.press(letter)
        delays.append((app.see(letter) - pressed) * 1000)
        app.press("\x7f")
    return delays


def ask_delays_ms(bench: Bench, app: App) -> list[float]:
    """Makes every run ask. Only the oldest asks fit on the screen, so only those are timed."""
    delays = []
    for letter in LETTERS[:10]:
        app.watch(0.3)
        asked = time.perf_counter()
        make_one_agent_ask(bench, letter)
        delays.append((app.see(letter) - asked) * 1000)
    for letter in LETTERS[10:LIVE_RUNS]:
        make_one_agent_ask(bench, letter)
    return delays


def measure(bench: Bench) -> None:
    with project(bench) as made:
        made.chain(1)
        for _ in range(FINISHED_RUNS):
            made.run(*RUN)
        with App(made) as app:
            app.see("DONE")
            for _ in range(LIVE_RUNS):
                made.run(*RUN, "--detach", "--model", "asking")
                app.watch(0.05)
            app.watch(2)
            began, used = time.perf_counter(), app.own_cpu_s()
            app.watch(10)
            cores = (app.own_cpu_s() - used) / (time.perf_counter() - began)
            keys = key_delays_ms(app)
            asks = ask_delays_ms(bench, app)
            # A toast or an animation may still have to end.
            app.watch(15)
            parked = sum(run["status"] == "waiting" for run in made.json("runs"))
            hubs = len(made.processes()) - 1
            used = app.own_cpu_s()
            drawn = app.watch(30)
            idle = app.own_cpu_s() - used
    row(
        f"The board with {LIVE_RUNS} streaming and {FINISHED_RUNS} finished runs",
        f"key to paint {median(keys):.1f} ms, p99 {quantiles(keys, n=100)[98]:.1f} ms; {cores:.3f} cores",
    )
    row(
        "An agent asks, until it is on the board",
        f"{median(asks):.0f} ms, at most {max(asks):.0f}",
    )
    row(
        f"The board for 30 s, with {parked} parked runs",
        f"{drawn} bytes drawn, {idle:.2f} s of CPU, {hubs} other processes",
    )
