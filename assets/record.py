"""Plays the demo in a pseudo-terminal, and draws it as an animation.

Usage: record.py PROGRAM OUT.gif     Needs pyte, Pillow and the DejaVu fonts.
"""

import os
import pty
import select
import subprocess
import sys
import tempfile
import termios
import time
from pathlib import Path

import pyte
from PIL import Image, ImageDraw, ImageFont

COLUMNS, ROWS = 130, 38
CELL_WIDTH, CELL_HEIGHT = 8.43, 17
FRAME_S, PATIENCE_S = 0.25, 60
INK, PAPER = "d4d4d4", "16161e"

# What to wait for, how many seconds to let the viewer look, and the keys to press then.
SCRIPT = [
    ("Steps", 0, ":theme\r"),
    ("dark", 0, "dark\r"),
    ("Next: 2", 2, "c"),
    # The board: two more tasks for the team `solo`, while the first goes on.
    ("AUTO", 2, "H"),
    ("New task", 1, "\t"),
    ("Teams", 1, "Gkk"),
    ("for solo", 1, "\r"),
    ("", 0, "Count the notes"),
    ("", 0.5, "\r"),
    ("solo · 1 step", 0, "Document the port"),
    ("", 0.5, "\r"),
    ("2 need you", 1, "\x0c"),
    ("▲ 1 of", 2, "y"),
    ("1 needs you", 1, ">"),
    ("▲ 1 of", 2, "y"),
    ("2 to review", 0, ""),
    ("keeps failing", 0.5, "g"),
    ("▲ 1 of", 2, "\r"),
    # Inside the first run.
    ("Steps", 0, ""),
    ("▲ 1 of", 1, "y"),
    ("not applied", 2, "d"),
    ("", 0.5, "]]]]]"),
    ("", 3, "H"),
    ("3 to review", 3, ""),
]

Cells = list[list[pyte.screens.Char]]


def play(program: Path, home: str) -> list[Cells]:
    terminal, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (ROWS, COLUMNS))
    env = {
        "HOME": home,
        "TMPDIR": home,
        "PATH": "/usr/bin:/bin",
        "LANG": "C.UTF-8",
        "TERM": "xterm-256color",
        "COLORTERM": "truecolor",
    }
    command = ["setsid", "--ctty", str(program), "demo"]
    app = subprocess.Popen(
        command, cwd=home, env=env, stdin=theirs, stdout=theirs, stderr=theirs
    )
    screen = pyte.Screen(COLUMNS, ROWS)
    stream, frames = pyte.ByteStream(screen), []

    def film() -> None:
        end = time.monotonic() + FRAME_S
        # On until a pause, so that no frame is half drawn.
        while select.select([terminal], [], [], max(end - time.monotonic(), 0.005))[0]:
            drawn = os.read(terminal, 1 << 16)
            if b"\x1b[c" in drawn:
                os.write(terminal, b"\x1b[?62c")
            stream.feed(drawn.replace(b"\x1b[?u", b""))
        if "".join(screen.display).strip():
            rows = screen.buffer
            frames.append([[rows[y][x] for x in range(COLUMNS)] for y in range(ROWS)])

    try:
        for text, pause_s, keys in SCRIPT:
            deadline = time.monotonic() + PATIENCE_S
            while text not in "\n".join(screen.display):
                if time.monotonic() > deadline:
                    sys.exit("\n".join([f"{text!r} never showed:", *screen.display]))
                film()
            for _ in range(round(pause_s / FRAME_S)):
                film()
            os.write(terminal, keys.encode())
            film()
            if keys == "dark\r":
                frames.clear()  # The film begins once the theme is on.
    finally:
        app.terminate()
        app.wait()
    return frames


def draw(cells: Cells, fonts: dict[str, ImageFont.FreeTypeFont]) -> Image.Image:
    image = Image.new("RGB", (round(COLUMNS * CELL_WIDTH), ROWS * CELL_HEIGHT))
    pen, letters = ImageDraw.Draw(image), []
    for y, row in enumerate(cells):
        for x, cell in enumerate(row):
            ink, paper = (
                cell.fg.replace("default", INK),
                cell.bg.replace("default", PAPER),
            )
            if cell.reverse:
                ink, paper = paper, ink
            corner = (x * CELL_WIDTH, y * CELL_HEIGHT)
            pen.rectangle(
                (*corner, corner[0] + CELL_WIDTH, corner[1] + CELL_HEIGHT), f"#{paper}"
            )
            letters.append((corner, cell, f"#{ink}"))
    for corner, cell, ink in letters:
        # The monospaced faces lack the spinner's dots, and the bold one lacks lines.
        face = "Mono-Bold" if cell.bold and cell.data < "─" else "Mono"
        if cell.data.strip():
            pen.text(
                corner, cell.data, ink, fonts["" if "⠀" <= cell.data <= "⣿" else face]
            )
    return image


def main(program: str, out: str) -> None:
    with tempfile.TemporaryDirectory() as home:
        frames = play(Path(program).resolve(), home)
    faces = ["", "Mono", "Mono-Bold"]
    fonts = {face: ImageFont.truetype(f"DejaVuSans{face}.ttf", 14) for face in faces}
    images = [draw(cells, fonts) for cells in frames]
    # One palette for all, so that each frame stores only what has changed.
    samples = images[:: len(images) // 8]
    sheet = Image.new("RGB", (images[0].width, images[0].height * len(samples)))
    for number, image in enumerate(samples):
        sheet.paste(image, (0, number * image.height))
    palette = sheet.quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=2)
    first, *rest = (
        it.quantize(palette=palette, dither=Image.Dither.NONE) for it in images
    )
    first.save(out, save_all=True, append_images=rest, duration=FRAME_S * 1000, loop=0)


if __name__ == "__main__":
    main(*sys.argv[1:])
