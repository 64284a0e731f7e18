"""An agent's task: a long system prompt, turns of calls and their results, and a restart halfway."""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from pydoc_data.topics import topics
from tempfile import TemporaryDirectory
from typing import Any

from harness.corpus import passages
from harness.load import LOOPBACK
from harness.programs import LlamaBench
from harness.report import Comparison
from harness.servers import serving
from harness.session import Session
from harness.timing import PINNED_OPENMP, CannotRun, Entrant
from models.checkpoints import Model

SYSTEM_TOKENS = 8000
TURNS = 20
REPLY_TOKENS = 48
RESULT_CHARACTERS = 700
CONTEXT = 16384
PEER_TYPES = ("Q4_K_M", "Q8_0")
TASK = "Read notes/part-1.txt, and then each file that it points to."
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": description,
            "parameters": {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]},
        },
    }
    for name, description, key in (
        ("read_file", "Gives the text of a file.", "path"),
        ("list_folder", "Lists the files in a folder.", "path"),
        ("search", "Finds the lines that match a pattern.", "pattern"),
    )
]


def _post(port: int, path: str, body: object) -> Any:
    with closing(HTTPConnection(LOOPBACK, port, timeout=600)) as connection:
        connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
        response = connection.getresponse()
        text = response.read().decode(errors="replace")
    if response.status != HTTPStatus.OK:
        raise CannotRun(f"{path} gave {response.status}: {text[:200]}")
    return json.loads(text)


@dataclass
class Agent:
    """Whatever the model calls, it gets the next part of one text, so every server reads the same results."""

    messages: list[Any]
    turns: int = 0
    missed_calls: int = 0
    usage: list[Any] = field(default_factory=list)

    def take_turn(self, port: int) -> None:
        choice = {"tools": TOOLS, "tool_choice": "required", "parallel_tool_calls": False}
        body = {"messages": self.messages, "temperature": 0, "max_tokens": REPLY_TOKENS, **choice}
        answer = _post(port, "/v1/chat/completions", body)
        message = answer["choices"][0]["message"]
        if answer["choices"][0]["finish_reason"] != "tool_calls":
            self.missed_calls += 1
            arguments = json.dumps({"path": f"notes/part-{self.turns + 1}.txt"})
            call = {
                "id": f"call_{self.turns}",
                "type": "function",
                "function": {"name": "read_file", "arguments": arguments},
            }
            message = {"role": "assistant", "content": "", "tool_calls": [call]}
        text = "".join(passages())[self.turns * RESULT_CHARACTERS :][:RESULT_CHARACTERS]
        self.turns += 1
        result = f"{text}\n\nThis goes on in notes/part-{self.turns + 1}.txt."
        self.messages += [
            message,
            {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": result},
        ]
        self.usage.append(answer["usage"])


def _system_prompt(session: Session, model: Model) -> str:
    manual = "You are a coding agent. This is your manual.\n\n" + topics["specialnames"]
    ids = session.pestle.tokenize(model.hub_id, manual)
    if len(ids) < SYSTEM_TOKENS:
        raise CannotRun(f"the manual has fewer than {SYSTEM_TOKENS} tokens")
    return manual[: len(manual) * SYSTEM_TOKENS // len(ids)]


def _keep_slot(port: int, action: str) -> None:
    _post(port, f"/slots/0?action={action}", {"filename": "agent"})


def agent(session: Session, model: Model) -> Comparison:
    system = _system_prompt(session, model)
    notes: dict[str, str] = {}

    def seconds(
        name: str, command: Sequence[object], keep: Callable[[int, str], None] | None = None
    ) -> float:
        """The command ends in the flag that names a folder for its cache."""
        task = Agent([{"role": "system", "content": system}, {"role": "user", "content": TASK}])
        log_file = session.work / f"server-{name.split()[0]}.log"
        with TemporaryDirectory(dir=session.work) as cache:
            start = time.perf_counter()
            for is_restarted in (False, True):
                with serving([*command, cache], log_file, PINNED_OPENMP, ends_in_order=True) as (port, _):
                    if keep and is_restarted:
                        keep(port, "restore")
                    for _ in range(TURNS // 2):
                        task.take_turn(port)
                    if keep and not is_restarted:
                        keep(port, "save")
            taken = time.perf_counter() - start
        first, last = (task.usage[turn]["prompt_tokens"] for turn in (0, -1))
        written = sum(each["completion_tokens"] for each in task.usage)
        notes[name] = (
            f"prompts of {first:,} to {last:,} tokens, {written} written, {task.missed_calls} calls missed"
        )
        return taken

    def peer(program: LlamaBench, matrix_type: str) -> Entrant:
        name = f"{program.name} {matrix_type}"

        def trial(flags: list[str]) -> float:
            file: Path = session.models.gguf(model, matrix_type)
            sizes = ["-c", CONTEXT, "-np", 1, "-t", session.threads]
            server = [program.path.with_name("llama-server"), "-m", file, "--jinja", *sizes, *flags]
            return seconds(name, [*server, "--slot-save-path"], _keep_slot)

        settings = {" ".join(flags): partial(trial, flags) for flags in program.server_settings()}
        return Entrant(name, settings, trial_name=f"{name}, {model.name}, agent", warms_itself=True)

    source = session.models.converted(model, "pestle-q4")
    command = [*session.pestle.command("serve", source, "--context", CONTEXT), "--prefix-cache"]
    peers = [
        peer(each, kind) for each in session.llama_benches for kind in filter(session.allows, PEER_TYPES)
    ]
    entrants = [Entrant("Pestle", {"": partial(seconds, "Pestle", command)}, warms_itself=True), *peers]
    results = session.alternate(entrants, lower_is_better=True)
    for result in results:
        result.note = notes.get(result.name, "")
    return Comparison(model.name, f"an agent's task of {TURNS} turns", "s", 2, results, lower_is_better=True)
