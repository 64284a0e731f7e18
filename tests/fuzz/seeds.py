"""`seeds.py FOLDER` writes the fuzzers' small models, and each target's first inputs and words."""

import json
import re
import shutil
import sys
from pathlib import Path

import gguf
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from gguf_files.cases import GGUF_CASES, wide
from models.adapter_cases import ADAPTER_CASES
from models.cases import FAMILY_CASES, TEXT, TINY_CASES
from pictures.test_decoding import FILES as PICTURES
from support.foreign_formats import SCHEMES, quantized, with_mxfp4
from support.tiny_encoders import NORMALIZE, bert, dense, pooling, roberta
from support.tiny_experts import gpt_oss
from support.tiny_models import llama
from text.conversations import ROUTE, TIDE, call, parts, say
from text.test_language import LANGUAGE_REQUEST
from text.tokenizer import folder_cases
from text.tokenizer import test_components as components
from text.tokenizer.oracle import LLAMA3, O200K

TESTS = Path(__file__).parents[1]
SOURCES = TESTS.parent / "src"
# Where each target's keywords are spelled.
PARSERS = {
    "safetensors": ["formats/safetensors.cpp"],
    "config": [
        "models",
        "formats/adapter",
        "formats/foreign",
        "formats/generation_config.cpp",
        "formats/module_list.cpp",
    ],
    "quantized": ["formats/coded_tensors.cpp", "formats/foreign", "formats/safetensors.cpp"],
    "gguf": ["formats/gguf", "text/tokenizer/gguf_tokenizer.cpp"],
    "picture": ["media/pictures"],
    "cache": ["tune/tuning_file.cpp", "device/weight_cache.cpp"],
    "tokenizer": ["text/tokenizer"],
    "text": [],
    "template": ["text/jinja"],
    "schema": ["text/grammar"],
    "regex": ["text/grammar/regex_parser.cpp"],
    "gbnf": ["text/grammar/gbnf.cpp"],
    "request": [
        *(f"server/protocols/{name}" for name in ("", "openai", "responses", "anthropic", "ollama")),
        "server/routes.cpp",
        "text/chat_request.cpp",
        "text/conversation",
        "text/dialects",
        "text/grammar/keywords.cpp",
    ],
}
EDGES = [
    "null",
    "true",
    "[]",
    "{}",
    "-1",
    "1e308",
    "1e-320",
    "2147483647",
    "4294967296",
    "9223372036854775807",
    "Infinity",
    "NaN",
]
MESSAGES = [
    say("system", "Be brief."),
    say("user", parts("When is ", "high water?")),
    say(
        "assistant",
        None,
        tool_calls=[call("c1", "tide_times", '{"port": "Varne"}')],
        reasoning_content="Ask.",
    ),
    say("tool", "06:12", tool_call_id="c1"),
]
SCHEMAS = [
    TIDE["function"]["parameters"],
    ROUTE["function"]["parameters"],
    {"type": "string", "pattern": r"^(?:[a-f\d]{2,4}|\p{L}+?|\u00e9[^x])*$", "minLength": 2, "maxLength": 9},
    {"anyOf": [{"type": "string", "format": name} for name in ("date-time", "uuid", "email", "ipv6", "uri")]},
    {"type": "number", "exclusiveMinimum": -1.5, "maximum": 1e9, "multipleOf": 0.25},
    {
        "type": "array",
        "prefixItems": [{"const": [1, {"a": None}]}, {"enum": ["é", 2.5]}],
        "items": {"$ref": "#"},
        "maxItems": 4,
    },
    {
        "oneOf": [{"type": ["integer", "null"]}, {"$ref": "#/$defs/a"}],
        "$defs": {"a": {"allOf": [{"type": "object"}, {"required": ["b"]}]}},
    },
    {"properties": {"a": True, "b": False}, "additionalProperties": {"type": "boolean"}, "minProperties": 1},
    {"patternProperties": {"^a": {"not": {"enum": [1, "b"]}}, "b$": {}}, "dependentRequired": {"a": ["c"]}},
    {"items": {"enum": ["a", 1, None]}, "uniqueItems": True, "minItems": 2},
    {"oneOf": [{"minimum": 1}, {"multipleOf": 2}], "if": {"contains": {"const": 1}}, "then": {"maxItems": 2}},
]
REGEXES = [
    r"(?P<year>\d{4})-(0[1-9]|1[0-2])(?#month)\Z",
    r"(?i)^(?:(?!ab)[a-cé]){2,5}(?=\w)(?s:.)*?$",
    r"[^]\s\x41-\u00e9]{,3}|\p{Lu}+\U0001F600?",
]
GRAMMARS = [
    'root ::= term ([-+] term)* # Sums.\nterm ::= [0-9]{1,3} | "(" root ")"',
    r'root ::= ("\u00e9\n" | [^a-z\]] . | ){2,} "x"? [a]{70}',
    "root ::= <think> !</think>* </think> .+",
]
SAMPLING = {
    "max_tokens": 3,
    "temperature": 0.7,
    "top_p": 0.9,
    "top_k": 5,
    "seed": 1,
    "n": 2,
    "stop": ["a"],
    "logit_bias": {"7": -2},
}
STREAM = {"stream": True, "stream_options": {"include_usage": True}}
UPLOAD = (
    "/v1/audio/transcriptions\n"
    '--b\r\nContent-Disposition: form-data; name="file"; filename="a.wav"\r\n\r\nRIFF\r\n'
    "--b\r\nContent-Disposition: form-data; name=temperature\r\n\r\n0.5\r\n--b--\r\n"
)
REQUESTS = [
    ("/v1/completions", {"prompt": "The tide", "echo": True, "logprobs": 2, **SAMPLING}),
    (
        "/v1/completions",
        {"prompt": [[5, 6], [7]], "max_tokens": 0, "echo": True, "return_token_ids": True, **STREAM},
    ),
    (
        "/v1/chat/completions",
        {"messages": MESSAGES, "logprobs": True, "top_logprobs": 1, **SAMPLING, **STREAM},
    ),
    (
        "/v1/chat/completions",
        {"messages": MESSAGES[:2], "tools": [TIDE], "tool_choice": "required", "max_tokens": 9},
    ),
    (
        "/v1/chat/completions",
        {
            "messages": MESSAGES[1:2],
            "max_tokens": 9,
            "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": SCHEMAS[4]}},
        },
    ),
    ("/v1/embeddings", {"input": ["a", "tide"], "dimensions": 3, "encoding_format": "base64"}),
    ("/v1/embeddings", {"model": "embedder", "input": [[2, 9, 3]]}),
    ("/v1/rerank", {"query": "a", "documents": ["b", {"text": "c"}], "top_n": 1, "return_documents": True}),
    (
        "/tokenize",
        {
            "messages": MESSAGES,
            "chat_template_kwargs": {"enable_thinking": False},
            "continue_final_message": False,
        },
    ),
    ("/tokenize", {"prompt": "<|im_end|> é", "add_special_tokens": False}),
    ("/detokenize", {"tokens": [240, 159, 264]}),
    (
        "/v1/chat/completions",
        {
            "messages": [MESSAGES[1], say("assistant", "<think>So</think>1")],
            "continue_final_message": True,
            "structured_outputs": {"regex": r"\d+"},
            "reasoning_effort": "low",
            "min_tokens": 2,
            "stop_token_ids": [7],
            "max_tokens": 4,
        },
    ),
    ("/infill", {"input_prefix": "a", "input_suffix": "b", "input_extra": [{"text": "c"}], "n_predict": 2}),
    ("/api/generate", {"prompt": "a", "system": "b", "format": "json", "options": {"num_predict": 2}}),
    ("/api/generate", {"model": "chat", "keep_alive": "1h30m"}),
    ("/api/embeddings", {"prompt": "a"}),
    ("/api/embed", {"input": ["a"], "dimensions": 3, "truncate": False}),
    ("/api/show", {"model": "chat:latest"}),
]
TIDE_CALL = {"name": "tide_times", "arguments": {"port": "Varne"}}
RESPONSES_REQUEST = {
    "instructions": "Be brief.",
    "input": [
        say("user", [{"type": "input_text", "text": "When?"}]),
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Ask."}]},
        {"type": "function_call", "call_id": "c1", "name": "tide_times", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "06:12"},
        {"type": "custom_tool_call", "call_id": "c2", "name": "patch", "input": "a"},
    ],
    "tools": [
        {"type": "namespace", "name": "sea", "tools": [{"type": "function"} | TIDE["function"]]},
        {
            "type": "custom",
            "name": "patch",
            "format": {"type": "grammar", "syntax": "regex", "definition": "a+"},
        },
    ],
    "tool_choice": {"type": "custom", "name": "patch"},
    "reasoning": {"effort": "none"},
    "max_output_tokens": 4,
}
MESSAGES_REQUEST = {
    "system": parts("x-anthropic-billing-header: cch=1;", "Be brief."),
    "messages": [
        MESSAGES[1],
        say(
            "assistant",
            [
                {"type": "thinking", "thinking": "Ask."},
                {"type": "tool_use", "id": "c1", "name": "tide_times", "input": {"port": "Varne"}},
            ],
        ),
        say("user", [{"type": "tool_result", "tool_use_id": "c1", "content": parts("06:12")}]),
    ],
    "tools": [{"name": "tide_times", "input_schema": SCHEMAS[0]}],
    "tool_choice": {"type": "any"},
    "thinking": {"type": "enabled", "budget_tokens": 1},
    "max_tokens": 4,
}
OLLAMA_REQUEST = {
    "messages": [
        say("user", "When?"),
        say("assistant", "", thinking="Ask.", tool_calls=[{"function": TIDE_CALL}]),
        say("tool", "06:12", tool_name="tide_times"),
    ],
    "tools": [TIDE],
    "think": "low",
    "options": {"num_predict": 4, "seed": 1, "stop": ["a"]},
}
REQUESTS += [
    (path, body | {"stream": stream})
    for path, body in (
        ("/v1/responses", RESPONSES_REQUEST),
        ("/v1/messages", MESSAGES_REQUEST),
        ("/api/chat", OLLAMA_REQUEST),
    )
    for stream in (False, True)
]
REQUESTS += [
    ("/v1/responses/input_tokens", RESPONSES_REQUEST | {"previous_response_id": "resp_1"}),
    ("/v1/messages/count_tokens", MESSAGES_REQUEST),
]


def small_tokenizers():
    """Between them they have every kind of step."""
    pieces = ["<s>", "[SEP]", "<unk>", "<0xC5>", *"Tehtid▁ 12", "he", "▁t", "##e", "de"]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    kinds = [
        lambda: models.BPE(
            vocabulary, [("h", "e"), ("▁", "t"), ("d", "e")], unk_token="<unk>", byte_fallback=True
        ),
        lambda: models.WordPiece(vocabulary, unk_token="<unk>"),
        lambda: models.Unigram([(piece, -len(piece) / 3) for piece in pieces], 2, False),
    ]
    splits = [
        *components.PRE_TOKENIZERS,
        *(pre_tokenizers.Split(Regex(each), "isolated") for each in [LLAMA3, O200K, *components.PATTERNS]),
    ]
    steps = [*components.NORMALIZERS, normalizers.Sequence([])], [*components.DECODERS, decoders.Fuse()]
    for index, pre_tokenizer in enumerate(splits):
        tokenizer = Tokenizer(kinds[index % 3]())
        tokenizer.pre_tokenizer = pre_tokenizer
        tokenizer.normalizer, tokenizer.decoder = (each[index % len(each)] for each in steps)
        tokenizer.add_special_tokens(pieces[:2])
        tokenizer.post_processor = processors.TemplateProcessing(
            "<s> $A", "<s> $A [SEP] $B:1", [("<s>", 0), ("[SEP]", 1)]
        )
        yield tokenizer


def write_folders(folders):
    for name in ["gpt2", "llama", "rope-yarn-ramp", "rope-llama3", *FAMILY_CASES]:
        TINY_CASES[name].build().write(folders / name)
    shutil.copytree(TESTS / "quantizer/version-1", folders / "quantized")
    for name in ("fp8-block", "compressed-fp8-channel", "gptq-reordered", "awq", "compressed-zeros"):
        quantized(llama(num_hidden_layers=1), SCHEMES[name])[0].write(folders / f"quantized-{name}")
    with_mxfp4(gpt_oss(intermediate_size=32))[0].write(folders / "quantized-mxfp4")
    generation = {"do_sample": True, "temperature": 0.6, "top_k": 20, "eos_token_id": [1, 2], "num_beams": 2}
    generation |= {
        "bad_words_ids": [[3], [4, 5]],
        "sequence_bias": [[[6, 7], -2.5]],
        "exponential_decay_length_penalty": [2, 1.5],
        "stop_strings": ["a"],
        "typical_p": 0.9,
    }
    (folders / "llama/generation_config.json").write_text(json.dumps(generation))
    for name, case in ADAPTER_CASES.items():
        case.adapter(case.model()).write(case.model().write(folders / name) / "adapter")
    tools = (TESTS / "text/templates/reasoning.jinja").read_text()
    llama(
        chat_template=tools,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        max_position_embeddings=2048,
    ).write(folders / "chat")
    bert().with_modules(pooling("mean"), dense(64, 8), NORMALIZE).write(folders / "embedder")
    roberta(labels=1).write(folders / "reranker")
    for index, tokenizer in enumerate(small_tokenizers()):
        (folders / f"tokenizer-{index}").mkdir()
        tokenizer.save(str(folders / f"tokenizer-{index}/tokenizer.json"), pretty=False)
    for name in ("not-legacy", "lower", "older-files", "listed-flags"):
        folder_cases.write(folder_cases.CASES[name](), folders / f"settings-{name}")
    for name in ("pieces-llama", "pieces-mistral", "pieces-unigram", "pieces-xlm-roberta", "pieces-t5"):
        folder_cases.write(folder_cases.CASES[name](), folders / name)
    (folders / "bare").mkdir()
    for name, text in {
        "vocab.json": '{"T": 0, "h": 1, "e": 2, "he": 3}',
        "merges.txt": "#version: 0.2\nh e\n",
    }.items():
        (folders / "bare" / name).write_text(text)
    (folders / "request.json").write_text(
        json.dumps(LANGUAGE_REQUEST | {"messages": MESSAGES, "tools": [TIDE]})
    )


def gguf_headers(file):
    models = [case.converted() for case in GGUF_CASES.values()]
    models = [each.with_types(lambda _: "F16") for each in models]
    models += [wide(num_hidden_layers=1).with_types(lambda _, kind=kind: kind) for kind in ("Q2_K", "IQ4_XS")]
    for model in models:
        yield model.write(file).read_bytes()[: gguf.GGUFReader(file).data_offset]


def seeds(folders):
    def files(*patterns):
        found = sorted(file for pattern in patterns for file in folders.glob(pattern))
        return [
            f"{file.relative_to(folders)}\n{' '.join(file.read_text().split(chr(10) + ' '))}"
            for file in found
        ]

    header = {
        "__metadata__": {"format": "pt"},
        "a": {"dtype": "U8", "shape": [3], "data_offsets": [0, 3]},
        "b": {"dtype": "BF16", "shape": [2, 1], "data_offsets": [3, 7]},
        "c": {"dtype": "F32", "shape": [], "data_offsets": [7, 11]},
        "d": {"dtype": "F16", "shape": [0, 9], "data_offsets": [11, 11]},
    }
    lines = (TESTS / "text/language.txt").read_text().splitlines()
    tokenized = [
        "llama",
        "embedder",
        "reranker",
        *(folder.name for folder in sorted(folders.glob("tokenizer-*"))),
    ]

    def stored_header(folder):
        stored = (folder / "model.safetensors").read_bytes()
        return f"{folder.name}\n".encode() + stored[8 : 8 + int.from_bytes(stored[:8], "little")]

    return {
        "quantized": [
            stored_header(folder) + b"\0" + (997 * i).to_bytes(3, "little") + b"\xff\x7f"
            for folder in sorted(folders.glob("quantized*"))
            for i in range(0, 40, 10)
        ],
        "gguf": list(gguf_headers(folders / "fuzzed.gguf")),
        "picture": [file for file in PICTURES.values() if len(file) < 8192],
        "safetensors": [json.dumps(header) + "\0" + "x" * 11, "\2" + "\0" * 7 + "{}"],
        "config": files(
            "*/config.json",
            "*/generation_config.json",
            "*/adapter/*.json",
            "embedder/[ms]*.json",
            "embedder/*/*.json",
        ),
        "cache": [
            "pestle tuning 1\n7 0 8 576 576 0 2 0 0 0 0 0 0\nend\n",
            f"pestle packed weights 1\n{'0' * 32}\n/a\0/b",
        ],
        "tokenizer": files(
            "tokenizer-*/*", "bare/*", "llama/tokenizer*", "embedder/tokenizer*", "reranker/tokenizer*"
        )
        + files("settings-*/*_*.json", "pieces-*/*.json")
        + [
            f"{file.relative_to(folders)}\n".encode() + file.read_bytes()
            for file in sorted(folders.glob("*/*.model"))
        ],
        "text": [f"{name}\n{TEXT[:40]} <s>İ ǅ\u0301 한\u1161 ﬁ\r\n 🌊 1234's" for name in tokenized],
        "template": [line.lstrip("!").replace("⏎", "\n") for line in lines if "{" in line]
        + [file.read_text() for file in sorted((TESTS / "text/templates").iterdir())],
        "schema": [json.dumps(schema) for schema in SCHEMAS],
        "regex": REGEXES,
        "gbnf": GRAMMARS,
        "request": [f"{path}\n{json.dumps(body)}" for path, body in REQUESTS] + [UPLOAD],
    }


def words(target):
    places = [SOURCES / name for name in PARSERS[target]]
    text = "".join(
        file.read_text() for place in places for file in ([place] if place.is_file() else place.glob("*pp"))
    )
    return sorted({*EDGES, *re.findall(r'"([\w$]{2,40})"', text, re.ASCII)})


def main(folder):
    write_folders(folder / "folders")
    for target, inputs in seeds(folder / "folders").items():
        (folder / target).mkdir()
        for index, text in enumerate(inputs):
            (folder / target / str(index)).write_bytes(text if isinstance(text, bytes) else text.encode())
        (folder / f"{target}.words").write_text("".join(f'"{word}"\n' for word in words(target)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
