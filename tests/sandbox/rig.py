"""The back ends, and the loopback listeners that their tests need."""

import base64
import fcntl
import os
import socket
import socketserver
import threading
import time
import zipfile
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib import metadata
from pathlib import Path
from unittest.mock import patch

import docker

from agentnb.sandbox.backends import images

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".cache" / "sandbox"  # filled by scripts/sandbox-fixtures.sh
BASE = "agentnb-test-base:bookworm"
TABLE_MODULES = ["numpy", "numpy.random", "pandas", "pyarrow", "pyarrow.compute", "polars"]
# Code for what tells one sandbox from the next: Landlock's scratch folder, or when the supervisor started.
IDENTITY = "(__import__('os').environ.get('TMPDIR') or open('/proc/1/stat').read().split()[21])"


def eventually(condition, seconds=30):
    give_up = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > give_up:
            return False
        time.sleep(0.05)
    return True


@contextmanager
def serving(server):
    """Yields its address, as HOST:PORT."""
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield f"127.0.0.1:{server.server_address[1]}"
    finally:
        server.shutdown()
        server.server_close()


class _Files(SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.asked.append(self.path)

    def log_message(self, *_):
        pass

    def do_GET(self):
        login = self.server.login
        if login and self.headers["Authorization"] != f"Basic {base64.b64encode(login.encode()).decode()}":
            return self.send_error(401)
        return super().do_GET()

    def do_POST(self):
        size = len(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(str(size).encode())


class FileServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, folder, login=""):
        super().__init__(("127.0.0.1", 0), partial(_Files, directory=folder))
        self.asked, self.login = [], login


def _pump(source, target):
    with suppress(OSError):
        while data := source.recv(2**20):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


@contextmanager
def remote_engine():
    """The engine's socket behind a loopback port, which makes it a remote one. Yields DOCKER_HOST."""
    path = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock").removeprefix("unix://")

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with socket.socket(socket.AF_UNIX) as engine:
                engine.connect(path)
                threading.Thread(target=_pump, args=(self.request, engine), daemon=True).start()
                _pump(engine, self.request)

    class Server(socketserver.ThreadingTCPServer):
        request_queue_size = 64

    with serving(Server(("127.0.0.1", 0), Forward)) as address:
        yield f"tcp://{address}"


def image_variables(host):
    """Those that select the built image. No library beyond its own can be added to it."""
    return {"DOCKER_HOST": host, "AGENTNB_BASE_IMAGE": BASE, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "/none"}


@contextmanager
def wheels(folder=CACHE / "wheels"):
    with serving(FileServer(folder)) as address:
        pip = {"PIP_FIND_LINKS": f"http://{address}/", "PIP_NO_INDEX": "1"}
        with patch.dict(os.environ, pip):
            yield


def publish(folder, *names):
    """Lay out an index under `folder`, with wheels made of these installed distributions."""
    for name in names:
        found, project = metadata.distribution(name), folder / "simple" / name
        project.mkdir(parents=True)
        with zipfile.ZipFile(
            project / f"{name.replace('-', '_')}-{found.version}-py3-none-any.whl", "w"
        ) as wheel:
            for file in found.files:
                if file.suffix != ".pyc" and ".." not in file.parts:
                    wheel.write(file.locate(), file)


def built_image(client):
    """The image built on the debootstrap base. Test processes take turns, so it is built once."""
    with open(CACHE / "lock", "w") as lock, wheels():
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            client.images.get(BASE)
        except docker.errors.ImageNotFound:
            client.api.import_image_from_file(str(CACHE / "base.tar"), *BASE.split(":"))
        return images.pinned(client, BASE, lambda _: None)
