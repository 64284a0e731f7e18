"""A running `pestle serve`, and two clients for it: an ordinary one, and one that controls every byte."""

import http.client
import json
import re
import signal
import socket
import subprocess
import time
from dataclasses import dataclass
from email.message import Message
from pathlib import Path
from urllib.parse import urlsplit

from cli.processes import PATIENCE_SECONDS, wait_until

SHORT = {"prompt": "The tide", "max_tokens": 8, "temperature": 0}
"""A completion that any model soon ends."""
ENDLESS = {"prompt": "\n", "max_tokens": 1_000_000, "temperature": 0}
"""One that `endless_model` never does."""


@dataclass
class Answer:
    status: int
    headers: Message
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)

    def events(self):
        """The data of each server-sent event."""
        return [line.removeprefix("data: ") for line in self.text.split("\n") if line.startswith("data: ")]

    def refusal(self):
        """The status, and the code in an error of OpenAI's shape."""
        return self.status, self.json()["error"]["code"]


def encoded(body):
    return body if body is None or isinstance(body, bytes) else json.dumps(body).encode()


def request_bytes(path, body=None, *fields, method=None, version="1.1"):
    """A request as it goes over the wire: a POST if it has a body."""
    body = encoded(body)
    lines = [f"{method or ('GET' if body is None else 'POST')} {path} HTTP/{version}", "Host: localhost"]
    if body is not None:
        lines.append(f"Content-Length: {len(body)}")
    return "\r\n".join([*lines, *fields, "", ""]).encode() + (body or b"")


class Wire:
    """One connection. A small `window` keeps the kernel from reading ahead."""

    def __init__(self, address, window=None):
        self.socket = socket.socket(socket.AF_INET6 if ":" in address[0] else socket.AF_INET)
        self.socket.settimeout(PATIENCE_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if window:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, window)
        try:
            self.socket.connect(address)
        except OSError:
            self.socket.close()
            raise
        self.file = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.file.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)
        return self

    def head(self):
        version, status, _ = self.file.readline().split(b" ", 2)
        assert version == b"HTTP/1.1"
        return Answer(int(status), http.client.parse_headers(self.file), b"")

    def chunk(self):
        """The next part of a chunked body; empty at its end."""
        data = self.file.read(int(self.file.readline(), 16))
        assert self.file.read(2) == b"\r\n"
        return data

    def chunks(self):
        return b"".join(iter(self.chunk, b""))

    def answer(self):
        answer = self.head()
        if "Transfer-Encoding" in answer.headers:
            answer.body = self.chunks()
        else:
            answer.body = self.file.read(int(answer.headers.get("Content-Length", -1)))
        return answer

    def is_at_end(self):
        """Waits for the server to send more or to close."""
        return self.file.read(1) == b""


class Server:
    def __init__(self, pestle, log_file, arguments, env=None, prefix=()):
        self.log_file = log_file
        command = [*prefix, pestle.binary, "serve", "--port", "0", *map(str, arguments)]
        with log_file.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                env=pestle.environment({"PESTLE_API_KEY": None} | (env or {})),
                stdin=subprocess.DEVNULL,
                stderr=log,
            )

    def wait_until_listening(self):
        self.url = self.wait_for_log(r"listening on (\S+)\n")[1]
        parts = urlsplit(self.url)
        self.address = (parts.hostname, parts.port)

    def log(self):
        return self.log_file.read_text()

    def wait_for_log(self, pattern):
        wait_until(lambda: self.process.poll() is not None or re.search(pattern, self.log()))
        match = re.search(pattern, self.log())
        assert match, self.log()
        return match

    def request(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection(*self.address, timeout=PATIENCE_SECONDS)
        try:
            typed = {} if body is None else {"Content-Type": "application/json"}
            connection.request(method, path, encoded(body), typed | (headers or {}))
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())
        finally:
            connection.close()

    def get(self, path, headers=None):
        return self.request("GET", path, headers=headers)

    def post(self, path, body, headers=None):
        return self.request("POST", path, body, headers)

    def connect(self, window=None):
        return Wire(self.address, window)

    def exchange(self, data):
        """The answer to these bytes, on a connection of their own."""
        with self.connect() as wire:
            return wire.send(data).answer()

    def begin(self, body, window=None):
        """A connection on which a completion has been asked for."""
        return self.connect(window).send(request_bytes("/v1/completions", body))

    def complete(self, model, **fields):
        """The text of a short completion by that model."""
        answer = self.post("/v1/completions", SHORT | {"model": model} | fields)
        assert answer.status == 200, answer.text
        return answer.json()["choices"][0]["text"]

    def models(self):
        """What /v1/models lists, by name."""
        return {model["id"]: model for model in self.get("/v1/models").json()["data"]}

    def metrics(self):
        """Each series, with its labels as written, and its value."""
        lines = (line for line in self.get("/metrics").text.splitlines() if not line.startswith("#"))
        return {series: float(value) for series, value in (line.rsplit(" ", 1) for line in lines)}

    def metric(self, name):
        """The sum over all labels."""
        values = [value for series, value in self.metrics().items() if series.partition("{")[0] == name]
        assert values, name
        return sum(values)

    def wait_for_metric(self, name, value):
        wait_until(lambda: self.metric(name) == value)

    def cpu_ticks(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return int(fields[11]) + int(fields[12])

    def stays_asleep(self):
        """Whether no thread runs for half a second."""

        def activity():
            threads = Path(f"/proc/{self.process.pid}/task").glob("*/status")
            return [
                re.findall(r"ctxt_switches:\s*(\d+)", each.read_text()) for each in threads
            ], self.cpu_ticks()

        before = activity()
        time.sleep(0.5)
        return activity() == before

    def resident_megabytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024

    def wait_for_exit(self):
        return self.process.wait(PATIENCE_SECONDS)

    def stop(self):
        """Unless the test has seen the server's end, that end must be clean; a sanitizer's report is not."""
        if self.process.returncode is not None:
            return
        try:
            self.process.send_signal(signal.SIGTERM)
            assert self.wait_for_exit() == 0, self.log()
        finally:
            self.process.kill()
            self.process.wait()
