"""`growth.py PESTLE [CASE...]` prints how processor time and peak memory grow with a job ten times larger.

Most models here are tiny, so that their arithmetic does not hide the work around it.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection
from itertools import cycle, islice, product
from pathlib import Path
from string import ascii_letters

from harness import corpus
from harness.load import LOOPBACK, record
from harness.servers import serving
from models.checkpoints import SMOLLM2
from support.tiny_encoders import bert
from support.tiny_families import mistral
from support.tiny_models import CHATML, VOCAB_SIZE, llama


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def cost_so_far(process: int) -> Cost:
    folder = Path(f"/proc/{process}")
    user, system = (folder / "stat").read_text().rpartition(")")[2].split()[11:13]
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", (folder / "status").read_text())
    return Cost((int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), int(kibibytes) * 1024e-6)


def letters(count: int, seed: int = 0) -> str:
    """A token each."""
    return "".join(random.Random(seed).choices("bcdfgjklmpquvwxyz", k=count))


def prose(characters: int) -> str:
    text = "\n".join(corpus.passages())
    return (text * (characters // len(text) + 1))[:characters]


@dataclass(frozen=True)
class Jobs:
    pestle: Path
    work: Path

    def run(self, *arguments: object, text: str = "") -> Cost:
        """Through GNU time, because a child of this process would inherit its far larger peak."""
        figures = self.work / "figures"
        command = ["time", "--format=%U %S %M", f"--output={figures}", self.pestle, *arguments]
        done = subprocess.run([str(word) for word in command], input=text.encode(), capture_output=True)
        assert done.returncode == 0, done.stderr
        user, system, kibibytes = map(float, figures.read_text().split())
        return Cost(user + system, kibibytes * 1024e-6)

    def write(self, text: str) -> Path:
        (self.work / "input").write_text(text, encoding="utf-8")
        return self.work / "input"

    def generate(self, model: object, prompt: str, tokens: int, *flags: object) -> Cost:
        command = ["run", model, "--raw", "--seed", 1, "--threads", 1, "--json", *flags]
        self.run(*command, "-n", 1, text="x")  # This packs the weights.
        return self.run(*command, "-n", tokens, text=prompt)

    def windowed_model(self) -> Path:
        """Its attention takes the same time at any depth."""
        return mistral(sliding_window=64, max_position_embeddings=1 << 20).write(self.work / "windowed")

    def wide_model(self, vocabulary: int) -> Path:
        model = llama(vocab_size=vocabulary, tie_word_embeddings=True)
        model.files = deepcopy(model.files)
        table = model.files["tokenizer.json"]["model"]
        table["vocab"] |= {
            each["content"]: each["id"] for each in model.files["tokenizer.json"]["added_tokens"]
        }
        words = ("".join(word) for length in (2, 3, 4) for word in product(ascii_letters, repeat=length))
        new = list(islice((word for word in words if word not in table["vocab"]), vocabulary - VOCAB_SIZE))
        table["vocab"] |= {word: id_ for id_, word in enumerate(new, VOCAB_SIZE)}
        pair = " ".join if isinstance(table["merges"][0], str) else list
        table["merges"] += [pair([word[:-1], word[-1]]) for word in new]
        return model.write(self.work / f"vocabulary-{vocabulary}")

    def serve(self, clients: Callable[[int], object]) -> Cost:
        command = [
            self.pestle,
            "serve",
            llama().write(self.work / "served"),
            "--threads",
            1,
            "--kv-memory",
            "1G",
        ]
        with serving(command, self.work / "server.log") as (port, process):
            clients(port)
            return cost_so_far(process)

    def prompt(self, tokens: int) -> Cost:
        return self.generate(SMOLLM2.hub_id, " tide" * tokens, 1, "--quant", "q8")

    def windowed_prompt(self, tokens: int) -> Cost:
        return self.generate(self.windowed_model(), letters(tokens), 1)

    def reply(self, tokens: int) -> Cost:
        flags = ["--ignore-eos", "--temperature", 1, "--repetition-penalty", 1.1, "--stop", "no such words"]
        return self.generate(self.windowed_model(), "x", tokens, *flags, "--draft", "ngram")

    def sampling(self, vocabulary: int) -> Cost:
        return self.generate(
            self.wide_model(vocabulary), "x", 200, "--ignore-eos", "--temperature", 1, "--top-p", 0.9
        )

    def schema(self, vocabulary: int) -> Cost:
        schema = {"type": "array", "minItems": 200, "items": {"type": "string", "maxLength": 20}}
        return self.generate(
            self.wide_model(vocabulary), "x", 200, "--json-schema", self.write(json.dumps(schema))
        )

    def requests(self, count: int) -> Cost:
        def client(port: int) -> None:
            with closing(HTTPConnection(LOOPBACK, port)) as connection:
                for seed in range(count):
                    body = json.dumps({"prompt": letters(10) + letters(10, seed), "max_tokens": 4})
                    connection.request("POST", "/v1/completions", body, {"Content-Type": "application/json"})
                    answer = connection.getresponse()
                    assert answer.status == HTTPStatus.OK, answer.read()
                    answer.read()

        return self.serve(client)

    def clients(self, count: int) -> Cost:
        prompts = [letters(300) + letters(100, seed) for seed in range(count)]
        bodies = [{"prompt": prompt, "max_tokens": 32, "ignore_eos": True} for prompt in prompts]

        def all_at_once(port: int) -> None:
            assert all(each.pieces[0][1].startswith(b"HTTP/1.1 200") for each in record(port, bodies))

        return self.serve(all_at_once)

    def tokenize(self, characters: int) -> Cost:
        lines = (json.dumps(prose(10_000)) + "\n") * (characters // 10_000)
        return self.run("tokenize", SMOLLM2.hub_id, "--jsonl", self.write(lines))

    def one_word(self, characters: int) -> Cost:
        return self.run("tokenize", SMOLLM2.hub_id, "--jsonl", self.write(json.dumps(letters(characters))))

    def chat(self, messages: int) -> Cost:
        turns = [{"role": role, "content": prose(400)} for role in ("user", "assistant")] * (messages // 2)
        model = llama(chat_template=CHATML).write(self.work / "chat")
        return self.run("tokenize", model, "--chat", self.write(json.dumps({"messages": turns})))

    def score(self, characters: int) -> Cost:
        model = llama().write(self.work / "scored")
        return self.run("score", model, "--file", self.write(prose(characters)), "--threads", 1)

    def embed(self, texts: int) -> Cost:
        lines = "".join(json.dumps(text) + "\n" for text in islice(cycle(corpus.sentences(100)), texts))
        model = bert(max_position_embeddings=2048).write(self.work / "encoder")
        return self.run("embed", model, "--jsonl", self.write(lines), "--threads", 1)


CASES: dict[str, tuple[Callable[[Jobs, int], Cost], str, int]] = {
    "prompt": (Jobs.prompt, "tokens of a prompt, SmolLM2-135M at `q8`", 512),
    "window": (Jobs.windowed_prompt, "tokens of a prompt, with a sliding window", 50_000),
    "reply": (Jobs.reply, "tokens of a reply, with a window, a penalty, a stop string and `ngram`", 10_000),
    "sampling": (Jobs.sampling, "tokens in the vocabulary: loading, and 200 draws with top-p", 50_000),
    "schema": (Jobs.schema, "tokens in the vocabulary: loading, and 200 under a schema", 50_000),
    "requests": (Jobs.requests, "requests in turn, which start alike", 2000),
    "clients": (Jobs.clients, "requests at once, which share 300 tokens", 90),
    "tokenize": (Jobs.tokenize, "characters to tokenize, in lines", 10_000_000),
    "word": (Jobs.one_word, "characters to tokenize, in one word", 1_000_000),
    "chat": (Jobs.chat, "messages of a chat to render and tokenize", 10_000),
    "score": (Jobs.score, "characters to score", 50_000),
    "embed": (Jobs.embed, "texts to embed", 1000),
}


def main(pestle: Path, names: list[str]) -> None:
    print("| job | usual size | seconds | at ten times | ratio | MB | at ten times |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as work:
        os.environ["PESTLE_CACHE"] = work
        for name in names or CASES:
            measure, title, size = CASES[name]
            usual, large = (measure(Jobs(pestle, Path(work)), each) for each in (size, 10 * size))
            times = f"{usual.seconds:.2f} | {large.seconds:.2f} | {large.seconds / usual.seconds:.1f}"
            print(
                f"| {title} | {size:,} | {times} | {usual.megabytes:.0f} | {large.megabytes:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(CASES):
        sys.exit(f"usage: growth.py PESTLE [{'|'.join(CASES)}]...")
    main(Path(sys.argv[1]).resolve(), sys.argv[2:])
