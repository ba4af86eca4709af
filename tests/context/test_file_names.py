"""From the listing, a reader can make the path of every granted file, and of no other."""

import ast
import datetime as dt
import hashlib
import re

import pytest

from agentnb.context.file_names import listing

DAYS = [dt.date(2023, 1, 1) + dt.timedelta(n) for n in range(700) if n != 40]
QUOTED = r"""'[^']*'|"[^"]*\""""


def expanded(pattern):
    if not (found := re.search(r"\{(.*?)\}", pattern)):
        yield pattern
        return
    for item in found[1].split(","):
        low, _, high = item.partition("..")
        for value in (str(n).zfill(len(low)) for n in range(int(low), int(high) + 1)) if high else [item]:
            yield from expanded(pattern[: found.start()] + value + pattern[found.end() :])


def paths_in(text):
    for line in text.splitlines():
        where, names = ([*map(ast.literal_eval, re.findall(QUOTED, part))] for part in line.split(": ", 1))
        parent = where.pop() if " under " in line else ""
        for folder in where:
            yield from (
                path.removeprefix("./") for name in names for path in expanded(parent + folder + name)
            )


def word(n):
    return (
        hashlib.sha256(str(n).encode()).hexdigest()[:10].translate(str.maketrans("0123456789", "ghijklmnop"))
    )


@pytest.mark.parametrize(
    "paths",
    [
        [f"logs/{day}.csv" for day in DAYS],
        [f"logs/s_{day:%Y%m%d}.csv" for day in DAYS],
        [f"/data/img/{n}.png" for n in range(10_000)],
        [f"p{n}.txt" for n in ("1", "2", "3", "01", "02", "03", "04", "007", "9", "10", "11", "099", "100")],
        [f"runs/run_{n}/{name}" for n in range(200) for name in ("a.json", "b.mp3", "b.mp4") if n != 7],
        [f"t/year={y}/city={city}/part-0" for y in (2023, 2024) for city in ("Oslo", "New York")],
        [f"{top}{name}" for top in ("", "a/", "a/b/", "a/c/", "d/") for name in ("Men's, 1.csv", "x.csv")],
    ],
)
def test_the_patterns_stand_for_exactly_the_files(paths):
    text = listing(paths, 6000)
    assert sorted(paths_in(text)) == sorted(paths)
    assert len(text) < 600


def test_a_crowded_folder_becomes_a_glob_and_the_rest_keep_their_names():
    paths = [
        "m/labels.csv",
        *(f"m/{kind}/{word(f'{kind}{n}')}.jpg" for kind in ("cat", "dog") for n in range(5000)),
    ]
    text = listing(paths, 6000)
    assert f"- in 'm/dog/': '*.jpg' (5,000 files, such as '{word('dog0')}.jpg' and " in text
    assert "'labels.csv'" in text


def test_a_crowd_of_folders_becomes_a_glob():
    text = listing([f"u/{word(n)}/{name}" for n in range(2000) for name in ("a.csv", "b.json")], 500)
    assert re.fullmatch(
        r"- in 'u/': '\*\*/\*.csv' \(2,000 files, .*, '\*\*/\*.json' \(2,000 files, .*\)", text
    )
