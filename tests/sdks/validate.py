"""Checks request bodies against the types of the vendors' SDKs, and prints what doesn't fit.

Usage: validate.py FILE     FILE holds a JSON list of {"protocol": ..., "body": ...}.
"""

import functools
import json
import sys
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typing_extensions as extensions
from anthropic.types import message_create_params as anthropic
from google.genai import types as gemini
from ollama._types import ChatRequest
from openai.types.chat import completion_create_params as chat
from openai.types.responses import response_create_params as responses

PARAMS = {
    "anthropic": anthropic.MessageCreateParamsStreaming,
    "openai": chat.CompletionCreateParamsStreaming,
    "responses": responses.ResponseCreateParamsStreaming,
}
GEMINI = {
    "contents": gemini.Content,
    "systemInstruction": gemini.Content,
    "tools": gemini.Tool,
    "generationConfig": gemini.GenerationConfig,
}


@functools.cache
def fields_of(kind):
    return extensions.get_type_hints(kind, include_extras=True)


def misfits(value: Any, kind: Any, place: str) -> list[str]:
    """The SDKs' parameters are TypedDicts, which nothing checks at run time."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind in (Any, object):
        return []
    if origin in (Annotated, extensions.Required, extensions.NotRequired):
        return misfits(value, arguments[0], place)
    if isinstance(kind, extensions.TypeAliasType):
        return misfits(value, kind.__value__, place)
    if origin in (Union, types.UnionType):
        # The branch that came furthest has the most telling complaint.
        tried = [misfits(value, branch, place) for branch in arguments]
        return min(tried, key=lambda found: (len(found), -sum(map(len, found))))
    if origin is Literal:
        fits = value in arguments
    elif extensions.is_typeddict(kind) and isinstance(value, dict):
        fields = fields_of(kind)
        required = [
            key for key, it in fields.items() if get_origin(it) is extensions.Required
        ]
        found = [f"{place}.{key} is missing" for key in required if key not in value]
        for key, inner in value.items():
            unknown = [f"{place}.{key} is unknown"]
            found += (
                misfits(inner, fields[key], f"{place}.{key}")
                if key in fields
                else unknown
            )
        return found
    elif origin in (dict, Mapping):
        fits = isinstance(value, dict)
    elif origin is not None and isinstance(value, list):
        return [
            it
            for n, item in enumerate(value)
            for it in misfits(item, arguments[0], f"{place}[{n}]")
        ]
    else:
        fits = type(value) is kind or (kind is float and type(value) is int)
    return [] if fits else [f"{place} can't be {json.dumps(value)[:80]}"]


def check(protocol: str, body: dict) -> list[str]:
    if protocol in PARAMS:
        return misfits(body, PARAMS[protocol], protocol)
    try:
        if protocol == "ollama":
            ChatRequest.model_validate(body)
            return [
                f"ollama.{key} is unknown"
                for key in body
                if key not in ChatRequest.model_fields
            ]
        for key, value in body.items():
            for item in value if isinstance(value, list) else [value]:
                GEMINI[key].model_validate_json(json.dumps(item))
    except (KeyError, ValueError) as error:
        return [f"{protocol}: {error!r}"]
    return []


requests = json.loads(Path(sys.argv[1]).read_text())
problems = {
    it for request in requests for it in check(request["protocol"], request["body"])
}
print("\n".join(sorted(problems)))
sys.exit(bool(problems))
