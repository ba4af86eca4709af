"""A real Jupyter kernel, driven as a front end drives it."""

import ast
import json
import os
import tempfile
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from jupyter_client.manager import KernelManager
from traitlets.config import Config

from agentnb.record import MIME_TYPE, from_json
from tests.forked_kernels import COLD


def without_ports():
    """Jupyter picks free ports before a kernel binds them, and by then another test may have taken one."""
    return Config(
        {"KernelManager": {"transport": "ipc", "ip": f"{tempfile.gettempdir()}/{uuid.uuid4().hex}"}}
    )


@dataclass
class Executed:
    messages: list = field(default_factory=list)
    reply: dict = field(default_factory=dict)

    def contents(self, *kinds):
        return [message["content"] for message in self.messages if message["msg_type"] in kinds]

    @property
    def printed(self):
        return "".join(content["text"] for content in self.contents("stream"))

    @property
    def error(self):
        return "\n".join(self.reply.get("traceback", []))

    @property
    def bundle(self):
        return self.contents("display_data", "update_display_data")[-1]["data"]

    @property
    def run(self):
        return from_json(self.bundle[MIME_TYPE])

    @property
    def inserted_code(self):
        """Without each cell's first line, which names its step."""
        assert all(text.startswith("# agentnb step ") for text in self.inserted)
        return [text.partition("\n")[2] for text in self.inserted]

    @property
    def inserted(self):
        return [p["text"] for p in self.reply.get("payload", []) if p["source"] == "set_next_input"]


class Kernel:
    attended = True  # nbclient says that nobody could answer `input()`

    def __init__(self, cwd, env=None, cold=False):
        """A test that looks at what a kernel has imported needs a `cold` one, which is no fork."""
        self._cwd, self._env, self._cold = cwd, env or os.environ, {COLD: "1"} if cold else {}
        self.manager = KernelManager(config=without_ports())
        self.manager.start_kernel(**self._launch)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(120)

    @property
    def _launch(self):
        return {"cwd": str(self._cwd), "env": self._env | self._cold}

    def send(self, source, id=None):
        content = {"code": source, "silent": False, "allow_stdin": self.attended, "stop_on_error": False}
        message = self.client.session.msg("execute_request", content, metadata={"cellId": id} if id else {})
        self.client.shell_channel.send(message)
        return message["header"]["msg_id"]

    def messages(self, request):
        while True:
            message = self.client.get_iopub_msg(timeout=180)
            if message["parent_header"].get("msg_id") == request:
                if message["content"].get("execution_state") == "idle":
                    return
                yield message

    def finish(self, request):
        messages = list(self.messages(request))
        while True:  # a slow start leaves spare kernel_info replies in the queue
            reply = self.client.get_shell_msg(timeout=60)
            if reply["parent_header"].get("msg_id") == request:
                return Executed(messages, reply["content"])

    def execute(self, source, id=None):
        return self.finish(self.send(source, id))

    def in_lab(self, cells, id):
        """Run one of a notebook's cells, given as id → source, as JupyterLab does with the extension."""
        listed = json.dumps([(key, source * source.startswith("%%agent")) for key, source in cells.items()])
        magics = "get_ipython().magics_manager.registry['AgentMagics']"
        self.finish(self.client.execute(f"getattr({magics}, 'notebook_cells', len)({listed!r})", silent=True))
        return self.execute(cells[id], id)

    def ok(self, source, id=None):
        executed = self.execute(source, id)
        assert executed.reply["status"] == "ok", executed.error
        return executed

    def value(self, expression):
        return self.ok(f"print(repr(({expression})))").printed.strip()

    def restart(self, load=True):
        self.manager.restart_kernel(now=True, **self._launch)
        self.client.wait_for_ready(120)
        if load:
            self.ok("%load_ext agentnb")

    def close(self):
        self.client.stop_channels()
        if self.manager.has_kernel:
            self.manager.shutdown_kernel(now=True)


class SharedKernel(Kernel):
    """Serves one test after another, so that they need not each start a sandbox."""

    def __init__(self, cwd):
        super().__init__(cwd)
        inside = ast.literal_eval(self.value("dict(__import__('os').environ)"))
        self._added = dict(inside.items() - os.environ.items())  # by ipykernel

    def reset(self, cwd):
        self.attended, self._cwd = True, cwd
        reset = f"__import__('runpy').run_path({str(Path(__file__).with_name('kernel_reset.py'))!r})['reset']"
        call = f"{reset}(get_ipython(), {str(cwd)!r}, {os.environ | self._added})"
        done = self.finish(self.client.execute(call, silent=True))
        assert done.reply["status"] == "ok", done.error
