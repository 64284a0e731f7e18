"""The row that times a photograph and a question, from the file's bytes to the reply's first token."""

import base64
import io
import itertools
import json
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection

import numpy as np

from harness.load import LOOPBACK
from harness.programs import LlamaBench
from harness.report import Comparison
from harness.servers import serving
from harness.session import Session
from harness.timing import PINNED_OPENMP, CannotRun, Entrant
from models.checkpoints import Model

QUESTION = "Describe this picture."
SIZE = (1600, 1200)
WARMING_SIZE = (2048, 256)
"""It has few tiles, of the same shape."""
TARGET = 2

_seeds = itertools.count()


def _photograph(size: tuple[int, int]) -> bytes:
    """A new JPEG each time, with no two tiles alike, so that no cache helps."""
    from PIL import Image

    colours = np.random.default_rng(next(_seeds)).integers(
        0, 256, (size[1] // 16, size[0] // 16, 3), np.uint8
    )
    file = io.BytesIO()
    Image.fromarray(colours).resize(size).save(file, "JPEG", quality=90)
    return file.getvalue()


def _ask(port: int, picture: bytes) -> tuple[float, int]:
    url = "data:image/jpeg;base64," + base64.b64encode(picture).decode()
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": QUESTION}]
    body = json.dumps({"messages": [{"role": "user", "content": content}], "max_tokens": 1, "temperature": 0})
    with closing(HTTPConnection(LOOPBACK, port)) as connection:
        start = time.perf_counter()
        connection.request("POST", "/v1/chat/completions", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        answer = response.read()
    if response.status != HTTPStatus.OK:
        raise CannotRun(f"its server answered {answer[:200]!r}")
    return time.perf_counter() - start, json.loads(answer)["usage"]["prompt_tokens"]


def _gguf_files(session: Session, model: Model) -> list[object]:
    return [
        *("-m", session.models.gguf(model, "f16")),
        *("--mmproj", next(session.models.converted(model, "mmproj-f16").glob("*.gguf"))),
    ]


def prepare(session: Session, model: Model) -> None:
    if session.llama_benches:
        _gguf_files(session, model)


def first_token(session: Session, model: Model) -> Comparison:
    tokens: dict[str, int] = {}

    def entrant(name: str, run: Callable[[], tuple[float, int]], rounding: str = "") -> Entrant:
        def trial() -> float:
            seconds, tokens[name] = run()
            return seconds

        return Entrant(name, {"": trial}, rounding, warms_itself=True)

    def served(command: Sequence[object]) -> tuple[float, int]:
        with serving(command, session.work / "server-pictures.log", PINNED_OPENMP) as (port, _):
            _ask(port, _photograph(WARMING_SIZE))
            return _ask(port, _photograph(SIZE))

    def llama_cpp(peer: LlamaBench) -> tuple[float, int]:
        sizes = ["-t", session.threads, "-c", 4096, "-np", 1]
        return served([peer.path.with_name("llama-server"), *_gguf_files(session, model), *sizes])

    def pytorch() -> tuple[float, int]:
        worker = session.worker("pytorch-pictures", session.models.checkpoint(model))
        file = session.work / "picture.jpg"
        for size in (WARMING_SIZE, SIZE):
            file.write_bytes(_photograph(size))
            measured = worker.call("first_token", picture=str(file), question=QUESTION)
        return measured

    pestle = partial(served, session.pestle.command("serve", model.hub_id))
    entrants = [entrant("Pestle", pestle), entrant("PyTorch", pytorch)]
    entrants += [entrant(peer.name, partial(llama_cpp, peer), "f16 KV") for peer in session.llama_benches]
    results = session.alternate(entrants, lower_is_better=True)
    for result in results:
        result.note = f"{tokens[result.name]} prompt tokens" if result.name in tokens else ""
    work = f"unquantized, a {SIZE[0]} × {SIZE[1]} JPEG to the first token"
    return Comparison(model.name, work, "s", TARGET, results, lower_is_better=True)
