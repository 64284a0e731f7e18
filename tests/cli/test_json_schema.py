import json
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest

from cli.models import scripted
from support.tiny_models import END_OF_TEXT, VOCAB_SIZE, llama

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHORT = {"type": "string", "maxLength": 6}


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


# Each bounds its strings and arrays, so that even a random model comes to an end.
SCHEMAS = {
    "scalars": closed(
        text={"type": "string", "minLength": 2, "maxLength": 9},
        count={"type": "integer", "minimum": -7, "exclusiveMaximum": 130},
        share={"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        any_number={"type": "number"},
        flag={"type": ["boolean", "null"]},
    ),
    "patterns": closed(
        code={"type": "string", "pattern": r"^[A-Zé]{2}-\d{3}\W\S$"},
        day={"type": "string", "format": "date"},
        id={"type": "string", "format": "uuid"},
        address={"type": "string", "format": "ipv4"},
        address6={"type": "string", "format": "ipv6"},
    ),
    "union": {
        "$defs": {"Cat": closed(kind={"const": "cat"}, name=SHORT), "Dog": closed(kind={"const": "dog"})},
        "type": "array",
        "items": {"oneOf": [{"$ref": "#/$defs/Cat"}, {"$ref": "#/$defs/Dog"}]},
        "minItems": 2,
        "maxItems": 4,
    },
    "recursive": closed(
        value={"enum": ["ü", 1.5, [1, None]]}, next={"anyOf": [{"$ref": "#"}, {"type": "null"}]}
    ),
    "map": {"type": "object", "propertyNames": SHORT, "additionalProperties": SHORT, "maxProperties": 3},
}


@pytest.fixture
def file_of(tmp_path):
    def write(schema, encoding="utf-8"):
        path = tmp_path / "schema.json"
        path.write_text(json.dumps(schema, ensure_ascii=False), encoding=encoding)
        return path

    return write


def validated(reply, schema):
    assert reply["finish_reason"] == "stop"
    value = json.loads(reply["text"])
    jsonschema.validate(value, schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER)
    return value


@pytest.mark.parametrize("name", SCHEMAS)
def test_a_random_model_keeps_to_the_schema(pestle, model, file_of, name):
    command = ["run", model, "tea", "--raw", "--json-schema", file_of(SCHEMAS[name])]
    validated(pestle.json(*command), SCHEMAS[name])
    for seed in range(3):
        validated(pestle.json(*command, "--temperature", 1.5, "--seed", seed), SCHEMAS[name])


class Order(pydantic.BaseModel):
    extras: set[Literal["milk", "lemon", "honey"]] = pydantic.Field(min_length=2)
    cups: dict[Annotated[str, pydantic.Field(pattern="^[a-c]{2}$")], bool] = pydantic.Field(
        min_length=1, max_length=3
    )


@pytest.mark.parametrize("seed", range(3))
def test_pydantic_sets_and_patterned_keys(pestle, model, file_of, seed):
    schema = Order.model_json_schema()
    reply = pestle.json(
        "run", model, "tea", "--raw", "--json-schema", file_of(schema), "--temperature", 1.5, "--seed", seed
    )
    value = validated(reply, schema)
    assert len(Order.model_validate(value).extras) == len(value["extras"])


def test_a_reply_that_already_fits_is_left_alone(pestle, file_of, tmp_path):
    folder = scripted(b"[1, 2]").write(tmp_path / "lister")
    schema = file_of({"type": "array", "items": {"type": "integer"}})
    assert pestle("run", folder, "x\n", "--json-schema", schema).stdout == "[1, 2]\n"


def test_the_reply_ends_with_its_value_or_at_the_limit(pestle, model, file_of):
    command = ["run", model, "tea", "--json-schema", file_of({"const": [10, 20, 30]})]
    reply = pestle.json(*command, "--ignore-eos")
    assert (json.loads(reply["text"]), reply["finish_reason"]) == ([10, 20, 30], "stop")
    assert pestle.json(*command, "-n", 3)["finish_reason"] == "length"


def test_ids_beyond_the_tokenizer_are_never_chosen(pestle, file_of, tmp_path):
    folder = llama(vocab_size=4 * VOCAB_SIZE).write(tmp_path / "padded")
    schema = {"type": "string", "minLength": 30, "maxLength": 30}
    reply = pestle.json(
        "run", folder, "tea", "--json-schema", file_of(schema), "--temperature", 2, "--seed", 1
    )
    validated(reply, schema)
    assert reply["ids"][-1] == END_OF_TEXT
    assert max(reply["ids"]) < VOCAB_SIZE


@pytest.mark.parametrize("draft", ["ngram", "self"])
@pytest.mark.usefixtures("unpaced")
def test_a_draft_changes_nothing(pestle, model, file_of, draft):
    command = ["run", model, "tea", "--json-schema", file_of(SCHEMAS["union"]), "--top-k", 5, "--seed", 1]
    assert pestle.json(*command, "--draft", draft)["ids"] == pestle.json(*command)["ids"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark(pestle, model, file_of, encoding):
    reply = pestle.json("run", model, "tea", "--json-schema", file_of({"const": "é"}, encoding))
    assert json.loads(reply["text"]) == "é"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"items": {"uniqueItems": true}}', "at #/items: 'uniqueItems' cannot be enforced"),
        ('{"type": "integer", "minimum": 2, "maximum": 1}', "no value satisfies"),
        ('{"type": "string",}', "invalid JSON at line 1"),
        ("", "the file is empty"),
    ],
)
def test_a_bad_schema_is_refused_before_the_model_is_read(pestle, tmp_path, text, cause):
    path = tmp_path / "schema.json"
    path.write_text(text)
    assert f"{path}: {cause}" in pestle.error("run", tmp_path, "tea", "--json-schema", path)


@pytest.mark.real_model
def test_a_real_model_fills_in_a_form(pestle, file_of):
    schema = closed(
        name={"type": "string"},
        age={"type": "integer", "minimum": 0, "maximum": 150},
        city={"enum": ["Oslo", "Paris", "Lima"]},
    )
    prompt = "Alice is 31 years old and lives in Paris. Give her name, age and city as JSON."
    reply = pestle.json("run", SMOLLM2, prompt, "--json-schema", file_of(schema), "-n", 100)
    assert validated(reply, schema) == {"name": "Alice", "age": 31, "city": "Paris"}


@pytest.mark.real_model
def test_a_real_vocabulary_at_a_high_temperature(pestle, file_of):
    schema = SCHEMAS["scalars"]
    reply = pestle.json(
        "run", SMOLLM2, "Hi", "--json-schema", file_of(schema), "--temperature", 5, "--seed", 1
    )
    validated(reply, schema)
