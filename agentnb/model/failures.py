"""Why a call failed, read from the many forms in which endpoints say so."""

import json
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import httpx2

Kind = Literal["answer", "dropped", "unreachable", "certificate", "silent", "not-api"]
LONGEST_PAUSE = 120  # seconds; an endpoint that asks for more is not waited for
_FILTERED = re.compile(r"content_filter|content_policy|ResponsibleAIPolicy|moderation_blocked")
_STATUS_OF_CODE = {
    "rate_limit": 429,
    "insufficient_quota": 429,
    "invalid_request": 400,
    "context_length": 400,
}


@dataclass(eq=False)
class Failure(Exception):
    kind: Kind
    reason: str
    status: int = 0  # of the response, or of an error inside a 200
    code: str = ""  # the provider's names for the error
    retry_after: float | None = None

    @property
    def transient(self) -> bool:
        if self.kind != "answer":
            return self.kind in ("dropped", "unreachable")
        lasting = "insufficient_quota" in self.code or (self.retry_after or 0) > LONGEST_PAUSE
        return not lasting and (self.status in (408, 409, 429) or self.status >= 500)

    @property
    def filtered(self) -> bool:
        """Say whether a content filter stopped the prompt."""
        return bool(_FILTERED.search(self.code)) or (self.status == 403 and "flagged" in self.reason)


def from_body(body: object, otherwise: Kind, status: int = 0, retry_after: float | None = None) -> Failure:
    """Read an error's body. `otherwise` is its kind if there is no status, outside it or inside."""
    error = body[0] if isinstance(body, list) and body else body
    error = error.get("error", error) if isinstance(error, dict) else error
    fields = error if isinstance(error, dict) else {}
    codes = [str(fields[name]) for name in ("code", "type", "status") if fields.get(name)]
    code = " ".join(codes)
    numbers = [int(number) for number in codes if re.fullmatch(r"[45]\d\d", number)]
    named = [number for name, number in _STATUS_OF_CODE.items() if name in code]
    status = status or [*numbers, *named, 0][0]
    reason = ": ".join(dict.fromkeys(filter(None, _messages(body)))) or "no reason given"
    return Failure("answer" if status else otherwise, reason, status, code, retry_after)


def body_of(response: "httpx2.Response") -> object:
    try:
        return json.loads(response.read())
    except ValueError:
        return response.text


def from_response(response: "httpx2.Response") -> Failure:
    return from_body(body_of(response), "answer", response.status_code, _retry_after(response.headers))


def from_error(error: Exception) -> Failure:
    if isinstance(error, Failure):
        return error
    causes = list(_causes(error))
    names, reason = " ".join(type(cause).__name__ for cause in causes), str(causes[-1]) or str(error)
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return Failure("certificate", cause.verify_message)
    if re.search("ConnectError|ConnectTimeout|ProxyError", names):
        return Failure("unreachable", reason)
    return Failure("silent" if "ReadTimeout" in names else "dropped", reason)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _messages(body: object) -> Iterator[str]:
    """Yield the sentences in a body, however deep in lists, objects, JSON text or HTML they lie."""
    match body:
        case str() if body.lstrip().startswith(("{", "[")):
            try:
                yield from _messages(json.loads(body))
            except ValueError:
                yield body
        case str() if body.lstrip().startswith("<"):
            yield " ".join(re.sub(r"(?is)<(script|style)\b.*?</\1>|<[^>]*>", " ", body[:20_000]).split())
        case str():
            yield body.strip()
        case list():
            for item in body:
                yield from _messages(item)
        case {"loc": [*_, field], "msg": str(message)}:  # pydantic's, as Mistral and vLLM pass it on
            yield f"{field}: {message}"
        case dict():
            inner = [body.get(name) for name in ("error", "message", "detail")]
            if isinstance(metadata := body.get("metadata"), dict):  # OpenRouter quotes its provider here
                inner.append(metadata.get("raw"))
            yield from _messages(inner) if any(inner) else [json.dumps(body)]


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
