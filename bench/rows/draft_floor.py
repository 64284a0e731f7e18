"""The default draft where it can gain least: in a full batch, and in a pipeline."""

import json
from collections.abc import Callable, Iterator
from functools import partial

from harness.chat_prompts import CHATS
from harness.load import stream_greedily
from harness.programs import mpirun
from harness.report import Comparison
from harness.servers import serving
from harness.session import Session
from harness.timing import Entrant, output_of
from models.checkpoints import Model
from rows.drafts import Replies

TOKENS = 64
STREAMS = 32


def draft_floor(session: Session, model: Model) -> Iterator[Comparison]:
    source = session.models.converted(model, "pestle-q4")
    replies = [session.pestle.json("run", source, each, "-n", 1) for each in CHATS]
    # A number of its own, before the template, gives each stream another reply.
    prompts = [[100 + i, *replies[i % len(CHATS)]["prompt_ids"]] for i in range(STREAMS)]

    def in_a_batch(draft: str) -> float:
        command = session.pestle.command("serve", source, "--draft", draft)
        with serving(command, session.work / "server-Pestle.log") as (port, _):
            stream_greedily(port, [prompt[1:] for prompt in prompts[:1]], TOKENS)
            return stream_greedily(port, prompts, TOKENS).tokens_per_second

    def in_a_pipeline(draft: str) -> float:
        command = [*mpirun(session.threads), session.pestle.path, "run", source, "--parallel", "pipeline"]
        flags = ["--threads", 1, "--temperature", 0, "-n", 2 * TOKENS, "--draft", draft, "--json"]
        done = Replies([json.loads(output_of([*command, each, *flags])) for each in CHATS[:3]])
        return done.total("decode_tokens") / done.total("decode_seconds")

    works: dict[str, Callable[[str], float]] = {f"{STREAMS} streams": in_a_batch, "a pipeline": in_a_pipeline}
    for work, rate in works.items():
        entrants = [
            Entrant(name, {"": partial(rate, draft)}, warms_itself=True)
            for name, draft in (("Pestle", "auto"), ("Pestle without a draft", "none"))
        ]
        yield Comparison(model.name, f"--draft auto, {work}", "tok/s", 0.97, session.alternate(entrants))
