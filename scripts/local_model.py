"""Run a command with a model endpoint: the configured one, else a small local model that needs no account.

Usage: local_model.py COMMAND...
The model and its server are set up once, in .cache/. The server runs for as long as the command does.
"""

import os
import socket
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from services import CACHE, conda_program, run, say, serving

WEIGHTS, REVISION = "ibm-granite/granite-3.3-2b-instruct", "707f574c62054322f6b5b04b6d075f0a8f05e0f0"
GGUF, GGUF_REVISION = "granite-3.3-2b-instruct-Q4_0.gguf", "7cdf86ccd1f1bb3491c9b7017b033f2e51367397"
NAME = "granite-3.3-2b"
MODELS = CACHE / "models"
CHAT = '''\
TEMPLATE """{{ range .Messages }}<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}<|end_of_text|>
{{ end }}<|start_of_role|>assistant<|end_of_role|>"""
PARAMETER stop <|end_of_text|>
PARAMETER num_ctx 8192
PARAMETER num_predict 600
PARAMETER repeat_penalty 1.0
'''


@contextmanager
def local_endpoint():
    ollama = conda_program("ollama", "ollama=*=cpu*" if sys.platform == "linux" else "ollama")
    with socket.create_server(("127.0.0.1", 0)) as free:
        host = f"127.0.0.1:{free.getsockname()[1]}"
    MODELS.mkdir(parents=True, exist_ok=True)
    env = os.environ | {"OLLAMA_HOST": host, "OLLAMA_MODELS": str(MODELS), "OLLAMA_NO_CLOUD": "1"}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with serving([ollama, "serve"], lambda: direct.open(f"http://{host}").close(), env):

        def call(*arguments):
            done = subprocess.run([ollama, *arguments], env=env, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"ollama {arguments[0]} failed:\n{done.stderr[-1000:]}")
            return done.stdout

        if f"{NAME}:" not in call("list"):
            install(call)
        say(f"Serving {WEIGHTS} on this machine's CPU. For another model, set OPENAI_BASE_URL.")
        # The server's default of 1.0 is too wild for a model this small.
        temperature = os.environ.get("AGENTNB_TEMPERATURE", "0.5")
        yield {
            "OPENAI_BASE_URL": f"http://{host}/v1",
            "AGENTNB_MODEL": NAME,
            "AGENTNB_TEMPERATURE": temperature,
        }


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
    from agentnb.model.endpoint import OPENAI_URL, api_key, base_url, shown_url
    from agentnb.settings import Settings

    settings = Settings.load()
    if api_key(settings) or settings.api_key_command or base_url(settings) != OPENAI_URL:
        say(f"Using the configured endpoint, {shown_url(settings)}.")
        sys.exit(run(sys.argv[1:], {}))
    with local_endpoint() as variables:
        sys.exit(run(sys.argv[1:], variables))
