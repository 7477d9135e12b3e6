"""A file server on loopback that can misbehave, and answers as S3 and the Hub do."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

COMMIT = "c" * 40
REPO = "owner/repo"


class Server(ThreadingHTTPServer):
    """Serves `files` at /NAME, /bucket/NAME and as the repository owner/repo."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.ignores_range = False
        self.hides_size = False
        self.token = None
        # Called with the number of each GET and the reply; returns how much of that to send.
        self.before_reply = lambda number, body: len(body)
        self.requests, self.sent = [], []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        server, path = self.server, urlsplit(self.path).path
        server.requests.append(f"{self.command} {path}")
        form = parse_qs(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
        if server.token and self.headers.get("Authorization") != f"Bearer {server.token}":
            return self.reply(401, b"", {"X-Error-Code": "RepoNotFound"})
        if path.startswith(f"/api/models/{REPO}"):
            return self.reply(200, json.dumps(self.listing(path, form)).encode())
        name = re.sub(rf"^/(bucket/|{REPO}/resolve/\w+/)?", "", path)
        if name not in server.files:
            return self.reply(404, b"", {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
        data = server.files[name]
        headers = {"ETag": f'"{digest(data)}"', "X-Repo-Commit": COMMIT}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not wanted or server.ignores_range:
            return self.reply(200, data, headers)
        start, end = int(wanted[1]), min(int(wanted[2] or len(data)) + 1, len(data))
        if start >= end:
            return self.reply(416, b"")
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(data)}"
        self.reply(206, data[start:end], headers)

    do_HEAD = do_POST = do_GET

    def listing(self, path, form):
        if "/tree/" not in path and "/paths-info/" not in path:
            return {"id": REPO, "sha": COMMIT}
        return [
            {"type": "file", "path": name, "size": len(data), "oid": digest(data)}
            for name, data in self.server.files.items()
            if name in form.get("paths", [name])
        ]

    def reply(self, status, body, headers=()):
        server, length = self.server, 0
        if self.command != "HEAD":
            server.sent.append(len(body))
            length = server.before_reply(len(server.sent), body)
        self.send_response(status)
        for name, value in dict(headers).items():
            self.send_header(name, value)
        if server.hides_size:
            self.send_header("Connection", "close")
        else:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:length])
        self.close_connection |= self.command != "HEAD" and length < len(body)


def digest(data):
    return hashlib.sha1(data[-4096:]).hexdigest()
