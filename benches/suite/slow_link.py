"""Runs a command, and delays each byte to and from it. ssh uses this as its ProxyCommand.

Usage: slow_link.py ROUND_TRIP_MS COMMAND...
"""

import os
import queue
import subprocess
import sys
import threading
import time


def relay(source: int, sink: int, delay_s: float) -> None:
    in_flight: queue.Queue[tuple[float, bytes]] = queue.Queue()

    def receive() -> None:
        while data := os.read(source, 1 << 16):
            in_flight.put((time.perf_counter() + delay_s, data))
        in_flight.put((0, b""))

    threading.Thread(target=receive, daemon=True).start()
    with open(sink, "wb", closefd=False) as output:
        while (packet := in_flight.get())[1]:
            time.sleep(max(packet[0] - time.perf_counter(), 0))
            output.write(packet[1])
            output.flush()


def main(round_trip_ms: str, *command: str) -> None:
    delay_s = float(round_trip_ms) / 2000
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert server.stdin is not None and server.stdout is not None
    answers = (server.stdout.fileno(), sys.stdout.fileno(), delay_s)
    threading.Thread(target=relay, args=answers, daemon=True).start()
    relay(sys.stdin.fileno(), server.stdin.fileno(), delay_s)


if __name__ == "__main__":
    main(*sys.argv[1:])
