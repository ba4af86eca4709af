"""What tracing saw, in words: for the user, and for the model if they ask it to mend the code."""

from collections.abc import Sequence
from typing import NamedTuple

from agentnb.cell.task import Task
from agentnb.protocol.observations import Fact, Observation
from agentnb.record import RunWarning
from agentnb.review.pins import pins_nulls, pins_rows
from agentnb.text.phrases import clip, count, joined, quoted
from agentnb.values.table import column_labels

MOST_DOUBTS = 6
_SHOWN = 4  # examples in a message


class _Words(NamedTuple):
    kind: str
    message: str
    problem: str  # which has no figure
    remedy: str


def _lost(message: str, problem: str, remedy: str) -> _Words:
    return _Words("lost-values", message, problem, remedy)


def _misread(message: str, problem: str, remedy: str) -> _Words:
    return _Words("misread-dates", message, problem, remedy)


_WORDS: dict[Fact, _Words] = {
    "unread": _lost(
        "{values} of {column} became null", "Some values of {column} became null", "Read those too."
    ),
    "zeroed": _lost(
        "{values} of {column} could not be read, and got a default",
        "Some values of {column} were not read",
        "Read those too.",
    ),
    "unmapped": _lost(
        "{values} of {column} had no entry in the mapping, and became null",
        "Some values of {column} became null",
        "Map those too.",
    ),
    "unbinned": _lost(
        "{values} of {column} fell in no bin, and became null",
        "Some values of {column} fell in no bin",
        "Give those a bin too.",
    ),
    "sign": _lost(
        "{values} of {column} lost a sign",
        "Some negative amounts in {column} were read as positive",
        "Keep them negative.",
    ),
    "unit": _lost(
        "{values} of {column} lost a unit that the others do not have",
        "Some values of {column} are in another unit",
        "Convert those.",
    ),
    "comma": _lost(
        "{values} of {column} lost a decimal comma",
        "Some values of {column} have a decimal comma that was dropped",
        "Read it as the decimal mark.",
    ),
    "cut": _lost(
        "{values} of {column} ended early, at a separator or an exponent",
        "Some numbers in {column} were read only in part",
        "Read them whole.",
    ),
    "wrapped": _lost(
        "the new type is too small for {values} of {column}",
        "Some values of {column} do not fit their new type",
        "Take a wider one.",
    ),
    "truncated": _lost(
        "the cast cut the fraction off {column}, so {values} missed the nearest whole number",
        "The cast of {column} to whole numbers truncates",
        "Round first, up, down or to the nearest, as the task needs.",
    ),
    "edge": _lost(
        "{values} of {column} lay on an edge, and went to the lower bin by default",
        "Values of {column} on an edge went to the lower bin by default",
        "Say on which side the bins are closed.",
    ),
    "unpadded": _lost(
        "the digits of {column} were read by their place, but {values} seem to lack a leading zero",
        "Some values of {column} lack a leading zero",
        "Pad them first.",
    ),
    "number-order": _lost(
        "the numbers in {column} were ordered as text",
        "The numbers in {column} were ordered as text",
        "Parse them first.",
    ),
    "truthy": _lost(
        "{values} of {column} became true, as any text does",
        "Text in {column} that means no became true",
        "Read it as false.",
    ),
    "spelling": _lost(
        "{values} of {column} did not match, only for another spelling",
        "Some values of {column} did not match because of their spelling",
        "Match those too.",
    ),
    "split": _lost(
        "values of {column} that differ only in case or spaces were told apart",
        "Spellings of one value of {column} were told apart",
        "Treat them as one.",
    ),
    "near-keys": _lost(
        "{rows} of {left} found no match in {right}, only for another spelling of {column}",
        "Some keys in {column} found no match because of their spelling",
        "Match those too.",
    ),
    "unmatched": _lost(
        "the join is inner by default, so it dropped {rows} of {left} whose {column} has no match in {right}",
        "The join dropped the rows whose {column} has no match",
        "Keep them.",
    ),
    "stacked": _lost(
        "{column} were stacked as separate columns, so each is null for the other's rows",
        "Two spellings of one label were stacked as separate columns",
        "Make them one.",
    ),
    "unordered": _lost(
        "{rows} went as duplicates of {column}, yet some differ in {others}, and no sort chose among them",
        "Rows with the same {column} differ, and their order decided which was kept",
        "Choose by a rule, or widen the key.",
    ),
    "averaged": _lost(
        "the pivot averages by default, and {rows} share a cell of {column} with another",
        "The pivot averaged the rows that share a cell",
        "Say how to combine them.",
    ),
    "midnight": _lost(
        "the bound on {column} is midnight, so it leaves out {rows} of its last day",
        "The bound on {column} leaves out most of its last day",
        "Keep that whole day.",
    ),
    "series": _lost(
        "the table has a series for each {others}, but {column} is taken from earlier rows of any series",
        "Values of {column} were taken from another series",
        "Work within each series.",
    ),
    "misaligned": _lost(
        "{column} was matched to the rows by its index, which does not stand for the same rows on both sides",
        "Values of {column} were matched to other rows by their index",
        "Keep each with its own row.",
    ),
    "by-position": _lost(
        "{column} was matched to the rows by position, but the two tables have {others} in another order",
        "Values of {column} were matched to other rows by position",
        "Join the tables by their key.",
    ),
    "precedence": _lost(
        "`&` binds before `|`, so its condition holds for only one of the alternatives",
        "A condition joined by `&` holds for only one alternative of `|`",
        "Group them with brackets.",
    ),
    "backwards": _lost(
        "the row above is taken for the earlier one, but the rows are not in the order of {column}",
        "The rows are not in the order of {column}",
        "Sort them first.",
    ),
    "gaps": _lost(
        "the window over {column} counts rows, but {others} has gaps",
        "The window over {column} counts rows, and so reaches further back where {others} has gaps",
        "Make it a span of time.",
    ),
    "unweighted": _lost(
        "each value of {column} is a mean of as many as {others} says, yet their mean counts all alike",
        "The mean of {column} is a mean of means",
        "Weight it by the size of each group.",
    ),
    "counted-false": _lost(
        "the count of a test of {column} takes in the rows where it is false",
        "The count takes in the rows where the test of {column} is false",
        "Take its sum.",
    ),
    "null-distinct": _lost(
        "{column} is null in {rows}, and null is counted as one more distinct value",
        "Null counts as a distinct value of {column}",
        "Leave it out.",
    ),
    "null-twins": _lost(
        "{rows} where {column} is null were taken for duplicates of each other",
        "The rows where {column} is null were dropped as duplicates",
        "Keep them all.",
    ),
    "null-mixed": _lost(
        "a group's first or last value skips nulls, so some values of {others} came from another row",
        "Some nulls were filled from other rows of their group",
        "Keep whole rows.",
    ),
    "null-labelled": _lost(
        "{rows} where {column} is null got the label of a range of values",
        "The rows where {column} is null got a label",
        "Leave them without one.",
    ),
    "null-zeroed": _lost(
        "{rows} where {column} is null became 0, and a mean counts them",
        "The nulls of {column} count as 0 in the mean",
        "Leave them out of it.",
    ),
    "null-coded": _lost(
        "the mean takes in {values} of {column} that seem to stand for no value",
        "The mean of {column} takes in a code for no value",
        "Leave it out.",
    ),
    "null-top": _lost(
        "the sort puts nulls on top, so {column} is null in {rows} that came first",
        "The rows where {column} is null came out on top",
        "Sort them last.",
    ),
    "null-filter": _lost(
        "the filter also dropped {rows} where {column} is null, since a null fails every comparison",
        "The filter dropped the rows where {column} is null",
        "Keep them.",
    ),
    "null-columns": _lost(
        "{rows} went only for a null in {column}, which the step has no other use for",
        "Rows were dropped for nulls in {column}",
        "Drop a row only for the columns that matter.",
    ),
    "null-groups": _lost(
        "the groups leave out {rows} where {column} is null",
        "The rows where {column} is null were left out of the groups",
        "Give them a group of their own.",
    ),
    "null-compared": _lost(
        "the comparison is false for {rows} where {column} is null, and the share counts them",
        "The rows where {column} is null count towards the share",
        "Leave them out of it.",
    ),
    "swapped": _misread(
        "{dates} of {column} had day and month swapped",
        "Dates in {column} that start with the year had their day and month swapped",
        "Read those as year, month, day.",
    ),
    "two-orders": _misread(
        "dates of one form in {column} were read both day first and month first",
        "Dates of one form in {column} were read in two orders",
        "Read each in the order that it was written in.",
    ),
    "guessed": _misread(
        "every date in {column} fits both orders of day and month, and the parser chose one",
        "The order of day and month in {column} was left to the parser",
        "Give the format.",
    ),
    "january": _misread(
        "{column} seems to hold months, read as days of January",
        "Dates in {column} that are the first of a month became days of January",
        "Swap the day and the month.",
    ),
    "century": _misread(
        "{dates} of {column} came out a century late",
        "Two-digit years in {column} were put in the future",
        "Put them in the century that fits.",
    ),
    "epoch": _misread(
        "the numbers in {column} all became dates in 1970, so their unit is another",
        "The numbers in {column} became dates in 1970",
        "Give their unit or their format.",
    ),
    "serial": _misread(
        "the days in {column} are counted from another day than 1899-12-30, from which spreadsheets count",
        "The serial dates in {column} have another origin than a spreadsheet's",
        "Count from 1899-12-30.",
    ),
    "zone": _misread(
        "the times in {column} are in UTC, and were given another zone without being converted",
        "The times in {column} are in UTC, and were only relabelled",
        "Convert them.",
    ),
    "offset": _misread(
        "the times in {column} were moved from UTC by the same hours in summer and winter",
        "A fixed offset of {column} leaves out daylight saving time",
        "Convert to a named zone.",
    ),
    "other-parts": _misread(
        "{dates} of {column} came out as another day or time than the text has",
        "The format does not read {column} as it is written",
        "Check its codes for months, minutes and hours.",
    ),
    "clock": _misread(
        "{column} seems to hold clock times as HHMM, but was computed with as if an hour had 100 minutes",
        "The clock times in {column} were taken for plain numbers",
        "Take the hours and the minutes apart.",
    ),
    "days": _misread(
        "`seconds` leaves out the days of {values} of {column}",
        "The seconds of {column} leave out its days",
        "Take total_seconds().",
    ),
    "week-year": _misread(
        "the ISO week of {dates} in {column} belongs to another year than the one taken with it",
        "The ISO week of {column} was paired with the calendar year",
        "Take the ISO year.",
    ),
    "text-order": _misread(
        "the dates in {column} were ordered as text",
        "The dates in {column} were ordered as text",
        "Parse them first.",
    ),
    "repeated": _Words(
        "multiplied-rows",
        "the join repeated rows of {left}, which adds {rows}. "
        "{apart}{right} has these values of {column} more than once",
        "The join repeated rows, because {right} has some values of {column} more than once",
        "Keep each row of {left} once.",
    ),
    "inflated": _Words(
        "multiplied-rows",
        "the join repeated rows of {left}, so the total of {others} counts them again. "
        "{right} has these values of {column} more than once",
        "The join repeated rows, because {right} has some values of {column} more than once",
        "Count each row of {left} once.",
    ),
}


def doubts(observations: Sequence[Observation], task: Task, shares_values: bool) -> list[RunWarning]:
    """Leave out what the tests show to be meant. A refinement quotes data only if that may be shared."""
    found = (seen for seen in observations if seen.fact in _WORDS and not _is_pinned(seen, task))
    return [_warning(seen, task, shares_values) for seen in found][:MOST_DOUBTS]


def _is_pinned(seen: Observation, task: Task) -> bool:
    if seen.fact in ("repeated", "unmatched"):
        return any(pins_rows(task.suite, result) for result, _ in seen.shows_in)
    return any(pins_nulls(task.suite, result, label) for result, label in seen.shows_in)


def _warning(seen: Observation, task: Task, shares_values: bool) -> RunWarning:
    words, parts = _WORDS[seen.fact], _parts(seen, task)
    message = words.message.format(**parts)
    message = f"Line {seen.line}: {message}" if seen.line else message[0].upper() + message[1:]
    glue = ", but " if seen.fact == "two-orders" else ", "
    examples = [clip(example, 100) for example in seen.examples[:8]]
    shown = glue.join(examples[:_SHOWN]) + " and others" * (len(examples) > _SHOWN)
    if not shares_values:  # a label that no input has may be data
        labels = column_labels(task.inputs.values())
        parts["column"] = joined([label for label in seen.columns if label in labels] or ["a column"])
    such_as = f", such as {glue.join(examples)}" if examples and shares_values else ""
    refinement = f"{words.problem.format(**parts)}{such_as}. {words.remedy.format(**parts)}"
    return RunWarning(
        words.kind,
        f"{message}: {shown}." if shown else f"{message}.",
        refinement=refinement.replace("`", "'"),
    )


def _parts(seen: Observation, task: Task) -> dict[str, str]:
    def labels(names: list[str]) -> str:
        return joined(quoted(clip(name, 60) for name in names[:6] if name) or ["a column"])

    left, right = (f"`{name}`" if name in task.inputs else "" for name in [*seen.tables, "", ""][:2])
    least = "at least " * seen.is_partial
    apart = f"Its key leaves out {labels(seen.others)}, which both tables have, so " * bool(seen.others)
    right = right or "the other table"
    return {
        **{f"{noun}s": least + count(seen.count, noun) for noun in ("value", "row", "date")},
        "column": labels(seen.columns),
        "others": labels(seen.others),
        "left": left or "one table",
        "right": right,
        "apart": apart or "That is because ",
    }
