"""A stand-in for the Hugging Face Hub on the loopback address, for the real client to talk to."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import huggingface_hub
from huggingface_hub import constants

TOKEN = "hf_mock"


class Refusal(Exception):
    """Its arguments are the status and the Hub's error code."""


@dataclass
class Repository:
    private: bool = False
    commits: dict = field(default_factory=dict)

    @property
    def head(self):
        return next(reversed(self.commits))

    @property
    def files(self):
        return self.commits[self.head]

    def commit(self, files):
        name = hashlib.sha1(repr((len(self.commits), sorted(files.items()))).encode()).hexdigest()
        self.commits[name] = files
        return name

    def at(self, revision):
        commit = self.head if revision in (None, "main") else revision
        if commit not in self.commits:
            raise Refusal(404, "RevisionNotFound")
        return commit, self.commits[commit]


class MockHub:
    """`failures` maps the end of a request's path to a status. `requests` lists every path."""

    def __init__(self):
        self.repositories, self.failures, self.requests, self.url = {}, {}, [], None

    def add(self, name, folder):
        """Commits a folder's files as a repository's whole content, and returns the commit."""
        files = [file for file in folder.rglob("*") if file.is_file()]
        content = {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}
        return self.repositories.setdefault(name, Repository()).commit(content)

    def fail(self, ending, status=503):
        self.failures[ending] = status

    def answer(self, path, body, signed_in):
        """Returns a JSON value, or a file's content and its commit."""
        self.requests.append(path)
        for ending, status in self.failures.items():
            if path.endswith(ending):
                raise Refusal(status, None)
        if path == "/api/validate-yaml":
            return {}
        if path == "/api/repos/create":
            return self._create(json.loads(body), signed_in)
        parts = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)(?:/([\w-]+)/([^/]+)/?(.*))?", path)
        name, action, revision, file = parts.groups() if parts else [None] * 4
        repository = self.repositories.get(name)
        if repository is None or (repository.private and not signed_in):
            raise Refusal(404, "RepoNotFound")
        commit, files = repository.at(revision)
        if action == "resolve":
            if file not in files:
                raise Refusal(404, "EntryNotFound", commit)
            return files[file], commit
        if action == "tree":
            return [
                {"type": "file", "path": path, "size": len(content), "oid": _etag(content)}
                for path, content in files.items()
                if path.startswith(file)
            ]
        if action == "preupload":
            regular = {"uploadMode": "regular", "shouldIgnore": False}
            return {"files": [{"path": f["path"], **regular} for f in json.loads(body)["files"]]}
        if action == "commit":
            commit = repository.commit(_changed(files, body))
            return {"commitOid": commit, "commitUrl": f"{self.url}/{name}/commit/{commit}"}
        siblings = [{"rfilename": path} for path in files]
        return {"id": name, "sha": commit, "private": repository.private, "siblings": siblings}

    def _create(self, asked, signed_in):
        if not signed_in:
            raise Refusal(401, None)
        name = f"{asked.get('organization') or 'me'}/{asked['name']}"
        if name not in self.repositories:
            private = asked.get("private") or asked.get("visibility") == "private"
            self.repositories[name] = Repository(private)
            self.repositories[name].commit({".gitattributes": b"*.safetensors filter=lfs\n"})
        return {"url": f"{self.url}/{name}"}


def _etag(content):
    return hashlib.sha1(content).hexdigest()


def _changed(files, body):
    files = dict(files)
    for operation in map(json.loads, body.splitlines()):
        if operation["key"] == "file":
            files[operation["value"]["path"]] = base64.b64decode(operation["value"]["content"])
        elif operation["key"] == "deletedFile":
            del files[operation["value"]["path"]]
    return files


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        signed_in = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        status, headers = 200, {}
        try:
            reply = self.server.hub.answer(unquote(urlsplit(self.path).path), body, signed_in)
        except Refusal as refusal:
            status, *details = refusal.args
            headers, reply = dict(zip(("X-Error-Code", "X-Repo-Commit"), details, strict=False)), {}
        if isinstance(reply, tuple):
            content, headers = reply[0], {"X-Repo-Commit": reply[1], "ETag": _etag(reply[0])}
        else:
            content = json.dumps(reply).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(content))}).items():
            if value:
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_HEAD = do_POST = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def running_hub(folder, monkeypatch):
    """Points the client at a new Hub, with empty caches in `folder` and a token of its own."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.hub = hub = MockHub()
        hub.url = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "ENDPOINT": hub.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": hub.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(folder / "hub"),
            "HF_TOKEN_PATH": str(folder / "token"),
            "HF_HUB_DISABLE_XET": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_OFFLINE": False,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", hub.url)
        # The client waits for many seconds before it gives up on a failing request.
        monkeypatch.setattr("huggingface_hub.utils._http.time", _Impatient())
        variables = {"HF_ENDPOINT": hub.url, "HF_TOKEN": TOKEN, "no_proxy": "127.0.0.1"}
        variables |= {"HF_HUB_CACHE": folder / "hub", "EFL_CACHE": folder / "efl"}
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        huggingface_hub.close_session()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            server.shutdown()
            huggingface_hub.close_session()


class _Impatient:
    def sleep(self, seconds):
        pass
