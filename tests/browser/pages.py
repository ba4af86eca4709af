"""A notebook in real Chromium, driven as a person drives it."""

import json
import shutil
import uuid
from contextlib import contextmanager
from urllib.parse import quote

from playwright.sync_api import sync_playwright

LOAD = "%load_ext agentnb"
APP_OPTIONS = ("--LabApp.expose_app_in_browser=True", "--JupyterNotebookApp.expose_app_in_browser=True")
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@contextmanager
def browser_context(**options):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium(), args=_QUIET)
        yield browser.new_context(**options)
        browser.close()


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def choose(scope, name):
    """From the menu of a run."""
    opener = button(scope, "More actions")
    opener.click()
    opener.page.get_by_role("menuitem", name=name, exact=True).click()


def offered(scope):
    """The labels in the menu of a run."""
    opener = button(scope, "More actions")
    opener.click()
    labels = opener.page.locator(".lm-Menu").get_by_role("menuitem").all_inner_texts()
    opener.page.keyboard.press("Escape")
    return [label.strip() for label in labels]


def unfold(scope):
    scope.locator(".agentnb > .agentnb-workings > summary").click()


def say(notebook, index, words):
    box = notebook.cells.nth(index).get_by_role("textbox", name="press Enter")
    box.click()
    notebook.page.keyboard.type(words)
    notebook.page.keyboard.press("Enter")


class NotebookPage:
    PANEL = "window.jupyterapp.shell.currentWidget"

    def __init__(self, page, server, name, kernel=True, notebook7=False):
        self.page, self.path = page, server.root / name
        self.cells = page.locator(".jp-Notebook .jp-Cell")
        self._server = server
        if notebook7:
            page.goto(f"{server.url}notebooks/{quote(name)}?token={server.token}")
            self._wait()
        else:
            self.open_in_lab(kernel)

    def open_in_lab(self, kernel):
        """Lab is slow to load, so a page that has it is used again."""
        if "/lab" not in self.page.url:
            self.page.goto(f"{self._server.url}lab/workspaces/{uuid.uuid4().hex}?token={self._server.token}")
            self.page.locator(".jp-Launcher").wait_for()
            self.page.evaluate(
                "window.jupyterapp.restored.then(() => window.jupyterapp.shell.collapseLeft())"
            )
        preference = {"shouldStart": kernel, "canStart": kernel}
        self.command("docmanager:open", path=self.path.name, kernelPreference=preference)
        self._wait()
        if not kernel:  # Lab 4.2 starts one whatever the preference
            self.ask("sessionContext.ready")
            self.ask("sessionContext.shutdown()")

    def _wait(self):
        self.page.wait_for_function(f"window.jupyterapp && {self.PANEL}?.context?.isReady")
        self.ask("revealed")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    def close(self):
        self.page.evaluate(f"if ({self.PANEL}.context) {self.PANEL}.dispose()")

    def save(self):
        self.ask("context.save()")

    def leave(self):
        """With no save. Playwright accepts the browser's question about unsaved changes."""
        self.page.goto("about:blank")

    def reload(self):
        self.leave()
        self.open_in_lab(kernel=True)

    def reopen(self):
        """In the same page, which is quicker, and with no save."""
        self.close()
        self.open_in_lab(kernel=True)

    def set_source(self, index, source):
        self.ask(f"model.cells.get({index}).sharedModel.setSource({json.dumps(source)})")

    def insert(self, index, source):
        self.ask(
            f"model.sharedModel.insertCell({index}, {json.dumps({'cell_type': 'code', 'source': source})}).id"
        )

    def wait_for_kernel(self):
        self.page.wait_for_function(f"{self.PANEL}.sessionContext.session?.kernel?.status === 'idle'")

    def ask(self, expression):
        """Of the notebook's panel."""
        return self.page.evaluate(f"{self.PANEL}.{expression}")

    def command(self, name, **arguments):
        self.page.evaluate("([n, a]) => { window.jupyterapp.commands.execute(n, a) }", [name, arguments])

    def palette(self, label):
        self.page.keyboard.press("Control+Shift+C")
        self.page.locator(".lm-CommandPalette-input").fill(label)
        self.page.locator(".lm-CommandPalette-item:not(.lm-mod-disabled)", has_text=label).first.click()

    def select(self, index):
        self.cells.nth(index).locator(".jp-InputPrompt").click()

    def run(self, index):
        self.wait_for_kernel()
        self.send(index)

    def send(self, index):
        self.select(index)
        self.page.keyboard.press("Control+Enter")

    def run_all(self):
        self.wait_for_kernel()
        self.command("notebook:run-all-cells")

    def settle(self):
        """Wait until every cell that was sent has run."""
        self.page.wait_for_function(
            f"{self.PANEL}.content.widgets.every(cell => !cell.promptNode?.textContent.includes('*'))"
        )
        self.wait_for_kernel()

    def restart(self):
        """Lab restarts nothing until the notebook has found its kernel."""
        self.page.wait_for_function(f"!!{self.PANEL}.sessionContext.session?.kernel")
        self.ask("sessionContext.restartKernel()")
        self.wait_for_kernel()

    def restart_and_run_all(self):
        self.command("notebook:clear-all-cell-outputs")
        self.restart()
        self.run_all()
        self.page.wait_for_function(f"[...{self.PANEL}.model.cells].at(-1).executionCount")
        self.settle()

    def value(self, expression):
        """Ask the kernel, with no cell. It would abort a request that waits behind a cell that fails."""
        self.wait_for_kernel()
        request = {"code": "", "silent": True, "user_expressions": {"it": expression}}
        reply = self.ask(f"sessionContext.session.kernel.requestExecute({json.dumps(request)}).done")
        return reply["content"]["user_expressions"]["it"]["data"]["text/plain"]

    def assert_untouched(self):
        """The answer to the extension's question comes before that to a later one."""
        self.wait_for_kernel()
        self.ask(
            "sessionContext.session.kernel.requestDebug({seq: 0, type: 'request', command: 'debugInfo'}).done"
        )
        assert not self.ask("model.dirty")

    def theme(self, name):
        self.command("apputils:change-theme", theme=name)
        self.page.locator(f"body[data-jp-theme-name='{name}']").wait_for(state="attached")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")

    @property
    def sources(self):
        return self.ask("model.sharedModel.cells.map(cell => cell.source)")

    @property
    def active(self):
        return self.ask("content.activeCellIndex")
