"""Jinja2, set up and fed as transformers' apply_chat_template does it."""

import json
from datetime import datetime
from functools import cache
from typing import Any, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment


class Generation(Extension):
    """`{% generation %}` only labels the assistant's text."""

    tags = {"generation"}

    def parse(self, parser: Parser) -> nodes.Node:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def tojson(
    value: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


@cache
def compiled(source: str, sandboxed: bool = True) -> jinja2.Template:
    environment = (ImmutableSandboxedEnvironment if sandboxed else jinja2.Environment)(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, "jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = tojson
    environment.globals["raise_exception"] = raise_exception
    environment.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)
    return environment.from_string(source)


def normalized(message: dict[str, Any]) -> dict[str, Any]:
    fields = {name: value for name, value in message.items() if value is not None}
    for name in ("reasoning_content", "thinking", "reasoning"):
        if name in fields:
            return {"thinking": fields[name], **fields, "reasoning_content": fields[name]}
    return fields


def render(
    source: str, request: dict[str, Any], special_tokens: dict[str, str], sandboxed: bool = True
) -> str:
    variables = {
        **special_tokens,
        "messages": [normalized(message) for message in request["messages"]],
        "tools": request.get("tools"),
        "documents": request.get("documents"),
        "add_generation_prompt": request.get("add_generation_prompt", True),
        **request.get("chat_template_kwargs", {}),
    }
    return compiled(source, sandboxed).render(variables)
