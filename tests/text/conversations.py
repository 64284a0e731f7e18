"""Chat request bodies that between them reach the branches of real templates."""

from typing import Any

Json = dict[str, Any]


def say(role: str, content: Any, **fields: Any) -> Json:
    return {"role": role, "content": content, **fields}


def call(identifier: str, name: str, arguments: Any) -> Json:
    return {"id": identifier, "type": "function", "function": {"name": name, "arguments": arguments}}


def tool(name: str, description: str, required: list[str], **properties: Json) -> Json:
    parameters = {"type": "object", "properties": properties, "required": required}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def parts(*texts: str) -> list[Json]:
    return [{"type": "text", "text": text} for text in texts]


TIDE = tool(
    "tide_times",
    'High & low water at a port, in <local> time.\nIt\'s "approximate".',
    ["port"],
    port={"type": "string", "description": "A port, such as Ísafjörður"},
    unit={"type": "string", "description": "For heights", "enum": ["m", "ft"], "default": "m"},
    days={"type": "integer", "description": "How many", "minimum": 1, "maximum": 2**64 - 1},
)
ROUTE = tool(
    "plan_route",
    "Plans a passage",
    ["stops", "boat"],
    stops={"type": "array", "description": "In order", "items": {"type": "string"}},
    legs={
        "type": "array",
        "description": "Known",
        "items": {"type": "object", "properties": {"to": {"type": "string"}}},
    },
    boat={
        "type": "object",
        "description": "The vessel",
        "properties": {
            "Draft": {"type": "number", "description": "Metres", "default": 1.0, "minimum": 1e-07}
        },
        "required": ["Draft"],
        "additionalProperties": False,
    },
    night={"type": "boolean", "description": "Sail after dark", "nullable": True, "default": None},
)
UNIONS = tool(
    "log",
    "Writes a line",
    [],
    level={"type": ["string", "null"], "description": "Optional"},
    value={
        "oneOf": [{"type": "string"}, {"type": "number", "description": "A reading"}],
        "description": "Any",
    },
    tags={"type": "array", "description": "No item type"},
)

SYSTEM = say("system", "You are a harbour pilot.\n")
ASK = say("user", "When is high water at Vigo?")
AWKWARD = "  \u00a0Ça va? 潮 🌊 'a' \"b\" \\n <i>&</i> {{ x }} {% y %} %s {0}\t\r\n\x1c\u2028\n "
ROUTE_ARGUMENTS = {"stops": ["Vigo", "A Coruña"], "boat": {"Draft": 2.0, "name": None}, "night": True}
ONE_CALL = [call("call00001", "tide_times", {"port": "Vigo", "days": 2})]
RESULT = say("tool", '{"high": "06:12"}', tool_call_id="call00001", name="tide_times")

CONVERSATIONS: dict[str, Json] = {
    "plain": {"messages": [ASK]},
    "system": {"messages": [SYSTEM, ASK]},
    "developer": {"messages": [say("developer", "Be brief."), ASK]},
    "turns": {"messages": [SYSTEM, ASK, say("assistant", " At six. "), say("user", "And low?")]},
    "awkward_text": {"messages": [say("user", AWKWARD), say("assistant", AWKWARD), say("user", "")]},
    "repeated_role": {"messages": [ASK, ASK, SYSTEM]},
    "no_generation_prompt": {"messages": [ASK, say("assistant", "At six.")], "add_generation_prompt": False},
    "tools": {"messages": [ASK], "tools": [TIDE]},
    "nested_tools": {"messages": [SYSTEM, ASK], "tools": [TIDE, ROUTE]},
    "union_tools": {"messages": [ASK], "tools": [UNIONS, tool("now", "The time", [])]},
    "empty_tools": {"messages": [ASK], "tools": []},
    "tool_result": {"messages": [ASK, say("assistant", "", tool_calls=ONE_CALL), RESULT], "tools": [TIDE]},
    "null_content": {"messages": [ASK, say("assistant", None, tool_calls=ONE_CALL), RESULT], "tools": [TIDE]},
    "arguments_as_text": {
        "messages": [
            ASK,
            say("assistant", "", tool_calls=[call("call00001", "tide_times", '{"port": "Vigo"}')]),
            RESULT,
        ],
        "tools": [TIDE],
    },
    "two_calls": {
        "messages": [
            SYSTEM,
            ASK,
            say(
                "assistant",
                "Checking.",
                tool_calls=[*ONE_CALL, call("call00002", "plan_route", ROUTE_ARGUMENTS)],
            ),
            RESULT,
            say("tool", "41 miles", tool_call_id="call00002", name="plan_route"),
            say("assistant", "Leave at six."),
            say("user", "Thanks"),
        ],
        "tools": [TIDE, ROUTE],
    },
    "object_result": {
        "messages": [
            ASK,
            say("assistant", "", tool_calls=ONE_CALL),
            {**RESULT, "content": {"m": [3.5, None, "é"]}},
        ],
        "tools": [TIDE],
    },
    "reasoning_field": {
        "messages": [
            ASK,
            say("assistant", "At six.", reasoning_content="\nSpring tide.\n"),
            say("user", "Sure?"),
            say("assistant", "", reasoning="Look it up.", tool_calls=ONE_CALL),
            RESULT,
        ],
        "tools": [TIDE],
    },
    "reasoning_inline": {
        "messages": [
            ASK,
            say("assistant", "<think>\nSpring tide.\n</think>\n\nAt six."),
            say("user", "Sure?"),
        ]
    },
    "thinking_on": {
        "messages": [SYSTEM, ASK],
        "chat_template_kwargs": {"enable_thinking": True, "thinking": True, "reasoning_effort": "high"},
    },
    "thinking_off": {
        "messages": [ASK],
        "chat_template_kwargs": {"enable_thinking": False, "date_string": "1 May 2020", "bos_token": "<B>"},
    },
    "content_parts": {
        "messages": [
            say("system", parts("Be brief.")),
            say("user", parts("When is ", "high water? ")),
            say("assistant", parts("At six.")),
            say("user", [{"type": "image"}, *parts("And here?")]),
        ]
    },
    "documents": {"messages": [ASK], "documents": [{"doc_id": 1, "title": "Almanac", "text": "HW 06:12"}]},
}
