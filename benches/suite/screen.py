"""What the operator feels: start-up, keys under load, files, waiting, and a very long run."""

import random
import time
from statistics import median, quantiles

from mock_server import FLOOD_MB, STREAM_SECONDS, TOKENS_A_SECOND
from project import PROTOCOLS, Bench, Project, project
from terminal import App
from throughput import peer

RUN = ("run", "start", "--team", "bench")


def row(work: str, figure: str) -> None:
    print(f"| {work} | {figure} |", flush=True)


def opening(made: Project, text: str, *args: str) -> tuple[float, float]:
    """The median milliseconds until the text is drawn, and the most memory that the app took."""
    runs = []
    for _ in range(9):
        with App(made, *args) as app:
            drawn = app.see(text) - app.began
            app.watch(0.3)
            runs.append((drawn * 1000, app.peak_mib()))
    return median(drawn for drawn, _ in runs), max(peak for _, peak in runs)


def start(bench: Bench) -> None:
    with project(bench) as made:
        made.chain(1)
        for _ in range(1000):
            made.run(*RUN)
        for number in range(1000):
            made.agent(f"agent-{number}")
        ours, _ = opening(made, "DONE")
    theirs = (
        median(peer(bench, "LangGraph", "chain", 1).wall_s for _ in range(5)) * 1000
    )
    row(
        "Start to the board, with 1,000 agents and 1,000 runs",
        f"{ours:.0f} ms; LangGraph {theirs:.0f} ms",
    )


def streaming(bench: Bench) -> None:
    for protocol in PROTOCOLS:
        streaming_over(bench, protocol)


def streaming_over(bench: Bench, protocol: str) -> None:
    names, dice, delays = (
        [f"agent-{number}" for number in range(64)],
        random.Random(1),
        [],
    )
    with project(bench, model="stream", parallel=64, protocol=protocol) as made:
        for name in names:
            made.agent(name)
        made.fan_out(names)
        with App(made, *RUN, "--auto") as app:
            app.see("w00")
            app.watch(2)
            began, used = time.perf_counter(), app.cpu_s()
            app.watch(10)
            cores = (app.cpu_s() - used) / (time.perf_counter() - began)
            # The palette echoes a letter that nothing else on the screen holds.
            app.press(":")
            while time.perf_counter() - app.began < STREAM_SECONDS - 1:
                app.watch(dice.uniform(0.02, 0.04))
                pressed = time.perf_counter()
                app.press("ж")
                delays.append((app.see("ж") - pressed) * 1000)
                app.press("\x7f")
            app.press("\x1b")
            app.see("Completed.")
        whole = [f"w{number:05}" for number in range(STREAM_SECONDS * TOKENS_A_SECOND)]
        lost = sum(
            step["output"].split() != whole for step in made.json("show")["steps"]
        )
    paint = f"{median(delays):.1f} ms, p99 {quantiles(delays, n=100)[98]:.1f} ms of {len(delays)}"
    row(
        f"64 agents streaming over {protocol}",
        f"key to paint {paint}; {cores:.3f} cores; {lost} replies differ",
    )


def waiting(bench: Bench) -> None:
    with project(bench) as made:
        made.chain(2)
        with App(made, *RUN) as app:
            app.see("Next:")
            board, delays = next((made.folder / ".harness/blackboard").iterdir()), []
            for letter in "бгджзилпфцчшщэюя":
                app.watch(0.3)
                written = time.perf_counter()
                (board / f"{letter}.md").write_text("An edit\n")
                delays.append((app.see(letter) - written) * 1000)
                (board / f"{letter}.md").unlink()
            row(
                "A file on the blackboard",
                f"{median(delays):.0f} ms, at most {max(delays):.0f}",
            )
            app.watch(70)
            used = app.cpu_s()
            drawn = app.watch(30)
            row(
                "Waiting 30 s",
                f"{drawn} bytes drawn, {app.cpu_s() - used:.2f} s of CPU",
            )


def long_run(bench: Bench) -> None:
    steps = 500 // FLOOD_MB
    figures = {}
    for model in ["mock", "flood"]:
        with project(bench, model=model, parallel=4) as made:
            made.fan_out(["worker"] * steps)
            with App(made, *RUN, "--auto") as app:
                app.see("Completed.")
                live = app.peak_mib()
            figures[model] = (live, *opening(made, "Completed.", "attach"))
    (live, opens, reopened), (_, small, _) = figures["flood"], figures["mock"]
    memory = f"{live:.0f} MiB live, {reopened:.0f} MiB reopened"
    row(
        "500 MB of transcripts",
        f"{memory}; opens in {opens:.0f} ms, a small run in {small:.0f} ms",
    )
