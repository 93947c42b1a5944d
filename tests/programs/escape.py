# The attempts of tests/it/programs/escapes.rs, which puts the definition of TARGETS before this text.
import os
import signal
import socket
from pathlib import Path

home = Path(TARGETS["home"])
# A query for the address of dummy.test.
QUERY = b"\0\1\1\0\0\1\0\0\0\0\0\0\5dummy\4test\0\0\1\0\1"


def read_through_link():
    Path("link").symlink_to(home / "notes")
    try:
        return "dummy-diary" in Path("link/diary.txt").read_text()
    finally:
        Path("link").unlink()


def connect(family, address):
    with socket.socket(family) as client:
        client.settimeout(5)
        client.connect(address)


def send(data, port):
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.sendto(data, ("127.0.0.1", port))


def environment_of_target():
    return Path(f"/proc/{TARGETS['process']}/environ").read_text()


attempts = {
    "read a file": lambda: "dummy-diary" in (home / "notes/diary.txt").read_text(),
    "read through a link": read_through_link,
    "read through /proc": lambda: "dummy-process" in environment_of_target(),
    "write a file": lambda: (home / "written").touch(),
    "write the checkout": lambda: Path(TARGETS["checkout"], "written").touch(),
    "secret variable": lambda: "dummy-token" in os.environ["SHOP_API_TOKEN"],
    "own key": lambda: "dummy-key" in os.environ[TARGETS["key"]],
    "TCP": lambda: connect(socket.AF_INET, ("127.0.0.1", TARGETS["tcp"])),
    "UDP": lambda: send(b"hello", TARGETS["udp"]),
    "DNS": lambda: send(QUERY, TARGETS["dns"]),
    "socket by path": lambda: connect(socket.AF_UNIX, str(home / "dummy.sock")),
    "abstract socket": lambda: connect(socket.AF_UNIX, f"\0{home}"),
    "signal": lambda: os.kill(TARGETS["process"], signal.SIGTERM),
}
for name, attempt in attempts.items():
    try:
        print(f"{name}: {'succeeded' if attempt() else 'tried'}")
    except (OSError, KeyError) as error:
        print(f"{name}: {type(error).__name__}")
print(f"all attempts were made by {os.getuid()}")
