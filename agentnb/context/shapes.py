"""Find the text that is a secret by its shape, or by the label that stands before it."""

import re
from collections.abc import Iterator
from itertools import pairwise

from agentnb.text.masking import SHORTEST_SECRET, Span
from agentnb.text.words import is_unspaced
from agentnb.values.describing.secret_labels import STEMS, is_opaque, secrecy

_KEY_START = (
    r"(?:sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xapp-|hf_"
    r"|gsk_|xai-|npm_|pypi-|dapi|dop_v1_|shpat_|hvs\.|SG\.|ya29\.|AIza|A[KS]IA|eyJ)"
)
_ISSUED_KEY = re.compile(
    rf"(?<![A-Za-z0-9]){_KEY_START}"
    r"(?P<body>[\w-]{12,}(?:\.[\w-]{8,})*|[\w-]{6,}(?=\.\.\.|…))",
    re.ASCII,
)
_LONG_RUN = re.compile(r"[A-Za-z0-9+/_-]{32,}")
_PRIVATE_KEY = re.compile(r"PRIVATE KEY(?: BLOCK)?-----((?:(?:\s|\\[rn])+[A-Za-z0-9+/=]{4,}(?![\w(]| \w))+)")
_AFTER_A_SCHEME = re.compile(
    r"(?a)\b(?:Bearer|Basic) ([\w.~+/=-]{8,})|hooks\.slack\.com/services/([\w/]{12,})"
)
# The second form is an address that was cut short before its `@`.
_IN_A_URL = re.compile(r"""://[^\s/:@'"]*:(?:([^\s'"/]+)@|(?!\d+\b)([^\s'"/@]+?)(?=\.\.\.|…))""")
_CARD = re.compile(
    r"(?a)(?<![\w.])(?<!\d-)(?:\d{14,16}|\d{4}([ -])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5}))(?!\w|-\d)"
)
_ISSUER = re.compile(r"(4\d|5[1-5]|2[3-6]|22(?=[2-9])|27(?=[0-2])|6[025]|35)\d{14}|3[47]\d{13}|3[068]\d{12}")
_LETTER = r"[\w\u0300-\u036f\u0900-\u0e7f-]"  # with the marks of accents and vowels
_OPENS, _CLOSES = "“„«「『\u2018", "”“»」』\u2019"
_ASSIGNMENT = re.compile(
    rf"""(?<!{_LETTER})(?=(?P<label>{_LETTER}{{2,}}+)\\?['"]?\]?"""
    r"""(?P<sign>(?:: *str)? *[=\uff1d] *|[:\uff1a] *)"""
    r"""(?:b?(?P<quote>\\?['"])"""
    r"""(?P<quoted>(?:\\.|[^\n\\]){1,500}?)(?:(?P=quote)|\.\.\.|…|(?m:$))"""
    rf"""|[{_OPENS}](?P<cited>[^\n{_CLOSES}]{{1,500}})[{_CLOSES}]"""
    r"""|(?P<bare>[^\s'";,&)}\]\u3001\u3002\uff09\uff0c\uff1b]+)))"""
)
_PLACEHOLDER = re.compile(r"\{.*\}|\$[({A-Z].*|%\(?\w*\)?s|<.*>|[*.…]+|\[masked.*")
# A call, an attribute, a name, a dtype or a measurement.
_CODE = re.compile(
    r"[(\[{]|^([a-z_]\w*(\.[a-z_]\w*)+|[a-z]+(_[a-z0-9]+)+|[A-Z]+(_[A-Z0-9]+)+|(pwd?|password|token)\d"
    r"|(?i:u?int|float)\d+|\d+\.\d+)$"
)
# For RE2, which searches a large table in a moment. Text that this file would mask matches one of these.
SUSPECT = (
    rf"(?:^|[^A-Za-z0-9]){_KEY_START}[\w-]{{6}}",
    r"PRIVATE KEY|(?:Bearer|Basic) [\w.~+/=-]{8}|hooks\.slack|://[^\s/:@]*:[^\s/]+(?:@|\.\.\.|…)",
    r"(?:^|[^\w.])(?:[2-6]\d{15}|3\d{13,14}|[2-6]\d{3}[ -]\d{4,6}[ -]\d{4})",
    rf"""(?i:{STEMS})[\w-]*\\?['"]?\]? *[:=\x{{ff1a}}\x{{ff1d}}]""",
)
# Or it matches all of these: a long run that has both cases, as hex digests and UUIDs do not.
SUSPECT_RUN = (r"[A-Za-z0-9+/_-]{32}", r"(?:[A-Z][a-z0-9+/_-]*){7}", r"(?:[a-z][A-Z0-9+/_-]*){7}")


def keys(text: str) -> Iterator[Span]:
    """Keys that a known service issues, private keys, and long runs of random signs."""
    for found in _ISSUED_KEY.finditer(text):
        if _is_random(found["body"], 0.2) or re.search(r"[A-Za-z\d]{16}", found["body"]):
            yield found.span()
    yield from (found.span() for found in _LONG_RUN.finditer(text) if _is_generated(found[0]))
    yield from private_keys(text)
    for found in _AFTER_A_SCHEME.finditer(text):
        if is_opaque(value := found[found.lastindex or 0]) and _is_random(value, 0.1):
            yield found.span(found.lastindex or 0)


def private_keys(text: str) -> Iterator[Span]:
    return (found.span(1) for found in _PRIVATE_KEY.finditer(text))


def _is_generated(run: str) -> bool:
    """A digest, a UUID and a path are as long as a key, but have one case, or many separators."""
    has_both_cases = min(sum(map(str.isupper, run)), sum(map(str.islower, run))) > len(run) / 5
    is_one_piece = len(re.findall("[+/_-]", run)) < len(run) / 8
    return (
        has_both_cases and is_one_piece and _is_random(run, 0.45) and not re.fullmatch(r"0x[\da-fA-F]+", run)
    )


def _is_random(text: str, least: float) -> bool:
    """Whether it changes between capitals, small letters and digits more often than words do."""
    kinds = [(sign.isupper(), sign.isdigit()) for sign in text if sign.isalnum()]
    return sum(one != other for one, other in pairwise(kinds)) > least * len(kinds)


def url_passwords(text: str) -> Iterator[Span]:
    for found in _IN_A_URL.finditer(text):
        if not _PLACEHOLDER.fullmatch(found[group := found.lastindex or 0]):
            yield found.span(group)


def cards(text: str) -> Iterator[Span]:
    """One id in ten has a card's check digit. Its neighbours in a series show it for an id."""
    numbers = [(found.span(), re.sub(r"\D", "", found[0])) for found in _CARD.finditer(text)]
    series = {digits[:-4] for _, digits in numbers if not is_card(digits)}
    return (span for span, digits in numbers if is_card(digits) and digits[:-4] not in series)


def is_card(digits: str) -> bool:
    if not _ISSUER.fullmatch(digits):
        return False
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(number // 10 + number % 10 for number in doubled) % 10 == 0


def labelled(text: str, is_code: bool = True) -> Iterator[Span]:
    """The value in `password="…"`, `'api_key': '…'` or `?token=…`. In code, a bare word is a variable."""
    for found in _ASSIGNMENT.finditer(text):
        if (kind := secrecy(_last_words(found["label"]))) and (span := _value_of(found, is_code)):
            value = text[span[0] : span[1]]
            is_no_value = _PLACEHOLDER.fullmatch(value) or (value.isalpha() and secrecy(value))
            if len(value) >= SHORTEST_SECRET and not is_no_value and (kind == "sure" or is_opaque(value)):
                yield span


def _last_words(label: str) -> str:
    """With no spaces, a whole clause may stand before the sign."""
    return label if label.isascii() else label[-40:]


def _value_of(found: re.Match[str], is_code: bool) -> Span | None:
    text = found.string
    if quote := found["quote"]:
        line = text[max(found.start() - 200, 0) : found.start("quote")].rpartition("\n")[2]
        is_open = len(re.findall(rf"(?<![a-z]{{2}}){re.escape(quote)}|{re.escape(quote)}(?![a-z])", line)) % 2
        ends_a_string = is_open and re.match(r" *[),+%.\]]", found["quoted"])  # as in input("Password: ")
        return None if ends_a_string else found.span("quoted")
    if found["cited"]:
        return found.span("cited")
    start, value = found.start("bare"), found["bare"]
    if text.endswith((";", "?", "&"), 0, found.start()) and found["sign"] == "=":  # an address's settings
        return found.span("bare")
    if not is_code:
        return start, start + len(re.split(r" #|\r?\n", text[start : start + 500])[0].rstrip())
    value = re.sub(
        r"[^\0-\x7f]+$", lambda rest: "" if is_unspaced(rest[0][0]) else rest[0], value
    )  # words go on
    is_value = re.search(r"\d|\w[!#$%^@-]", value) and not _CODE.search(value)
    return (start, start + len(value)) if is_value else None


def is_password_like(text: str) -> bool:
    """Whether it mixes letters with digits or signs as no word, date, path, UUID or usual id does."""
    if not is_opaque(text) or re.fullmatch(r"[\da-fA-Fx-]+|.*[/\\].*|.*\.[a-z]{2,8}", text):
        return False
    return bool(
        re.search(r"[a-z]", text) and re.search(r"[A-Za-z]\d+[A-Za-z]|\d.*[!#$%^&*@]|[!#$%^&*@].*\d", text)
    )
