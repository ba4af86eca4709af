"""A real Jupyter server on loopback, with settings of its own."""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import suppress

from tests import forked_kernels
from tests.backends import EVERYTHING, usual_sandbox

_OFFLINE = (
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
)


def eventually(condition, seconds=90):
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.05)
    return value


def _is_listening(info):
    """A server can write its file before it takes connections."""
    with suppress(OSError, ValueError):
        socket.create_connection(("127.0.0.1", json.loads(info.read_text())["port"])).close()
        return True
    return False


class Server:
    """`home` takes all that Jupyter writes for itself, and `root` is the folder that it serves."""

    def __init__(self, home, root, variables, *options, app="jupyterlab", port=0):
        self.root, self.runtime, self.token = root, home / "runtime", secrets.token_hex()
        settings = home / "config/lab/user-settings/@jupyterlab/apputils-extension"
        settings.mkdir(parents=True)
        (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
        # JupySQL brings a plugin, which changes the editor and the toolbar.
        (lab := home / "config/labconfig").mkdir()
        (lab / "page_config.json").write_text('{"disabledExtensions": {"jupysql-plugin": true}}')
        if not EVERYTHING:
            forking = f"import runpy\nrunpy.run_path({forked_kernels.__file__!r})['install']()"
            (home / "config/jupyter_server_config.py").write_text(forking)
        own = {f"JUPYTER_{kind.upper()}_DIR": str(home / kind) for kind in ("config", "data", "runtime")}
        self.log = home / "server.log"
        with self.log.open("wb") as log:
            self._process = subprocess.Popen(
                [
                    *(
                        sys.executable,
                        "-m",
                        app,
                        "--no-browser",
                        "--allow-root",
                        "--ip=127.0.0.1",
                        f"--port={port}",
                    ),
                    *(f"--ServerApp.root_dir={root}", *_OFFLINE, *options),
                ],
                cwd=root,
                env=variables | own | {"JUPYTER_TOKEN": self.token},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        info = self.runtime / f"jpserver-{self._process.pid}.json"
        try:
            eventually(lambda: self._process.poll() is not None or _is_listening(info))
            assert self._process.poll() is None, self.log.read_text()
        except BaseException:
            self.close()
            raise
        self.url = json.loads(info.read_text())["url"]

    def request(self, method, path, body=None, headers=None):
        """The status, and the JSON if it went well."""
        headers = {"Authorization": f"token {self.token}"} if headers is None else headers
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                request, timeout=120
            ) as reply:
                return reply.status, json.loads(reply.read() or "null")
        except urllib.error.HTTPError as error:
            error.close()
            return error.code, None

    def close(self):
        self._process.terminate()
        self._process.wait(60)


def variables_for(model, home):
    """This environment, with the scripted model in place of the developer's endpoint and settings."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("AGENTNB_", "OPENAI_"))}
    own = {"OPENAI_BASE_URL": model.url, "IPYTHONDIR": str(home / "ipython"), "AGENTNB_REPLAY": "off"}
    return kept | own | usual_sandbox()
