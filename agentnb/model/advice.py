"""What to tell the user about a failed call: the endpoint's own reason, then the fix."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from agentnb.errors import AgentError, ContextFull
from agentnb.model.connection import bundle_variable, is_local
from agentnb.model.failures import Failure
from agentnb.model.keys import api_key, known_keys
from agentnb.settings import ModelSettings
from agentnb.text.masking import mask
from agentnb.text.phrases import first_few

_NO_MODEL = re.compile(
    r"model.*(not (found|exist)|invalid)|(invalid|unknown|no such|not a valid) model", re.I
)


def how_to_set_key(variable: str) -> str:
    return (
        "In a notebook, run this line, since `%env` would save the key in the file:\n"
        f'    import getpass, os; os.environ["{variable}"] = getpass.getpass()'
    )


def offers(url: str, names: list[str]) -> str:
    return f"{url} offers: {first_few(names, 20) or 'no model'}."


def safe_reason(failure: Failure, settings: ModelSettings) -> str:
    """Return the reason on one line, without a key or the ends of it that some endpoints quote."""
    key = api_key(settings)
    said = mask(" ".join(failure.reason[:2000].split()), [key, *known_keys(settings)])
    if len(key) >= 16:  # a shorter one is a placeholder, and often a plain word
        said = re.sub(rf"\S*({re.escape(key[:7])}|[*.…]{re.escape(key[-4:])})\S*", "[masked]", said)
    return said[:400]


@dataclass(frozen=True)
class Adviser:
    settings: ModelSettings
    url: str  # as it may be shown
    key: str
    model: str
    list_models: Callable[[], list[str]]  # raises Failure

    def error(self, failure: Failure) -> AgentError:
        said = safe_reason(failure, self.settings)
        if failure.overflow:
            return ContextFull(
                f"The prompt does not fit the context of {self.model}: {said}\n"
                "Shorten the task, name fewer inputs, use `--share schema`, or choose a larger model."
            )
        return AgentError(self._explain(failure, said))

    def _explain(self, failure: Failure, said: str) -> str:
        url = self.url
        match failure.kind:
            case "answer":
                return self._answer(failure, said)
            case "certificate":
                return f"The certificate of {url} is not trusted: {said}\n{_how_to_trust(said)}"
            case "unreachable":
                return self._unreachable(said)
            case "not-api":
                return f"{url} did not answer as a chat endpoint does: {said}\n{self._check_address(said)}"
            case "silent":
                return f"{url} stopped answering.\nCheck the server, then run the cell again."
        return f"The reply from {url} broke off: {said}\nCheck the server, then run the cell again."

    def _answer(self, failure: Failure, said: str) -> str:
        url, status, variable = self.url, failure.status, self.settings.api_key_env
        answered = f"{url} answered HTTP {status}: {said}\n"
        if failure.bad_key:
            return self._bad_key(status, said)
        if failure.no_credit:
            return f"{answered}Add credit to the account, or choose another endpoint."
        if status == 403:
            key = f"that the key may use {self.model or 'it'}" if self.key else f"whether it needs {variable}"
            return f"{answered}Check {key}, and that it serves your region and network."
        if status == 429:
            return f"{url} is limiting requests: {said}\nWait and run the cell again, or check your quota."
        if failure.refused(["messages"]):
            return (
                f"{answered}{self.model} is not served by Chat Completions, nor here by Responses. "
                "Choose another with `-m NAME`."
            )
        if status in (400, 422) and (option := self._refused_option(f"{said} {failure.code}")):
            name, value = option
            return (
                f"{self.model} does not accept {value}: {said}\nLeave `{name}` unset, or change it: see the "
                f"flag or keyword, AgentNB.{name} and AGENTNB_{name.upper()}."
            )
        if "DeploymentNotFound" in failure.code:
            return f"{answered}On Azure, `-m` takes the name of your deployment (now {self.model!r})."
        if status in (404, 405) or (status == 400 and _NO_MODEL.search(said)):
            return answered + self._not_found(said)
        return f"{answered}Run the cell again, or choose another model."

    def _bad_key(self, status: int, said: str) -> str:
        url, variable = self.url, self.settings.api_key_env
        if self.settings.api_key_command:
            return (
                f"{url} refused the key that `api_key_command` printed (HTTP {status}): {said}\n"
                "Sign in again, and check that the command asks for a key to this endpoint."
            )
        if self.key:
            problem = (
                f"{url} refused the key in {variable} (HTTP {status}): {said}\nIf your keys expire, set "
                "`api_key_command` to a command that prints a new one. Otherwise set a valid key."
            )
        else:
            problem = f"{url} needs an API key. Set {variable}, or name another variable with `api_key_env`."
        return f"{problem} {how_to_set_key(variable)}"

    def _refused_option(self, said: str) -> tuple[str, str] | None:
        """Return the setting that the endpoint speaks of, and its value in words."""
        settings = self.settings
        for field in settings.request_options or ():
            if re.search(rf"\b{re.escape(field)}\b", said):
                return "request_options", f"`{field}` as it is given"
        if settings.temperature is not None and "temperature" in said.lower():
            return "temperature", f"a temperature of {settings.temperature:g}"
        if settings.reasoning and re.search("(?i)reasoning|think", said):
            return "reasoning", f"a reasoning effort of {settings.reasoning}"
        return None

    def _not_found(self, said: str) -> str:
        try:
            names = self.list_models()
        except Failure:
            return f"{self._check_address(said)} Name the model with `-m` (now {self.model or 'unset'})."
        if self.model in names:
            return f"It does list {self.model}. Check that your account may use it, or choose another model."
        return f"It has no model {self.model!r}. Choose one with `-m NAME`. {offers(self.url, names)}"

    def _check_address(self, said: str) -> str:
        if ".azure.com" in self.url or said == "Resource not found":  # Azure's words, also behind a gateway
            return "Check `base_url`, which on Azure ends in /openai/v1."
        return "Check `base_url`, which usually ends in /v1."

    def _unreachable(self, said: str) -> str:
        parts, proxies = urlsplit(self.url), getproxies()
        scheme = next(filter(proxies.get, (parts.scheme, "all")), "")
        if scheme and not is_local(self.url) and not proxy_bypass(parts.netloc):
            return (
                f"Cannot connect to {self.url} through the proxy: {said}\n"
                f"Correct {scheme.upper()}_PROXY, or add {parts.hostname} to NO_PROXY."
            )
        return f"Cannot connect to {self.url}. Start the server, or correct OPENAI_BASE_URL or `base_url`."


def _how_to_trust(said: str) -> str:
    if re.search("mismatch|expired|not yet valid", said):
        return "Check the host in `base_url` and this machine's clock, or have the certificate renewed."
    if variable := bundle_variable():
        path = os.environ[variable]
        lack = "does not hold its authority" if os.path.exists(path) else "does not exist"
        return f"{variable} names {path}, which {lack}. Set it to your company's CA bundle, in PEM format."
    return "Set REQUESTS_CA_BUNDLE or SSL_CERT_FILE to your company's CA bundle, in PEM format."
