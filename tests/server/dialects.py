"""A template for each family's calls and thinking, and what its model says for the same reply."""

import re
from dataclasses import dataclass

TURNS = """
{%- for tool in tools or [] %}<|tool|>{{ tool | tojson }}{% endfor %}
{%- for message in messages %}<|{{ message.role }}|>
  {%- if message.reasoning_content %}THINKING{% endif %}{{ message.content }}
  {%- if message.tool_calls %}OPEN
    {%- for call in message.tool_calls %}
      {%- set name, arguments = call.function.name, call.function.arguments -%}
      CALL
    {%- endfor %}CLOSE
  {%- endif %}<|stop|>
{%- endfor %}
{%- if add_generation_prompt %}<|assistant|>{% endif %}"""
JSON = "{{ arguments | tojson }}"
ARGUMENTS = {"zip": "02134", "days": 2, "units": ["°C", True]}
WRITTEN = '{"zip": "02134", "days": 2, "units": ["°C", true]}'


@dataclass
class Dialect:
    template: str
    calls: str
    """`weather` with ARGUMENTS, and then `time` with none."""
    thinking: str = "<think>Hm.</think>"
    text: str = "Rain."

    @property
    def tags(self):
        """Those that a tokenizer would have as special tokens."""
        return sorted(
            set(re.findall(r"<[|｜][^<>]*>|<\w+\|>|\[/?[A-Z_]+\]", self.calls + self.thinking + self.text))
        )


def dialect(call, said, around=("", ""), thinking=("<think>", "</think>"), prelude=""):
    opening, closing = thinking
    parts = {
        "THINKING": opening + "{{ message.reasoning_content }}" + closing,
        "OPEN": around[0],
        "CLOSE": around[1],
        "CALL": call,
    }
    template = re.sub("|".join(parts), lambda found: parts[found[0]].replace("\n", "{{ '\\n' }}"), TURNS)
    return Dialect(prelude + template, around[0] + said + around[1], f"{opening}Hm.{closing}")


def each_argument(text):
    value = "{{ value if value is string else value | tojson }}"
    return (
        "{% for key, value in arguments.items() %}"
        + text.replace("KEY", "{{ key }}").replace("VALUE", value)
        + "{% endfor %}"
    )


COMMA = "{{ ', ' if not loop.first }}"
GEMMA_VALUES = """{% macro write(value) %}
{%- if value is string %}<|"|>{{ value }}<|"|>
{%- elif value is mapping %}{{ '{' }}
  {%- for key, item in value.items() %}{{ ',' if not loop.first }}{{ key }}:{{ write(item) }}{% endfor %}}
{%- elif value is iterable %}[{% for item in value %}{{ ',' if not loop.first }}{{ write(item) }}{% endfor %}]
{%- else %}{{ value | tojson }}{% endif %}{% endmacro %}"""
CHANNELS = """
{%- for tool in tools or [] %}<|start|>developer<|message|>functions.{{ tool | tojson }}<|end|>{% endfor %}
{%- for message in messages %}
  {%- if message.tool_calls %}{% set call = message.tool_calls[0].function -%}
    <|start|>assistant to=functions.{{ call.name }}<|channel|>commentary json<|message|>
    {{- call.arguments | tojson }}<|call|>
  {%- else %}<|start|>{{ message.role }}<|message|>{{ message.content }}<|end|>{% endif %}
{%- endfor %}
{%- if add_generation_prompt %}<|start|>assistant{% endif %}"""

DIALECTS = {
    "hermes": dialect(
        '<tool_call>\n{"name": "{{ name }}", "arguments": ' + JSON + "}\n</tool_call>",
        f'<tool_call>\n{{"name": "weather", "arguments": {WRITTEN}}}\n</tool_call>'
        '<tool_call>\n{"name": "time", "arguments": {}}\n</tool_call>',
    ),
    "qwen-xml": dialect(
        "<tool_call>\n<function={{ name }}>\n"
        + each_argument("<parameter=KEY>\nVALUE\n</parameter>\n")
        + "</function>\n</tool_call>",
        "<tool_call>\n<function=weather>\n<parameter=zip>\n02134\n</parameter>\n<parameter=days>\n2\n</parameter>\n"
        '<parameter=units>\n["°C", true]\n</parameter>\n</function>\n</tool_call>'
        "<tool_call>\n<function=time>\n</function>\n</tool_call>",
    ),
    "glm": dialect(
        "<tool_call>{{ name }}"
        + each_argument("<arg_key>KEY</arg_key><arg_value>VALUE</arg_value>")
        + "</tool_call>",
        "<tool_call>weather<arg_key>zip</arg_key><arg_value>02134</arg_value><arg_key>days</arg_key>"
        '<arg_value>2</arg_value><arg_key>units</arg_key><arg_value>["°C", true]</arg_value></tool_call>'
        "<tool_call>time</tool_call>",
    ),
    "mistral": dialect(
        "[TOOL_CALLS]{{ name }}[ARGS]" + JSON,
        f"[TOOL_CALLS]weather[ARGS]{WRITTEN}[TOOL_CALLS]time[ARGS]{{}}",
        thinking=("[THINK]", "[/THINK]"),
    ),
    "mistral-list": dialect(
        COMMA + '{"name": "{{ name }}", "arguments": ' + JSON + ', "id": "{{ call.id }}"}',
        f'{{"name": "weather", "arguments": {WRITTEN}, "id": "a1b2c3d4e"}}, '
        '{"name": "time", "arguments": {}, "id": "f5g6h7i8j"}',
        ("[TOOL_CALLS][", "]"),
    ),
    "granite": dialect(
        COMMA + '{"name": "{{ name }}", "arguments": ' + JSON + "}",
        f'{{"name": "weather", "arguments": {WRITTEN}}}, {{"name": "time", "arguments": {{}}}}',
        ("<|tool_call|>[", "]"),
    ),
    "lfm2": dialect(
        COMMA
        + "{{ name }}({% for key, value in arguments.items() %}"
        + COMMA
        + "{{ key }}={{ value | tojson }}{% endfor %})",
        'weather(zip="02134", days=2, units=["°C", True]), time()',
        ("<|tool_call_start|>[", "]<|tool_call_end|>"),
    ),
    "gemma4": dialect(
        "<|tool_call>call:{{ name }}{{ write(arguments) }}<tool_call|>",
        '<|tool_call>call:weather{zip:<|"|>02134<|"|>,days:2,units:[<|"|>°C<|"|>,true]}<tool_call|><|tool_call>call:time{}<tool_call|>',
        thinking=("<|channel>thought\n", "<channel|>"),
        prelude=GEMMA_VALUES,
    ),
    "deepseek": dialect(
        "<｜tool▁call▁begin｜>{{ name }}<｜tool▁sep｜>" + JSON + "<｜tool▁call▁end｜>",
        f"<｜tool▁call▁begin｜>weather<｜tool▁sep｜>{WRITTEN}<｜tool▁call▁end｜><｜tool▁call▁begin｜>time<｜tool▁sep｜>{{}}<｜tool▁call▁end｜>",
        ("<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"),
    ),
    "kimi": dialect(
        "<|tool_call_begin|>{{ call.id }}<|tool_call_argument_begin|>" + JSON + "<|tool_call_end|>",
        f"<|tool_call_begin|>functions.weather:0<|tool_call_argument_begin|>{WRITTEN}<|tool_call_end|>"
        "<|tool_call_begin|>functions.time:1<|tool_call_argument_begin|>{}<|tool_call_end|>",
        ("<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"),
    ),
    "unheard-of": dialect(
        "<run tool='{{ name }}'>" + each_argument("<set what='KEY'>VALUE</set>") + "</run>",
        "<run tool='weather'><set what='zip'>02134</set><set what='days'>2</set>"
        "<set what='units'>[\"°C\", true]</set></run><run tool='time'></run>",
        ("<plan>", "</plan>"),
        ("<ponder>", "</ponder>"),
    ),
    # It takes its tools in the system message, and writes no calls.
    "phi4": Dialect(
        "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}"
        "{% if 'tools' in message %}<|tool|>{{ message.tools }}<|/tool|>{% endif %}<|end|>{% endfor %}"
        "<|assistant|>",
        f'<|tool_call|>[{{"name": "weather", "arguments": {WRITTEN}}}, '
        '{"name": "time", "arguments": {}}]',
        thinking="",
    ),
    # A call ends its turn.
    "gpt-oss": Dialect(
        CHANNELS,
        f"<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{WRITTEN}",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant",
        "<|channel|>final<|message|>Rain.",
    ),
}
