"""The calls of Google Cloud Storage's JSON API that a push makes, served on loopback."""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

ROUTE = re.compile(
    r"(/upload|/download)?/storage/v1/b/(?P<bucket>[^/]+)"
    r"(/o(/(?P<name>[^/]+)(/rewriteTo/b/[^/]+/o/(?P<copy>[^/]+))?)?)?/?"
)
NOT_FOUND = 404, {"error": {"code": 404, "message": "Not Found"}}


class FakeGcs(ThreadingHTTPServer):
    def __init__(self, bucket):
        super().__init__(("127.0.0.1", 0), Handler)
        self.bucket, self.objects = bucket, {}
        self.url = f"http://127.0.0.1:{self.server_port}"

    def answer(self, method, route, query, body):
        if not route or route["bucket"] != self.bucket:
            return NOT_FOUND
        name = unquote(route["name"] or "")
        if not name:
            return 200, self.upload(body) if method == "POST" else self.listing(query)
        if name not in self.objects:
            return NOT_FOUND
        if route["copy"]:
            self.objects[unquote(route["copy"])] = self.objects[name]
            return 200, {"done": True}
        if method == "DELETE":
            del self.objects[name]
            return 200, {}
        return 200, self.objects[name] if query.get("alt") == "media" else self.resource(name)

    def upload(self, body):
        boundary = body.partition(b"\n")[0].strip()
        parts = body.split(b"\n" + boundary)[:2]
        metadata, contents = (part.partition(b"\n\n")[2] for part in parts)
        name = json.loads(metadata)["name"]
        self.objects[name] = contents
        return self.resource(name)

    def listing(self, query):
        prefix, items, folders = query.get("prefix", ""), [], set()
        for name in sorted(name for name in self.objects if name.startswith(prefix)):
            child, slash, _ = name.removeprefix(prefix).partition("/")
            if slash and query.get("delimiter"):
                folders.add(f"{prefix}{child}/")
            else:
                items.append(self.resource(name))
        return {"kind": "storage#objects", "items": items, "prefixes": sorted(folders)}

    def resource(self, name):
        size = str(len(self.objects[name]))
        return {"kind": "storage#object", "bucket": self.bucket, "name": name, "size": size}


class Handler(BaseHTTPRequestHandler):
    def reply(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"] or 0))
        route, query = ROUTE.fullmatch(url.path), dict(parse_qsl(url.query))
        status, answer = self.server.answer(self.command, route, query, body)
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_DELETE = reply

    def log_message(self, *_):
        """Keeps the test's output clean."""
