#!/usr/bin/env python3
"""Refreshes src/models/models.toml from the price table in LiteLLM's latest release.

It needs Python 3.11 and pip. What was entered by hand is kept: the aliases, the models that
LiteLLM doesn't list, and the prices that have a `from` date until LiteLLM has caught up with them.
"""

import datetime
import json
import re
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path
from typing import Any

Table = dict[str, Any]

FILE = Path(__file__).resolve().parent.parent / "src/models/models.toml"
NAMES = re.compile(r"(claude|gpt|gemini|grok|deepseek)-[a-z0-9.-]+|o\d(-[a-z]+)?")
PROVIDERS = {"anthropic", "openai", "gemini", "xai", "deepseek"}
# A dated id is matched by its undated name, and the other models don't write code.
SKIPPED = re.compile(
    r"\d{4}|\d\d-\d\d$|audio|search|tts|image|vision|omni|robotics|gemma|daybreak|rosalind|law|health"
    r"|beta|experimental|customtools|latest"
)
RATES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}


def download() -> tuple[str, Table]:
    """Returns LiteLLM's version and its price table."""
    with tempfile.TemporaryDirectory() as folder:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        subprocess.run(
            [*pip, "--only-binary=:all:", "--dest", folder, "litellm"], check=True
        )
        (wheel,) = Path(folder).glob("*.whl")
        with zipfile.ZipFile(wheel) as archive:
            table = archive.read("litellm/model_prices_and_context_window_backup.json")
    return wheel.name.split("-")[1], json.loads(table)


def rates(entry: Table, suffix: str) -> Table:
    """The dollars for a million tokens of each kind."""
    found = {name: entry.get(key + suffix) for name, key in RATES.items()}
    return {name: round(rate * 1e6, 6) for name, rate in found.items() if rate}


def convert(entry: Table) -> Table:
    prices = [rates(entry, "")]
    for key in entry:
        if tier := re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key):
            prices.append(
                {"above": int(tier[2]) * 1000} | prices[0] | rates(entry, tier[1])
            )
    model = {"context": entry["max_input_tokens"], "output": entry["max_output_tokens"]}
    if entry.get("supports_adaptive_thinking"):
        model["reasoning"] = "adaptive"
    elif entry.get("supports_reasoning"):
        model["reasoning"] = "yes"
    return model | {"prices": prices}


def is_wanted(name: str, entry: Table) -> bool:
    needed = ["max_input_tokens", "max_output_tokens", RATES["input"], RATES["output"]]
    return (
        entry.get("litellm_provider") in PROVIDERS
        and entry.get("mode") in ("chat", "responses")
        and all(entry.get(key) for key in needed)
        and NAMES.fullmatch(name) is not None
        and SKIPPED.search(name) is None
    )


def inline(value: Any) -> str:
    """A value as TOML writes it on one line."""
    if isinstance(value, dict):
        return (
            "{ "
            + ", ".join(f"{key} = {inline(it)}" for key, it in value.items())
            + " }"
        )
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    return json.dumps(value) if isinstance(value, str) else str(value)


def main() -> None:
    head, marker, _ = FILE.read_text().partition("[models]\n")
    models: Table = tomllib.loads(FILE.read_text())["models"]
    version, table = download()
    for key, entry in table.items():
        name = key.removeprefix(f"{entry.get('litellm_provider')}/")
        if not is_wanted(name, entry):
            continue
        model = convert(entry)
        for price in models.get(name, {}).get("prices", []):
            undated = {field: it for field, it in price.items() if field != "from"}
            if "from" in price and undated not in model["prices"]:
                model["prices"].append(price)
        models[name] = model
    today = datetime.datetime.now(datetime.UTC).date()
    head = re.sub(r"(?m)^checked = .*$", f'checked = "{today}"', head)
    head = re.sub(r"LiteLLM [\d.]*\d", f"LiteLLM {version}", head)
    lines = (f'"{name}" = {inline(models[name])}\n' for name in sorted(models))
    FILE.write_text(head + marker + "".join(lines))
    print(f"{len(models)} models. Check that the aliases still name the newest ones.")


if __name__ == "__main__":
    main()
