"""A Hugging Face Hub on the loopback interface, with a storage server behind it and faults on demand."""

import contextlib
import hashlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit


def is_large(name):
    return name.endswith((".safetensors", ".bin", ".gguf"))


def etag_of(name, content):
    if is_large(name):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


@dataclass
class Request:
    method: str
    path: str
    headers: dict

    @property
    def name(self):
        return self.path.rsplit("/", 1)[1]


@dataclass
class Reply:
    status: int
    headers: dict
    body: bytes = b""
    cut_after: int | None = None  # bytes of the body to send before closing the connection
    hold: threading.Event | None = None  # waited for before closing


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):  # clients hang up on purpose
            super().handle()

    def do_GET(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.hub.answer(Request(self.command, urlsplit(self.path).path, headers))
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(reply.body[: reply.cut_after])
        if reply.hold:
            reply.hold.wait()
        self.close_connection = reply.cut_after is not None

    do_HEAD = do_GET

    def log_message(self, *args):
        pass


class MockHub:
    """As the real one, it redirects a small file to a relative address and a large one to another server."""

    def __init__(self):
        self.commits = {}  # (repo, commit) -> files
        self.refs = {}  # (repo, revision) -> commit
        self.requests = []
        self.has_api = True
        self.explains_404 = True
        self.redirects = True
        self.honours_ranges = True
        self.release = threading.Event()
        self._faults = []
        self._servers = []
        self.url = self.listen()
        self.storage_url = self.listen()

    def listen(self, tls=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        server.hub = self
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        self._servers.append(server)
        return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"

    def close(self):
        self.release.set()
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def publish(self, repo, files, revision="main"):
        commit = hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()
        self.commits[repo, commit] = files
        self.refs[repo, revision] = commit
        return commit

    def fault(self, method, path_part, times=10**6, *, edit=None, **changes):
        """Changes the next replies to matching requests: `headers` are merged, other fields replaced."""

        def change(reply):
            vars(reply).update(changes, headers={**reply.headers, **changes.get("headers", {})})

        self._faults.append({"method": method, "part": path_part, "left": times, "edit": edit or change})

    def content_path(self, repo, name):
        return f"/content/{repo}/resolve/{self.refs[repo, 'main']}/{name}"

    def mend(self):
        self._faults.clear()
        self.requests.clear()

    def downloads(self, name=None):
        """The requests for content, of one file or of all."""
        return [
            request
            for request in self.requests
            if request.method == "GET"
            and request.path.startswith("/content/")
            and name in (None, request.name)
        ]

    def answer(self, request):
        self.requests.append(request)
        reply = self._route(request)
        for fault in self._faults:
            if fault["left"] > 0 and fault["method"] == request.method and fault["part"] in request.path:
                fault["left"] -= 1
                fault["edit"](reply)
                break
        return reply

    def _route(self, request):
        is_api = request.path.startswith("/api/models/")
        if is_api and not self.has_api:
            return Reply(404, {})
        path = request.path.removeprefix("/api/models").removeprefix("/content")
        repo, _, rest = path[1:].partition("/revision/" if is_api else "/resolve/")
        revision, _, name = map(unquote, rest.partition("/"))
        if all(repo != known for known, _ in self.commits):
            return Reply(401, {"X-Error-Code": "RepoNotFound"})
        commit = self.refs.get((repo, revision), revision)
        files = self.commits.get((repo, commit))
        if files is None:
            return Reply(404, {"X-Error-Code": "RevisionNotFound"})
        if is_api:
            listing = {"id": repo, "sha": commit, "siblings": [{"rfilename": each} for each in files]}
            return Reply(200, {}, json.dumps(listing).encode())
        if name not in files:
            reason = {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}
            return Reply(404, reason if self.explains_404 else {})
        return self._file(
            request, f"/content/{repo}/resolve/{commit}/{quote(name)}", commit, name, files[name]
        )

    def _file(self, request, content_path, commit, name, content):
        etag = f'"{etag_of(name, content)}"'
        headers = {"X-Repo-Commit": commit, "ETag": etag}
        if self.redirects and request.path != content_path:
            if not is_large(name):
                return Reply(307, {"X-Repo-Commit": commit, "Location": content_path}, b"Redirecting")
            linked = {"X-Repo-Commit": commit, "X-Linked-Etag": etag, "X-Linked-Size": len(content)}
            return Reply(302, {**linked, "Location": f"{self.storage_url}{content_path}?signature=secret"})
        if self.redirects and is_large(name):
            headers = {"ETag": f'"{"0" * 64}"'}  # storage has a tag of its own
        if "range" not in request.headers or not self.honours_ranges:
            return Reply(200, headers, content)
        first, last = request.headers["range"].removeprefix("bytes=").split("-")
        start, end = int(first), min(int(last) + 1 if last else len(content), len(content))
        if start >= len(content):
            return Reply(416, {})
        extent = f"bytes {start}-{end - 1}/{len(content)}"
        return Reply(206, {**headers, "Content-Range": extent}, content[start:end])
