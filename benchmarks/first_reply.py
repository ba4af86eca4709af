"""An endpoint on loopback that gives the model's first reply for it, and passes later calls on."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2

from agentnb import AgentError
from agentnb.model.endpoint import base_url
from agentnb.settings import Settings
from benchmarks.trials import ONE_SHOT


@contextmanager
def first_reply(code):
    """Yield the endpoint's URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.unsaid, server.upstream = [f"```python\n{code.strip()}\n```"], base_url(Settings.load())
        server.failure = ""
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
    if server.failure:  # a run outlives that, and would count as one that the model did not mend
        raise AgentError(f"The last call did not reach the model: {server.failure}")


def run_code(trial, code, tests=None, audit=False):
    """Run this code in the sandbox, as an attempt at the task, with no call to the model."""
    with first_reply(code) as url:
        return trial.run(tests, base_url=url, model="given", audit=audit, **ONE_SHOT)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.unsaid:
            choice = {"index": 0, "delta": {"content": self.server.unsaid.pop()}, "finish_reason": "stop"}
            events = f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n"
            self._send(200, {"Content-Type": "text/event-stream"}, [events.encode()])
        else:
            self._pass_on(body)

    def _pass_on(self, body):
        url = self.server.upstream.rstrip("/") + self.path
        headers = {name: value for name, value in self.headers.items() if name.lower() != "host"}
        try:
            with httpx2.stream("POST", url, content=body, headers=headers, timeout=None) as reply:
                self.server.failure = "" if reply.is_success else f"HTTP {reply.status_code}"
                reply.headers.pop("Transfer-Encoding", None)
                self._send(reply.status_code, reply.headers, reply.iter_raw())
        except httpx2.TransportError as error:
            self.server.failure = type(error).__name__
        except ConnectionError:  # the run has what it needs
            pass

    def _send(self, status, headers, chunks):
        self.send_response_only(status)
        for name, value in {**headers, "connection": "close"}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.writelines(chunks)
