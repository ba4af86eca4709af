"""Print docs/settings.md, from the one definition of the settings and flags."""

from agentnb.cell.flags import parser
from agentnb.model.endpoint import OPENAI_MODEL
from agentnb.settings import DEFINITIONS

PAGE = """\
# Settings and flags

<!-- Written by scripts/settings_page.py. -->

## Settings

Each setting can be given in these ways. The first that is given wins.

| Way | Example |
|---|---|
| A flag, or a keyword of `solve` | `%%agent --max-iters 3`, `solve(..., max_iters=3)` |
| A trait | `%config AgentNB.max_iters = 3`, or `c.AgentNB.max_iters = 3` in `ipython_config.py` |
| A variable | `AGENTNB_MAX_ITERS=3` |

Times take a unit, as in `90s` or `5min`, and so do sizes, as in `512MB`.

| Flag | Meaning |
|---|---|
{settings}

## Flags for one cell

| Flag | Meaning |
|---|---|
{flags}

## Endpoints

Any OpenAI-compatible endpoint works. `agentnb doctor` tries the one that is configured.

| Endpoint | Set |
|---|---|
| OpenAI | `OPENAI_API_KEY`. The default model is `{model}` |
| Ollama, vLLM, LM Studio | `OPENAI_BASE_URL`, such as `http://localhost:11434/v1`. No key is needed |
| Azure | `OPENAI_BASE_URL`, ending in `/openai/v1`, the key, and the deployment as `model` |
| OpenRouter and others | `OPENAI_BASE_URL` and the key |

`OPENAI_API_BASE` is read too, and an Azure deployment's address with `?api-version=` works as pasted.
`OPENAI_ORG_ID`, `OPENAI_PROJECT_ID` and `OPENAI_CUSTOM_HEADERS` are sent as OpenAI's own client sends them.
An endpoint with several models, or no list of them, needs `model`. A model that only the Responses API serves
cannot be used. Tokens are the endpoint's own count, or else four characters each. Only Ollama has been tried;
the others' known quirks are tested against a scripted server.

The key is read from its variable only. `%env` would save it in the notebook, so set it there like this:

```python
import getpass, os

os.environ["OPENAI_API_KEY"] = getpass.getpass()
```

Start Ollama with `OLLAMA_CONTEXT_LENGTH=16384`. Its default context is 4,096 tokens, past which it drops the
oldest message, which holds the task. A run warns `prompt-cut` when the count of tokens shows that.

### Which model

| For | Use |
|---|---|
| Real work | A hosted model that is good at code, such as the default |
| Data that must not leave | `qwen3-coder:30b` on Ollama with a 24 GB GPU, or `gpt-oss:20b` with 16 GB |
| A first try, no account | The demo's Granite 3.3 2B, which [solves only simple tasks](benchmarks.md#model) |

Only the last has been measured with agentnb. `make bench-model` scores whichever endpoint is configured.

### When a call fails

| Failure | What happens |
|---|---|
| HTTP 408, 409, 429 or 5xx, also inside a 200; no connection; a stream that breaks off | Three tries in all |
| `Retry-After` | Honoured up to 120 s. Stop and `deadline` end the wait |
| A refusal, or a content filter | The run fails with `stop="refused"`, and does not ask again |
| Ten minutes of silence, any other error, or a third failure | An `AgentError` with the reason and the fix |

### Company networks

| For | Set |
|---|---|
| A private certificate authority | `REQUESTS_CA_BUNDLE`, `CURL_CA_BUNDLE` or `SSL_CERT_FILE`, to a PEM file |
| A proxy | `HTTPS_PROXY` or `HTTP_PROXY`, and `NO_PROXY`. Prompts for this machine never go through it |
"""


def page():
    rows = {True: [], False: []}
    for action in parser()._actions:
        spellings = ", ".join(f"`{spelling}`" for spelling in action.option_strings)
        rows[action.dest in DEFINITIONS].append(f"| {spellings} | {action.help} |")
    return PAGE.format(settings="\n".join(rows[True]), flags="\n".join(rows[False]), model=OPENAI_MODEL)


if __name__ == "__main__":
    print(page(), end="")
