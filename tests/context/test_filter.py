"""What the filter masks in a text, and what it must leave."""

import sqlite3
import time
import types
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from agentnb.cell.task import Context, Task
from agentnb.context import facts
from agentnb.context.filter import Filter
from agentnb.settings import Settings
from agentnb.text.masking import Secrets
from agentnb.values.describing.secret_labels import are_secrets

LONG = "correct horse battery staple and a good many more words than pandas will print"
PASSWORDS = ["Tr0ub4dor&3", "dragon", LONG, "it's\\a-s3cret"]
USERS = pd.DataFrame({"name": ["Ann", "Bob", "Cyd", "Dee"], "password": PASSWORDS, "age": [31, 42, 53, 64]})


def masked(text, inputs=(), others=(), code="", task="Go.", files=()):
    context = Context(True, dict(others))
    found = Filter(Secrets(()), Task(task, inputs=dict(inputs), files=tuple(files), context=context))
    found.note_written(code)
    return found.mask(text)


def assert_no_password(text):
    assert [part for part in ("Tr0ub", "dragon", "horse", "s3cret") if part in text] == []


@pytest.mark.parametrize(
    ("before", "secret", "after"),
    [
        ("key ", "sk-proj-" + "Ab3dEf6hIj9kLm2nOp5qRs8t", " here"),
        ("'", "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8", "'"),
        ("", "AKIA" + "IOSFODNN7EXAMPLE", ","),
        ("", "wJalrXUtnFEMI/K7MDENG/bPxRfiCY" + "Zx8Qm2Lp4T", ""),
        ("", "xoxb-" + "1234567890-9876543210-AbCdEfGh1jKl", ""),
        ("", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0In0.dBjftJeZ4CVP-mB92K27uhbUJU1p1r", ""),
        ("", "sk-Ab3dEf6h", "..."),
        ("-----BEGIN PRIVATE KEY-----", "\nMIIEvQIBADANBgkq\nhkiG9w0BAQ==", "\n-----END PRIVATE KEY-----"),
        ("Authorization: Bearer ", "9f8e7d6c5b4a", ""),
        ("postgresql://ann:", "p@ss:word", "@db.example:5432/shop"),
        ("redis://:", "hunter", "@cache"),
        ("'mysql://ann:", "hunte", "…'"),
        ("https://example.com/a?page=2&api_key=", "abcdef", "&b=1"),
        ("Server=db;Uid=ann;Pwd=", "swordfish", ";"),
        ('connect(user="ann", password="', "two words", '")'),
        ("{'db': {'apiKey': '", "swordfish", "'}}"),
        ('"{\\"client_secret\\": \\"', "swordfish", '\\"}"'),
        ('os.environ["PGPASSWORD"] = "', "swordfish", '"'),
        ('{"name": "Ann", "password": "', "cut at the end of a li", "\n"),
        ("pin = ", "483920", "\n"),
        ("DB_PASSWORD=", "hunter22", "\n"),
        ("card = ", "4111111111111111", "; x = 1"),
        ("paid with ", "5500 0055 5555 5559", "."),
        ("1,", "3782-822463-10005", ",2"),
        ("", "4012888888881881", ".0"),
    ],
)
def test_text_is_masked_by_its_shape_or_its_label(before, secret, after):
    assert masked(before + secret + after) == f"{before}[masked]{after}"


@pytest.mark.parametrize(
    "text",
    [
        "550e8400-e29b-41d4-a716-446655440000 4E2B8400-E29B-41D4-A716-446655440000",
        "da39a3ee5e6b4b0d3255bfef95601890afd80709 0x52908400098527886E0F7030069857D2E4169EE7",
        "1704067200000 1704067200000000 1704067200000000004 20240131235959 2024-01-31T23:59:59.123456Z",
        "4111111111111112 0.4111111111111111 9007199254740993 1234567812345670",
        "4000000000000001, 4000000000000002, 4000000000000003",
        "ORD-2024-00017 N14228 cus_9s6XKzkNRiz8i3 sk-learn-pipeline-tutorial hf_hub_download_with_retry",
        "http://localhost:8888/lab https://example.com/@ann ssh://git@example.com:22/a ann@example.com",
        'f"postgres://{user}:{password}@{host}"',
        "/home/Ann/Projects/ChurnModel2024/Data/RawFiles HistGradientBoostingClassifierV2Wrapper",
        'password = row["password"]\nconnect(password=password, token=args.token, secret=get_secret())',
        "def login(user, password: str, api_key: str | None = None, pw=pw2):\n    return 1",
        "df.agg({'password': 'count', 'tokens': 'sum'}).rename(columns={'pw': 'password'})",
        "{'key': 'a1b2c3d4', 'author': 'ann_lee99', 'tokens': 1234567, 'token': 'running', 'pass': 'fail'}",
        "- password: str, values not shown\n- pin: int64\npassword    object\npin          int64",
        "key,passengers,tokens,author,pw\nk-0001-a,1200,345678,ann_lee99,0.2\nk-0002-b,1300,456789,bob_ray7,1.8",
        'pw = input("Password: ") + input("Again")\nurl = "/a?token=" + token + "&b=1"',
        "eos_token = '<|endoftext|>'\nname,value\npassword,min 8\ncolour,green",
        "Give a name, password, and host.\nThen wait, and retry.",
        "call(\n    user, password, host,\n    port, database, x,\n)",
        "from auth import user,password\nprint(user,other)",
    ],
)
def test_ordinary_text_is_left(text):
    assert masked(text) == text


@pytest.mark.parametrize(
    ("label", "values", "expected"),
    [
        *(
            (label, ["swordfish"], True)
            for label in ("pw", "Password", "userPassword", "password_hash", "API Key")
        ),
        *((label, ["tok-a1b2c3"], True) for label in ("token", "auth", "OPENAI_API_KEY_2", "api_key_prod")),
        *((label, [4821, 1099], True) for label in ("pin", "CVV", "card_number", ("login", "password"))),
        *(
            (label, ["ab-12-cd-34"], False)
            for label in ("key", "author", "passengers", "secretary", "bypass")
        ),
        *((label, ["ab-12-cd-34"], False) for label in ("api_key_id", "token_type", "spin", "customer_key")),
        *((label, [1234567, 7654321], False) for label in ("tokens", "token", "password_length", "pin_code")),
        ("token", ["the", "running", "don't", "Wednesday"], False),
        ("pass", ["day-pass", "week-pass"] * 5, False),
        ("pw", [0.2, 1.0, 1.8], False),
        ("password", [True, False], False),
        ("password_changed", ["2024-01-31T10:00:00Z"], False),
    ],
)
def test_a_label_and_the_first_values_tell_a_secret_column(label, values, expected):
    assert are_secrets(label, values) is expected


def connection(library):
    made = library.connect(":memory:")
    made.execute('CREATE TABLE "user" (name TEXT, password TEXT)')
    made.executemany('INSERT INTO "user" VALUES (?, ?)', USERS[["name", "password"]].to_numpy().tolist())
    return made


SOURCES = {
    "pandas": lambda: USERS,
    "objects": lambda: USERS.astype(object),
    "categories": lambda: USERS.astype("category"),
    "index": lambda: USERS.set_index("password"),
    "series": lambda: USERS.set_index("name").password,
    "polars": lambda: pl.from_pandas(USERS),
    "arrow": lambda: pa.Table.from_pandas(USERS),
    "lazy": lambda: pl.from_pandas(USERS).lazy(),
    "relation": lambda: duckdb.from_arrow(pa.Table.from_pandas(USERS)),
    "sqlite": lambda: connection(sqlite3),
    "duckdb": lambda: connection(duckdb),
    "records": lambda: USERS.to_dict("records"),
    "columns": lambda: USERS.to_dict("list"),
    "nested": lambda: {"prod": {"tables": [USERS]}},
    "dict cells": lambda: pd.DataFrame({"who": USERS.to_dict("records")}),
    "structs": lambda: pl.DataFrame({"who": USERS.to_dict("records")}),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_a_secret_column_is_masked_in_its_description_and_however_it_is_printed(source):
    inputs = {"users": source()}
    told = facts.for_code(Task("Go.", inputs=inputs), Settings())["inputs"]["users"]
    assert_no_password(masked(told, inputs))
    with pd.option_context("display.max_colwidth", 30):
        printed = [
            USERS.T,
            USERS.password,
            USERS.to_numpy().tolist(),
            pl.Series(PASSWORDS),
            "\n".join(PASSWORDS),
        ]
        text = masked("\n\n".join(map(str, printed)), inputs)
    assert_no_password(text)
    assert "['Bob', '[masked]', 42]" in text


def write_database(path, library):
    made = library.connect(path)
    made.execute("CREATE TABLE users (password TEXT)")
    made.executemany("INSERT INTO users VALUES (?)", [[password] for password in PASSWORDS])
    made.commit()
    made.close()


FILES = {
    "u.csv": lambda path: USERS.to_csv(path, index=False),
    "u.tsv": lambda path: Path(path).write_text("Our users\n" + USERS.to_csv(sep="\t")),
    "u.parquet": lambda path: pq.write_table(pa.Table.from_pandas(USERS), path),
    "u.xlsx": lambda path: USERS.to_excel(path, index=False),
    "u.jsonl": lambda path: USERS.to_json(path, orient="records", lines=True),
    "u.db": lambda path: write_database(path, sqlite3),
    "u.duckdb": lambda path: write_database(path, duckdb),
    "u.yaml": lambda path: Path(path).write_text("".join(f"- password: {text}\n" for text in PASSWORDS)),
}


@pytest.mark.parametrize("path", FILES)
def test_a_granted_files_secrets_are_masked_in_its_preview_and_when_printed(path):
    FILES[path](path)
    (told,) = facts.for_code(Task("Go.", files=(path,)), Settings())["files"]
    assert_no_password(masked(f"{told}\n\n{PASSWORDS}", files=[path]))


@pytest.mark.parametrize(
    "show", [str, pd.DataFrame.to_csv, lambda t: str(pl.from_pandas(t)), lambda t: str(duckdb.from_df(t))]
)
def test_a_printed_table_loses_its_secret_columns_though_their_values_are_not_known(show):
    table = pd.DataFrame(
        {"city": ["New York", "Lima"], "pw": ["a b, c", "qwerty"], "cvv": [731, 904], "n": 555}
    )
    text = masked(show(table))
    assert [part for part in ("a b", "qwerty", "731", "904") if part in text] == []
    assert (text.count("[masked]"), text.count("555"), "New York" in text) == (4, 2, True)


@dataclass
class Account:
    password: str


@pytest.mark.parametrize(
    "variables",
    [
        {"token": "open-sesame"},
        {"config": {"db": [{"pw": "open-sesame"}]}},
        {"secrets": {"github": "open-sesame"}},
        {"account": Account("open-sesame")},
        {"client": types.SimpleNamespace(api_key=b"open-sesame")},
        {"connect": lambda password="open-sesame": 1},
        {"row": pd.Series({"user": "ann", "password": "open-sesame"})},
        {"vault": pd.DataFrame({"secret": ["open-sesame"]})},
    ],
    ids=lambda variables: next(iter(variables)),
)
def test_a_labelled_secret_is_masked_in_a_task_a_label_and_a_cell(variables):
    table = pd.DataFrame({"open-sesame": ["open-sesame", "x"]})
    text = "Use open-sesame, or ?k=open-sesame, or open-ses…"
    assert masked(text, {"df": table}, variables, task=text) == "Use [masked], or ?k=[masked], or [masked]…"


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("rows", [500, 5000])
def test_a_late_secret_of_a_table_that_the_code_does_not_read_is_found_under_another_label(library, rows):
    others = {"users": library({"password": [*(f"word{n}x" for n in range(rows)), "Oslo"]})}
    copied = {"t": with_note("word499x")}
    assert masked("x: word499x, Oslo", copied, others) == "x: [masked], Oslo"
    assert masks_part_of(copied, others=others)
    assert not masks_part_of({"t": with_note("Oslo")}, others=others)


def test_what_a_variable_merely_shares_with_the_data_is_left():
    ids = ["cus_9s6XKzkNRiz8i3", "cus_4a1BcD2eF3gH5j"]
    table = pd.DataFrame({"id": ids, "city": ["New York", "Oslo"], "role": ["admin", "guest"]})
    others = {
        "city": "New York",
        "best": ids[0],
        "ids": [*ids, "x"],
        "password": "admin",
        "day": "2024-01-31",
    }
    text = f"{table}\n2024-01-31"
    assert masked(text, {"df": table}, others) == text
    assert masked("note x7Kq92mZ", {"df": table}, {"x": "x7Kq92mZ"}) == "note [masked]"


def test_a_long_id_with_a_cards_check_digit_is_left_among_other_ids():
    ids = [4929173650184427, 4532015112830366, 4716480032917753, 4024607715329981, 4556120987340015]
    assert masked(f"to {ids[1]}", {"df": pd.DataFrame({"order": ids})}) == f"to {ids[1]}"
    assert masked(f"to {ids[1]}", {"df": pd.DataFrame({"x": [ids[1], 7, 8, 9]})}) == "to [masked]"


def test_a_functions_literals_are_masked_unless_it_is_named_or_they_are_data():
    def login(city):
        return "purple monkey" if city == "Oslo" else ""

    table, text = pd.DataFrame({"city": ["Oslo"]}), "Oslo: purple monkey"
    assert masked(text, {"df": table}, {"login": login}, "df.city.map(login)") == "Oslo: [masked]"
    assert masked(text, {"df": table, "login": login}, code="df.city.map(login)") == text


def test_the_models_own_code_is_left_unless_it_had_the_secret_from_the_user():
    code = "check('4111111111111111', password='example1', url='db://me:none@host')"
    assert masked(code, code=code) == code
    assert masked(code, code=code, task="Charge 4111111111111111.") == code.replace(
        "4" + "1" * 15, "[masked]"
    )


def test_among_many_pins_a_year_is_masked_only_once_the_code_names_their_column():
    inputs = {"df": pd.DataFrame({"pin": range(1000, 10_000)})}
    assert masked("[2024, 0.2024]", inputs, code="df.year.tolist()") == "[2024, 0.2024]"
    assert masked("[2024, 0.2024]", inputs, code="df.pin.tolist()") == "[[masked], 0.2024]"


def test_a_large_table_among_many_variables_is_searched_to_its_end_in_seconds():
    numbers = pa.array(np.arange(2_000_000) * 7919).cast(pa.string())
    table = pa.table({"password": pa.compute.binary_join_element_wise("shared-start-", numbers, "")})
    others = {f"v{n}": [list(map(str, range(1000))), USERS, "some text"][n % 3] for n in range(500)}
    last, started = table["password"][-1].as_py(), time.process_time()
    text = masked(f"{last} shared-start-x " * 200, {"users": table}, others)
    assert text == "[masked] shared-start-x " * 200
    assert time.process_time() - started < 10


def test_a_table_that_is_only_a_word_shows_no_more_than_the_task_needs():
    users = pd.DataFrame(
        {"email": ["a@x.io", "b@x.io", "c@x.io"], "plan": ["pro", "free", "pro"], "pay": 4711}
    )
    task = Task("Count users by plan.", inputs={"users": users}, spoken=("users",))

    def shown(task):
        told = facts.for_code(task, Settings())["inputs"]["users"]
        return [value for value in ("a@x.io", "free", "4711") if value in told]

    assert shown(replace(task, spoken=())) == ["a@x.io", "free", "4711"]
    assert shown(task) == ["free", "4711"]
    assert shown(replace(task, inputs={"users": users, "visits": USERS})) == ["free"]


def preview(path, files=()):
    task = Task(f"Read {Path(path).name}.", files=(*files, path))
    return masked("\n\n".join(facts.for_code(task, Settings())["files"]), files=task.files)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_secrets_are_masked_in_a_files_last_lines_as_in_its_first(encoding):
    rows = [f"Zoë{n},drägon{n},{100 + n}" for n in range(300)]
    Path("u.csv").write_text("\n".join(["name,password,cvv", *rows]), encoding)
    text = preview("u.csv")
    assert text.count(",[masked],[masked]") == 14
    assert "[… 286 lines …]" in text


@pytest.mark.parametrize(
    ("path", "text", "secret"),
    [
        ("a.yaml", "n: 1\n" * 250_000 + "password: dragon\n", "dragon"),
        (
            "a.pem",
            "-----BEGIN PRIVATE KEY-----\n" + "MIIEvQIBADAN\n" * 250 + "lastbit==\n-----END",
            "lastbit",
        ),
        ("a.csv", "name,password\n\n" + "Ann,hunter\n" * 300 + "Bob,dragon\n", "dragon"),
    ],
    ids=["settings", "key", "table"],
)
def test_a_secret_at_the_end_of_a_previewed_file_is_masked_however_many_files_come_before(path, text, secret):
    others = [f"{n}.txt" for n in range(501)]
    for other in others:
        Path(other).touch()
    Path(path).write_text(text)
    assert f"The file {path!r}" in (told := preview(path, others))
    assert secret not in told


def masks_part_of(inputs=(), files=(), others=(), secrets=(), **more):
    task = Task("Go.", inputs=dict(inputs), files=tuple(files), context=Context(True, dict(others)), **more)
    return Filter(Secrets(secrets), task).masks_part_of(task, files)


def with_note(note):
    """An ordinary table, but for one late cell."""
    numbers = np.arange(3000)
    notes = [f"Seen at 10:{n % 60:02}, see https://example.com/a?page={n}" for n in numbers]
    notes[2000] = note
    ids = [f"{n:08X}-AAAA-4BBB-8CCC-DDDDEEEEFFFF" for n in numbers]
    return pd.DataFrame({"id": ids, "tokens": numbers, "share": numbers / 7, "note": notes})


def in_sqlite(table, path=":memory:"):
    table.to_sql("t", made := sqlite3.connect(path), index=False)
    return made


HOLDERS = {
    "pandas": lambda t: {"inputs": {"t": t}},
    "polars": lambda t: {"inputs": {"t": pl.from_pandas(t)}},
    "index": lambda t: {"inputs": {"t": t.set_index("note")}},
    "category": lambda t: {"inputs": {"t": t.astype({"note": "category"})}},
    "records": lambda t: {"inputs": {"t": t.to_dict("records")}},
    "document": lambda t: {"inputs": {"t": "\n".join(t.note[1800:2100])}},
    "connection": lambda t: {"inputs": {"t": in_sqlite(t)}},
    "csv": lambda t: t.to_csv("t.csv") or {"files": ["t.csv"]},
    "parquet": lambda t: t.to_parquet("t.parquet") or {"files": ["t.parquet"]},
    "workbook": lambda t: t[1950:2050].to_excel("t.xlsx") or {"files": ["t.xlsx"]},
    "database": lambda t: in_sqlite(t, "t.db").close() or {"files": ["t.db"]},
}


@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize(("note", "verdict"), [("ok", False), ("paid by 4111 1111 1111 1111", True)])
def test_one_masked_cell_is_found_in_whatever_the_code_read(holder, note, verdict):
    assert masks_part_of(**holder(with_note(note))) is verdict


@pytest.mark.parametrize(
    "note",
    [
        "ghp_" + "a1B2c3D4e5F6g7H8i9J0",
        "wJalrXUtnFEMI/K7MDENG/bPxRfiCY" + "Zx8Qm2Lp4T",
        "Bearer 9f8e7d6c5b4a",
        "redis://:hunter@cache",
        "378282246310005",
        *(f'{label}="sword4fish"' for label in ("PGPASSWORD", "пароль", "apiKey", "cc_no", "otp", "jwt")),
        "the key of this run",
        "x7Kq92mZ",
    ],
)
def test_each_kind_of_secret_is_found_in_a_late_cell(note):
    around = {"others": {"s": "x7Kq92mZ"}, "secrets": ["key of this run"]}
    assert masks_part_of({"t": with_note(f"so {note}")}, **around)


def test_secret_columns_functions_and_granted_variables_count_only_if_the_code_has_them(monkeypatch):
    USERS.to_csv("u.csv")
    monkeypatch.setenv("THEIRS", "x7Kq92mZ")
    login = eval("lambda: word", {"word": "open sesame", "__name__": "__main__"})
    assert not masks_part_of({"n": 3, "t": USERS[["name", "age"]]}, others={"u": USERS, "login": login})
    assert masks_part_of({"u": USERS})
    assert masks_part_of(files=["u.csv"])
    assert masks_part_of({"t": pd.DataFrame({"n": [1, 4111111111111111]})})
    assert masks_part_of({"login": login})
    assert masks_part_of(env=("THEIRS",), secrets=["x7Kq92mZ"])


def test_what_cannot_be_searched_may_hold_a_secret():
    Path("a.bin").write_bytes(b"\0\1")
    assert masks_part_of(files=["a.bin"])
    assert masks_part_of(hosts=("example.com",))
    assert masks_part_of({"plan": pl.LazyFrame({"n": [1]})})
