"""Serve a small model that needs no account. It and Ollama are set up once, in .cache/.

Usage: granite.py PORT
Until the model is ready, the port answers each request with the reason.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from services import CACHE, conda_program, free_port, say, serving

WEIGHTS, REVISION = "ibm-granite/granite-3.3-2b-instruct", "707f574c62054322f6b5b04b6d075f0a8f05e0f0"
GGUF, GGUF_REVISION = "granite-3.3-2b-instruct-Q4_0.gguf", "7cdf86ccd1f1bb3491c9b7017b033f2e51367397"
NAME = "granite-3.3-2b"
MODELS = CACHE / "models"
INSTALLED = MODELS / f"{NAME}.installed"
CHAT = '''\
TEMPLATE """{{ range .Messages }}<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}<|end_of_text|>
{{ end }}<|start_of_role|>assistant<|end_of_role|>"""
PARAMETER stop <|end_of_text|>
PARAMETER num_ctx 8192
PARAMETER num_predict 600
PARAMETER repeat_penalty 1.0
'''


class NotReady(BaseHTTPRequestHandler):
    reason = "The local model is still being set up. Try again once the terminal says that it is served."

    def do_POST(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.send_response(503)
        self.send_header("x-should-retry", "false")
        self.end_headers()
        self.wfile.write(json.dumps({"error": {"message": self.reason}}).encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass


@contextmanager
def not_ready(port):
    with HTTPServer(("127.0.0.1", port), NotReady) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


@contextmanager
def ollama_at(port):
    """Gives a function that runs one of its commands."""
    ollama = conda_program("ollama", "ollama=*=cpu*" if sys.platform == "linux" else "ollama")
    MODELS.mkdir(parents=True, exist_ok=True)
    env = os.environ | {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_MODELS": str(MODELS)}
    env["OLLAMA_NO_CLOUD"] = "1"

    def call(*arguments):
        done = subprocess.run([ollama, *arguments], env=env, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"ollama {arguments[0]} failed:\n{done.stderr[-1000:]}")

    with serving([ollama, "serve"], lambda: socket.create_connection(("127.0.0.1", port)).close(), env):
        yield call


@contextmanager
def served(port):
    if not INSTALLED.exists():
        with not_ready(port), ollama_at(free_port()) as call:
            install(call)
        INSTALLED.touch()
    with ollama_at(port):
        say(f"{WEIGHTS} is served on this machine's CPU. For another model, set OPENAI_BASE_URL.")
        yield


def install(call):
    from huggingface_hub import errors, hf_hub_download

    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        folder = Path(name)
        say(f"Downloading {GGUF} (1.5 GB), once.")
        try:
            hf_hub_download(f"{WEIGHTS}-GGUF", GGUF, revision=GGUF_REVISION, local_dir=folder)
        except (errors.HfHubHTTPError, errors.EntryNotFoundError):
            say("The hub does not serve that file here.")
            convert_weights(folder)
        (folder / "Modelfile").write_text(f"FROM ./{GGUF}\n{CHAT}")
        call("create", NAME, "-f", folder / "Modelfile")


def convert_weights(folder):
    from granite_gguf import convert
    from huggingface_hub import snapshot_download

    say(f"Downloading {WEIGHTS} (5 GB) instead, and converting it. That takes some minutes.")
    weights = snapshot_download(WEIGHTS, revision=REVISION, local_dir=folder / "weights")
    convert(Path(weights), folder / GGUF)


if __name__ == "__main__":
    with served(int(sys.argv[1])):
        signal.pause()
