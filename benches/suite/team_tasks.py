"""The project and the two tasks on which the teams are compared."""

from dataclasses import dataclass
from pathlib import Path

CHECK = "python3 -B -m unittest"
QUANTITIES = ["length", "mass", "duration", "volume", "area", "speed"]
UNITS_IN_A_MODULE = 20

# The fault that every module has, and its fix.
FAULTY_LINE = '    number, _, unit = text.partition(" ")'
FIXED_LINE = '    number, _, unit = text.strip().partition(" ")'
TEST_CLASS = "class ParseTest(unittest.TestCase):"
NEW_TEST = """
    def test_surrounding_spaces_are_ignored(self):
        self.assertEqual(module.parse("  2 u1 "), 2)
"""

README = f"""# measures

A Python library that parses quantities such as `3 u2`, and converts them between units.
Each kind of quantity has a module in `measures/`, and its tests in `tests/`.

Run the tests with `{CHECK}`.
"""
MANIFEST = """[project]
name = "measures"
version = "1.0.0"
requires-python = ">=3.9"
"""


@dataclass(frozen=True)
class Task:
    """The same work as a request for a change, and as a question for teams that change nothing."""

    name: str
    change: str
    question: str
    quantities: list[str]


SMALL = Task(
    "small",
    "Parsing a length fails if spaces surround it. Fix that, and add a test.",
    "Why does parsing a length fail if spaces surround it?",
    QUANTITIES[:1],
)
LARGE = Task(
    "large",
    "Parsing any quantity fails if spaces surround it. Fix that, and add tests.",
    "Why does parsing any quantity fail if spaces surround it?",
    QUANTITIES,
)
TASKS = [SMALL, LARGE]


def module_path(quantity: str) -> str:
    return f"measures/{quantity}.py"


def test_path(quantity: str) -> str:
    return f"tests/test_{quantity}.py"


def paths(quantities: list[str]) -> list[str]:
    return [path(name) for name in quantities for path in (module_path, test_path)]


def edits(quantity: str) -> list[tuple[str, str, str]]:
    """The fix of one module and its new test, each as a path, the old text and the new text."""
    return [
        (module_path(quantity), FAULTY_LINE, FIXED_LINE),
        (test_path(quantity), TEST_CLASS, TEST_CLASS + NEW_TEST),
    ]


def module_text(quantity: str) -> str:
    units = range(1, UNITS_IN_A_MODULE + 1)
    factors = "".join(f'    "u{unit}": {unit},\n' for unit in units)
    conversions = "".join(
        f'''

def to_u{unit}(value):
    """Converts the {quantity} in the base unit to u{unit}."""
    if value < 0:
        raise ValueError("the {quantity} can't be negative")
    return value / FACTORS["u{unit}"]
'''
        for unit in units
    )
    return f'''"""Parses and converts values of {quantity}."""

FACTORS = {{
{factors}}}


def parse(text):
    """Returns the {quantity} that the text gives, in the base unit."""
{FAULTY_LINE}
    return float(number) * FACTORS[unit]
{conversions}'''


def test_text(quantity: str) -> str:
    tests = "".join(
        f"""
    def test_u{unit}(self):
        self.assertEqual(module.to_u{unit}(module.parse("3 u{unit}")), 3)
"""
        for unit in range(1, UNITS_IN_A_MODULE + 1)
    )
    imports = f"import unittest\n\nfrom measures import {quantity} as module"
    return f"{imports}\n\n\n{TEST_CLASS}{tests}"


def write_project(folder: Path) -> None:
    files = {
        "README.md": README,
        "pyproject.toml": MANIFEST,
        "measures/__init__.py": "",
        "tests/__init__.py": "",
    }
    for quantity in QUANTITIES:
        files[module_path(quantity)] = module_text(quantity)
        files[test_path(quantity)] = test_text(quantity)
    for path, text in files.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(text)


def apply_fix(folder: Path, task: Task) -> None:
    """Makes the task's edits directly, for a team that reviews them."""
    for quantity in task.quantities:
        for path, old, new in edits(quantity):
            (folder / path).write_text((folder / path).read_text().replace(old, new))
