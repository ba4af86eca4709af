"""Print docs/settings.md, from the one definition of the settings and flags."""

from agentnb.cell.flags import parser
from agentnb.model.endpoint import OPENAI_EFFORT, OPENAI_MODEL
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

`OPENAI_API_BASE` is read too, and an Azure address with `?api-version=` works as pasted. Requests go through
the `openai` package, which also reads `OPENAI_ORG_ID`, `OPENAI_PROJECT_ID` and `OPENAI_CUSTOM_HEADERS`. An
endpoint with several models, or no list of them, needs `model`. Only Ollama has been tried; the others' known
quirks are tested against a scripted server.

Chat Completions is used, unless the endpoint answers that the model needs Responses, or the address ends in
`/responses`. Requests to OpenAI, and all to Responses, have `store: false`. Responses gives the model's
reasoning encrypted, and gets it back in the run's later calls.

Other models than the default get `reasoning` only if it is set. `request_options` adds or replaces a field:

```python
%config AgentNB.request_options = {{"service_tier": "flex"}}
```

`%agent status` shows the kernel's tokens in, cached and out, and their cost if the endpoint reports it, as
OpenRouter does. Where an endpoint gives no count, a token is taken for four characters.

Start Ollama with `OLLAMA_CONTEXT_LENGTH=32768`. With under 24 GB of GPU memory its default is 4,096
tokens, past which it drops the oldest message, which holds the task. A run warns `prompt-cut` when the count
of tokens shows that.

### Keys

A key is never a setting. `%env` would save it in the notebook, so set its variable there like this:

```python
import getpass, os

os.environ["OPENAI_API_KEY"] = getpass.getpass()
```

For a key that expires, such as an Entra ID token, give a command that prints it. It takes the variable's
place:

```sh
export AGENTNB_API_KEY_COMMAND="az account get-access-token --query accessToken -o tsv \\
  --resource https://cognitiveservices.azure.com"
```

It runs in your shell, outside the sandbox, with no input and for up to two minutes. It runs at the first call
to the model, and again when the endpoint refuses the key or the folder or environment has changed. A replay,
`%agent status` and `agentnb verify` without `--repair` never run it. Its key stays in memory, and is masked
as the variable's is.

### Which model

| For | Use |
|---|---|
| Real work | A hosted model that is good at code, such as the default |
| Data that must not leave | `qwen3-coder:30b` on Ollama with a 24 GB GPU, or `gpt-oss:20b` with 16 GB |
| A first try, no account | The demo's Granite 3.3 2B, which solves only simple tasks |

The default, `{model}` with `reasoning` at `{effort}`, is the model that OpenAI recommends for everyday coding
and uses in its package's examples. It always reasons and reads figures, which the review of a result needs.
It [lists at](https://developers.openai.com/api/docs/models/{model}) $2 for a million tokens in, $0.10 cached
and $10 out. `gpt-6.1-terra` costs half of that.

Only Granite has been run with agentnb. `make bench-model` scores whichever endpoint is configured.

### When a call fails

| Failure | What happens |
|---|---|
| HTTP 408, 409, 429 or 5xx, also inside a 200; no connection; a stream that breaks off | Three tries in all |
| `Retry-After`, or Gemini's `retryDelay` | Honoured up to 120 s. Stop and `deadline` end the wait |
| `x-should-retry` | Decides in place of the status |
| No credit, or a prompt that is too long | The same request is not tried again |
| A request with figures is refused | It is sent without. If that passes, the run says so and sends no more |
| Streaming is refused | The reply is asked for whole |
| A refusal, or a content filter | The run fails with `stop="refused"`, and does not ask again |
| Ten minutes of silence, any other error, or a third failure | An `AgentError` with the reason and the fix |

### Company networks

A certificate authority of your own is trusted beside those in the system's store.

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
    return PAGE.format(
        settings="\n".join(rows[True]), flags="\n".join(rows[False]), model=OPENAI_MODEL, effort=OPENAI_EFFORT
    )


if __name__ == "__main__":
    print(page(), end="")
