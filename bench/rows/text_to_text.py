"""The rows in which an encoder-decoder summarizes passages, one at a time."""

import json
import time
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection
from os.path import commonprefix

from harness.corpus import sentences
from harness.load import LOOPBACK
from harness.report import Comparison
from harness.servers import serving
from harness.session import Session
from harness.timing import Entrant
from harness.workers import Worker
from models.checkpoints import Model

PASSAGES = 6
PROMPT_TOKENS = 256
REPLY_TOKENS = 48
TARGET = 2

Ids = list[list[int]]


def _prompts(session: Session, model: Model) -> Ids:
    pool = sentences(PASSAGES * 40)
    texts = ["Summarize: " + " ".join(pool[first::PASSAGES]) for first in range(PASSAGES)]
    whole = [session.pestle.tokenize(model.hub_id, text) for text in texts]
    return [ids[: PROMPT_TOKENS - 1] + ids[-1:] for ids in whole]


def _reply(port: int, prompt: list[int]) -> list[int]:
    length = {"min_tokens": REPLY_TOKENS, "max_tokens": REPLY_TOKENS}
    body = {"prompt": prompt, "temperature": 0, "cache_prompt": False, "return_token_ids": True} | length
    with closing(HTTPConnection(LOOPBACK, port)) as connection:
        connection.request("POST", "/v1/completions", json.dumps(body), {"Content-Type": "application/json"})
        return list(json.load(connection.getresponse())["choices"][0]["token_ids"])


def _race(session: Session, model: Model, quant: str, peers: dict[str, Worker], exact: Ids) -> Comparison:
    prompts = _prompts(session, model)
    replies: dict[str, Ids] = {}

    def entrant(name: str) -> Entrant:
        def seconds() -> float:
            taken, replies[name] = peers[name].call("replies", prompts=prompts, tokens=REPLY_TOKENS)
            return 1000 * taken / PASSAGES

        return Entrant(name, {"": seconds})

    command = session.pestle.command("serve", model.hub_id, "--quant", quant)
    with serving(command, session.work / "pestle-serve.log") as (port, _):

        def pestle() -> float:
            start = time.perf_counter()
            replies["Pestle"] = [_reply(port, prompt) for prompt in prompts]
            return 1000 * (time.perf_counter() - start) / PASSAGES

        entrants = [Entrant("Pestle", {"": pestle}), *map(entrant, peers)]
        results = session.alternate(entrants, lower_is_better=True)
    for result in results:
        same = sum(len(commonprefix(pair)) for pair in zip(replies.get(result.name, []), exact, strict=False))
        result.note = f"{same / (PASSAGES * REPLY_TOKENS):.0%} of its tokens come before it parts from fp32"
    work = f"{'fp32' if quant == 'none' else quant}, {PROMPT_TOKENS} tokens in and {REPLY_TOKENS} out"
    return Comparison(model.name, work, "ms", TARGET, results, lower_is_better=True)


def summarize(session: Session, model: Model) -> Iterator[Comparison]:
    def ctranslate2(form: str) -> Worker:
        return session.worker("ctranslate2-translator", session.models.converted(model, form))

    pytorch = session.worker("pytorch-seq2seq", session.models.checkpoint(model))
    _, exact = pytorch.call("replies", prompts=_prompts(session, model), tokens=REPLY_TOKENS)
    yield _race(
        session, model, "none", {"CTranslate2": ctranslate2("ctranslate2"), "PyTorch": pytorch}, exact
    )
    yield _race(session, model, "q8", {"CTranslate2 int8": ctranslate2("ctranslate2-int8")}, exact)
