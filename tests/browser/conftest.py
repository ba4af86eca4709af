"""One server and one page for all of these tests, and a notebook for each."""

import itertools
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import nbformat
import pytest
from playwright.sync_api import expect

from tests.browser.pages import APP_OPTIONS, NotebookPage, browser_context, chromium
from tests.servers import Server, variables_for

PATIENCE = 90_000  # milliseconds
WINDOW = {"width": 1200, "height": 1400}
NUMBERS = itertools.count()


@pytest.fixture(scope="package")
def page():
    if not chromium():
        (pytest.fail if os.environ.get("TEST_BACKENDS") else pytest.skip)("Chromium is not on PATH.")
    expect.set_options(timeout=PATIENCE)
    with browser_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        context.set_default_timeout(PATIENCE)
        yield context.new_page()


@pytest.fixture(scope="package")
def server(page, scripted_server, tmp_path_factory):
    home, root = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("root")
    started = Server(home, root, variables_for(scripted_server, home), *APP_OPTIONS)
    yield started
    started.close()


@pytest.fixture
def listener():
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path[1:])
            self.send_error(404)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", paths
        server.shutdown()


@pytest.fixture
def open_notebook(page, server, request):
    """Takes cells, or their sources."""
    opened, complaints = [], []

    def listen(message):
        if message.type == "error" and "agentnb" in message.text + message.location["url"]:
            complaints.append(message.text)

    page.on("console", listen)
    page.set_viewport_size(WINDOW)

    def open_(*cells, kernel=True, **options):
        cells = [nbformat.v4.new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
        spec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": spec})
        name = f"{request.node.originalname}-{next(NUMBERS)}.ipynb"
        nbformat.write(notebook, server.root / name)
        opened.append(NotebookPage(page, server, name, kernel=kernel, **options))
        return opened[-1]

    yield open_
    page.remove_listener("console", listen)
    for notebook in opened:
        notebook.close()
        notebook.command("apputils:dismiss-notification")
        notebook.path.unlink()
    for session in server.request("GET", "api/sessions")[1]:
        server.request("DELETE", f"api/sessions/{session['id']}")
    shutil.rmtree(server.root / ".agentnb", ignore_errors=True)
    assert not complaints
