"""Take a model's reasoning out of its reply, so that no draft in it is run or shown."""

import re
import textwrap

from agentnb.cell.syntax import tree_of

_TAG = re.compile(r"(?i)<(?P<closes>/?)(?P<name>think(?:ing)?|thoughts?|reasoning)>")
_FENCE = re.compile(r"(?m)(?:```+|~~~+)(?P<language>[\w+-]*)[^`\n]*$|</?code\b[^<>]*>")
_FENCES_TRIED = 5  # on either side of a tag, since a string may hold fences too


def without_reasoning(reply: str, is_prose: bool = False) -> str:
    """Some servers strip the opening tag, and a reply may end while still thinking.

    Prose may have been asked for with a `<reasoning>` section, so there only one at the start is a thought.
    """
    reply, position = reply.replace("\r\n", "\n"), 0
    while tag := _TAG.search(reply, position):
        before, after, position = reply[: tag.start()], reply[tag.end() :], tag.end()
        if before.strip() and _is_quoted(before, tag[0], after):
            continue
        if tag["closes"]:
            is_remark = "```" in before and "```" not in after and after.partition("\n")[0].strip()
            if not (is_remark or (is_prose and f"<{tag['name']}>" in before)):
                reply, position = after, 0
        elif is_prose and before.strip() and not tag["name"].startswith("think"):
            continue
        elif (rest := _after_the_thought(after, tag["name"])) is not None:
            kept = f"{before}\n" if before.strip() else ""
            reply, position = kept + rest, len(kept)
        elif not before.rpartition("\n")[2].strip() or after.startswith("\n"):
            return before
    return reply


def _after_the_thought(text: str, name: str) -> str | None:
    for end in re.finditer(f"(?i)</{name}>", text):
        if not _is_quoted(text[: end.start()], end[0], text[end.end() :]):
            return text[end.end() :]
    return None


def _is_quoted(before: str, tag: str, after: str) -> bool:
    """Whether the tag is a part of some code, or is being spoken of."""
    if before[-1:] in ("`", "'", '"') and after[:1] == before[-1] and not after.startswith("```"):
        return True
    behind, ahead = list(_FENCE.finditer(before)), list(_FENCE.finditer(after))
    starts = [0, *(fence.end() for fence in behind[-_FENCES_TRIED:])]
    ends = [len(after), *(fence.start() for fence in ahead[:_FENCES_TRIED])]
    texts = (before[start:] + tag + after[:end] for start in starts for end in ends)
    if any(tree_of(textwrap.dedent(text)).body for text in texts):
        return True
    # What is left is another language, or Python that is broken or has not all arrived.
    if len(behind) % 2 == 0 or before.endswith("```"):
        return False
    block, line = before[behind[-1].end() :], before.rpartition("\n")[2]
    in_a_string = any(text.count(mark) % 2 for text, mark in ((block, '"""'), (block, "'''"), (line, '"')))
    closed_later = bool(ahead) and not ahead[0]["language"] and len(ahead) % 2 == 1
    return in_a_string or closed_later or not tag.startswith("</")
