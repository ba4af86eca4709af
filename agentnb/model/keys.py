"""The API key: from a variable, or printed by the user's command. No error here shows a key."""

import os
import re
import subprocess
import threading
import time
from contextlib import suppress

from agentnb.errors import AgentError
from agentnb.settings import ModelSettings, working_folder
from agentnb.text.masking import MASK, mask

_PATIENCE = 120  # seconds for the command, which may wait for a sign-in
_LONGEST = 100_000  # bytes of output, past which it is printing something else
_lock = threading.Lock()
_printed: list[tuple[int, str]] = []  # each key with its source, the latest last


def api_key(settings: ModelSettings) -> str:
    """Return the key as far as it is known. This runs no command."""
    if settings.api_key_command:
        return dict(_printed).get(_source(settings), "")
    return _unquoted(os.environ.get(settings.api_key_env, ""))


def known_keys(settings: ModelSettings) -> set[str]:
    keys = [_unquoted(os.environ.get(settings.api_key_env, "")), *(key for _, key in _printed)]
    return {key for key in keys if len(key) >= 8}  # masking a placeholder such as "ollama" would garble text


def renew(settings: ModelSettings, stale: str, abandoned: threading.Event) -> str:
    """Run the command, unless another thread has already replaced the `stale` key."""
    with _lock:
        if api_key(settings) in ("", stale):
            _printed.append((_source(settings), _key_from(settings, abandoned)))
        return api_key(settings)


def _source(settings: ModelSettings) -> int:
    """In another folder, or with another profile in a variable, the same command gives another key."""
    return hash((settings.api_key_command, working_folder(), *os.environ.items()))


def _key_from(settings: ModelSettings, abandoned: threading.Event) -> str:
    status, output, errors = _run(settings.api_key_command, abandoned)
    if status:
        said = mask(errors[-2000:], [*output.split(), *known_keys(settings)])
        said = " ".join(re.sub(r"\S{20,}", MASK, said).split())[-300:]  # any long word may be a key
        raise AgentError(
            f"`api_key_command` ended with status {status}: {said or 'no reason given'}\n"
            "Run it in a terminal, and sign in again if it asks."
        )
    if not re.fullmatch(r"[!-~]+", key := _unquoted(output)):
        raise AgentError(
            f"`api_key_command` printed {'more than a key' if key else 'nothing'}. "
            "Have it print the key alone, with no other word or line."
        )
    return key


def _run(command: str, abandoned: threading.Event) -> tuple[int, str, str]:
    import psutil

    give_up, pipe = time.monotonic() + _PATIENCE, subprocess.PIPE
    with subprocess.Popen(command, shell=True, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe) as shell:
        try:
            while time.monotonic() < give_up and not abandoned.is_set():
                try:
                    output, errors = shell.communicate(timeout=0.2)
                    return shell.returncode, output.decode(errors="replace"), errors.decode(errors="replace")
                except subprocess.TimeoutExpired as so_far:
                    if len(so_far.output or b"") + len(so_far.stderr or b"") > _LONGEST:
                        break
        finally:
            if shell.poll() is None:
                for process in [parent := psutil.Process(shell.pid), *parent.children(recursive=True)]:
                    with suppress(psutil.Error):
                        process.kill()
    raise AgentError("`api_key_command` did not end. Run it in a terminal: it must print the key and exit.")


def _unquoted(key: str) -> str:
    return key.strip().strip("\"'")
