"""A scripted model behind real HTTP on loopback. It tests the machinery, not any model's skill."""

import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    text: str = ""
    finish: str | None = "stop"
    delay: float = 0  # before the first chunk
    hold: threading.Event | None = None  # half of the text is sent, and the rest once this is set
    usage: tuple[int, int] | None = None
    status: int = 200
    body: dict | None = None  # of an error
    before: list = field(default_factory=list)  # raw chunks
    after: list = field(default_factory=list)
    raw: object = None  # the whole body, in place of all the above: text, or else JSON
    headers: dict = field(default_factory=dict)  # for `raw`


def code(source):
    return Reply(f"```python\n{source.strip()}\n```")


def held(first, second):
    """A reply that pauses between these two pieces of code."""
    halves = [f"```python\n{first}\n", f"\n{second}\n```"]
    width = max(map(len, halves))
    return Reply(halves[0].ljust(width) + halves[1].rjust(width), hold=threading.Event())


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def text_of(message):
    content = message["content"]
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _as_replies(replies):
    return [code(reply) if isinstance(reply, str) else reply for reply in replies]


def _next(replies):
    return replies.pop(0) if len(replies) > 1 else replies[0]


class ScriptedModel:
    """Gives its replies in order, then repeats the last. A plain string is Python code.

    The calls that show it a result are kept apart, in `reviews`. Unless a test has scripted those with
    `comments`, it answers them with the same code again, which ends a run.
    """

    def __init__(self, tls=None):
        self.models = ["scripted"]  # or a raw Reply
        self.paths = []
        self.replies = []
        self.requests = []
        self.reviews = []
        self.review_replies = []
        self.headers = []
        self.called = threading.Event()
        self.on_request = None
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.script = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def says(self, *replies):
        self.replies, self.review_replies = _as_replies(replies), []
        self.requests.clear()
        self.reviews.clear()
        self.on_request = None
        self.called.clear()

    def comments(self, *replies):
        """Script the calls of the review. Call it after `says`."""
        self.review_replies = _as_replies(replies)

    def prompt(self, call=-1):
        return "\n".join(map(text_of, self.requests[call]["messages"]))

    def shown(self, review=0):
        """What a call of the review added to the conversation."""
        return text_of(self.reviews[review]["messages"][-1])

    @property
    def heard(self):
        return "\n".join(
            text_of(said) for call in (*self.requests, *self.reviews) for said in call["messages"]
        )

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        if isinstance(self.server.script.models, Reply):
            return self._raw(self.server.script.models)
        models = [{"id": name, "object": "model"} for name in self.server.script.models]
        return self._json(200, {"object": "list", "data": models})

    def do_POST(self):
        script = self.server.script
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        messages = request.get("messages", [])
        if any(text_of(said).startswith("Your code ran") for said in messages):
            script.reviews.append(request)
            reply = _next(script.review_replies or [Reply(messages[-2]["content"])])
        else:
            script.requests.append(request)
            script.headers.append(self.headers)
            script.paths.append(self.path)
            script.called.set()
            reply = _next(
                script.replies or [Reply(status=400, body={"message": "the test scripted no reply"})]
            )
            if script.on_request:
                script.on_request()
        if reply.raw is not None:
            return self._raw(reply)
        if reply.status != 200:
            return self._json(reply.status, {"error": reply.body})
        try:
            return self._stream(reply)
        except ConnectionError:
            return None

    def _raw(self, reply):
        self.send_response(reply.status)
        for name, value in ({"Content-Type": "application/json"} | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write((reply.raw if isinstance(reply.raw, str) else json.dumps(reply.raw)).encode())

    def _json(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def _stream(self, reply):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        time.sleep(reply.delay)
        half = len(reply.text) // 2
        self._events([*reply.before, chunk(content=reply.text[:half])])
        if reply.hold:
            reply.hold.wait(120)
        self._events([chunk(content=reply.text[half:]), *reply.after])
        if reply.finish:
            self._events([chunk(reply.finish)])
            if reply.usage:
                usage = dict(zip(("prompt_tokens", "completion_tokens"), reply.usage, strict=True))
                self._events([{"choices": [], "usage": usage}])
            self.wfile.write(b"data: [DONE]\n\n")

    def _events(self, events):
        self.wfile.write("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())
