"""Why a call failed, read from the many forms in which endpoints say so."""

import json
import re
import ssl
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import httpx2

Kind = Literal["answer", "dropped", "unreachable", "certificate", "silent", "not-api"]
LONGEST_PAUSE = 120  # seconds; an endpoint that asks for more is not waited for
_FILTERED = re.compile(r"content_filter|_policy|ResponsibleAIPolicy|moderation_blocked|invalid_prompt")
_BAD_KEY = re.compile(
    r"api.key (is )?(not valid|invalid|expired)|(valid|incorrect) api.key|token.{0,30} expired", re.I
)
_NO_CREDIT = re.compile(r"insufficient.(quota|credit|balance)|credit.balance|billing_hard_limit", re.I)
_OVERFLOW = re.compile(
    r"context[ _](length|window|size)|\bn_ctx\b|(prompt|input|request)( is)?[ _]too[ _](long|large)"
    r"|maximum (model length|prompt length|number of tokens)|too many (input )?tokens|above_max_length",
    re.I,
)
# The parts of a request that can be done without, and the words in which endpoints refuse each.
_PARTS = {
    # With its messages, all of Chat Completions is given up for Responses.
    "messages": r"/responses|responses (api|endpoint)|not a chat model|chatCompletion operation"
    r"|operation is unsupported|not (support|accessible).{0,30}chat.?completions",
    "stream_options": r"stream_options|include_usage",
    "stream": r"\bstream(ing)?\b",
    "include": r"\binclude\b|encrypted.content|of type .reasoning",
    "images": r"image",
}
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
    should_retry: bool | None = None  # where the endpoint says so

    @property
    def transient(self) -> bool:
        if self.overflow or self.no_credit or (self.retry_after or 0) > LONGEST_PAUSE:
            return False
        if self.should_retry is not None:
            return self.should_retry
        return self.kind in ("dropped", "unreachable") or self.status in (408, 409, 429) or self.status >= 500

    @property
    def filtered(self) -> bool:
        """Say whether a content filter stopped the prompt."""
        flagged = bool(_FILTERED.search(self.code)) or (self.status == 403 and "flagged" in self.reason)
        return flagged and not self.overflow

    @property
    def bad_key(self) -> bool:
        return self.status == 401 or (self.status in (400, 403) and bool(_BAD_KEY.search(self.reason)))

    @property
    def no_credit(self) -> bool:
        return self.status == 402 or bool(_NO_CREDIT.search(f"{self.reason} {self.code}"))

    @property
    def overflow(self) -> bool:
        """Say whether the prompt was refused for its length."""
        if self.status == 429:  # only a prompt above a whole minute's allowance never gets its turn
            return "request too large" in self.reason.lower()
        return self.status == 413 or bool(_OVERFLOW.search(f"{self.reason} {self.code}"))

    def refused(self, sent: Collection[str], last_try: bool = False) -> str:
        """Name the one of the `sent` parts that a request might pass without, if there is one."""
        is_invalid = self.status in (400, 404, 405, 415, 422, 501)
        if self.bad_key or self.no_credit or self.filtered or (self.overflow and self.status != 413):
            return ""
        for part, words in _PARTS.items():
            # llama.cpp and Ollama refuse an image with a 500, or inside a 200.
            could_be = is_invalid or (part == "images" and self.status in (0, 500))
            if part in sent and could_be and re.search(words, f"{self.reason} {self.code}", re.I):
                return part
        # Many servers only find fault with the message's form, or crash on it. A request without them tells.
        is_suspect = is_invalid or self.status == 413 or (self.status == 500 and last_try)
        return "images" if "images" in sent and is_suspect else ""


def from_body(body: object, otherwise: Kind, status: int = 0) -> Failure:
    """Read an error's body. `otherwise` is its kind if there is no status, outside it or inside."""
    error = body[0] if isinstance(body, list) and body else body
    error = error.get("error", error) if isinstance(error, dict) else error
    fields = error if isinstance(error, dict) else {}
    codes = [str(fields[name]) for name in ("code", "type", "status", "param") if fields.get(name)]
    code = " ".join(codes)
    numbers = [int(number) for number in codes if re.fullmatch(r"[45]\d\d", number)]
    named = [number for name, number in _STATUS_OF_CODE.items() if name in code]
    status = status or [*numbers, *named, 0][0]
    reason = ": ".join(dict.fromkeys(filter(None, _messages(body)))) or "no reason given"
    return Failure("answer" if status else otherwise, reason, status, code, _retry_delay(fields))


def body_of(response: "httpx2.Response") -> object:
    try:
        return json.loads(response.read())
    except ValueError:
        return response.text


def from_error(error: Exception) -> Failure:
    from openai import APIStatusError

    if isinstance(error, Failure):
        return error
    if isinstance(error, APIStatusError):  # whose own message is lost if the body is a list or a string
        failure, headers = (
            from_body(body_of(error.response), "answer", error.status_code),
            error.response.headers,
        )
        should_retry = {"true": True, "false": False}.get(headers.get("x-should-retry", ""))
        return replace(
            failure, retry_after=_retry_after(headers) or failure.retry_after, should_retry=should_retry
        )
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


def _retry_delay(error: Mapping[str, object]) -> float | None:
    """Gemini gives its wait among an error's details, and in no header."""
    found = re.search(r'"retryDelay": "(\d+\.?\d*)s"', json.dumps(error.get("details")))
    return float(found[1]) if found else None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
