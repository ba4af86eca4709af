"""What users of release b16b2c8 rely on. Anything may be added, and nothing here may go."""

import dataclasses
import inspect
import json
import pkgutil
from pathlib import Path

import pandas as pd
import pytest

import agentnb
from agentnb import checks, record
from agentnb.agent.prompts import BUILT_IN
from agentnb.cell.flags import spellings
from agentnb.cli import main
from agentnb.settings import AgentNB, Settings
from agentnb.steps.entry import Entry
from agentnb.values.codec.registry import codecs_in
from tests import repositories
from tests.scripted import Reply
from tests.servers import Server, eventually, variables_for

pytestmark = pytest.mark.shared_kernel

NAMES = {
    "agentnb": "AgentError Run expect produce solve load_ipython_extension",
    "agentnb.checks": "ExpectationFailed ExpectationWarning Problem expect",
    "agentnb.cli": "main",
    "agentnb.record": "from_json",
    "agentnb.server": "_jupyter_server_extension_points _load_jupyter_server_extension",
}
FUNCTIONS = {
    "agentnb:solve": lambda task, tests="", inputs=None, *, hidden="", outputs=(), files=(), write=(), env=(), allow_hosts=(), **settings: 0,  # noqa: E501
    "agentnb:produce": lambda task, verifier=None, inputs=None, *, kind=None, tests="", hidden="", output="value", **settings: 0,  # noqa: E501
    "agentnb:expect": lambda table: 0,
    "agentnb.checks:expect": lambda table: 0,
    "agentnb.checks:ExpectationFailed": lambda problems: 0,
    "agentnb.record:from_json": lambda saved: 0,
}  # fmt: skip
EXPECT_METHODS = {
    "between": lambda column, low=None, high=None, *, inclusive="both", mostly=1: 0,
    "columns": lambda *names, exact=True, ordered=False: 0,
    "equals": lambda other, *, columns=None, ordered=True, rel=0, abs=0: 0,
    "has_row": lambda mapping=None, /, **values: 0,
    "matches": lambda column, pattern, *, mostly=1: 0,
    "no_nulls": lambda *columns, mostly=1: 0,
    "one_of": lambda column, values, *, mostly=1: 0,
    "references": lambda other, on, to=None, *, allow_nulls=False, mostly=1: 0,
    "rows": lambda n=None, *, min=None, max=None: 0,
    "satisfies": lambda condition, *, mostly=1: 0,
    "schema": lambda mapping=None, /, **types: 0,
    "sorted_by": lambda *columns, descending=False: 0,
    "sums_to": lambda column, total, *, rel=1e-06, abs=1e-09: 0,
    "totals_match": lambda other, column, by=None, *, to=None, rel=1e-06, abs=1e-09: 0,
    "unique": lambda *columns, mostly=1: 0,
    "warn": lambda: 0,
    "where": lambda condition=None, /, **values: 0,
}
ATTRIBUTES = {
    record.Run: "task kind tests hidden tests_by input_names output_names imports status stop reason "
    "attempts warnings notes previews unbound sent model max_iters tokens seconds outputs phase draft "
    "best code value",
    record.Attempt: "code checks error output figures files refused seconds feedback gist origin repeats "
    "failures passed score",
    record.Check: "text passed line message hidden skipped",
    record.RunWarning: "kind message checks",
    record.Preview: "name summary rows ledger",
    record.Message: "role content",
    checks.Problem: "rule text counts",
    Entry: "task kind inputs outputs code edits_inputs tests_by tests hidden_digest",
}
CODEC_TAGS = {
    "python": "int float nan str bool none complex bytes bytearray decimal fraction range uuid path "
    "posix-path windows-path date time datetime timedelta timezone zone list tuple set frozenset deque "
    "dict Counter OrderedDict defaultdict",
    "numpy": "dtype array records scalar nan float64 int64 str bytes",
    "pyarrow": "type time32 time64 duration timestamp decimal32 decimal64 decimal128 decimal256 binary "
    "list large-list fixed-list map struct dictionary field schema buffer array chunks table batch",
    "pandas": "NA NaT timestamp timedelta period interval offset date-offset Int8Dtype Int16Dtype "
    "Int32Dtype Int64Dtype UInt8Dtype UInt16Dtype UInt32Dtype UInt64Dtype Float32Dtype Float64Dtype "
    "BooleanDtype StringDtype CategoricalDtype DatetimeTZDtype PeriodDtype IntervalDtype SparseDtype "
    "ArrowDtype integers floats booleans wrapped arrow arrow-strings python-strings categorical "
    "datetimes timedeltas periods intervals sparse index range levels series frame",
    "polars": "Null Boolean String Binary Date Time Float16 Float32 Float64 Int8 Int16 Int32 Int64 Int128 "
    "UInt8 UInt16 UInt32 UInt64 UInt128 Decimal Duration Datetime Categorical Enum List Array Struct "
    "series frame",
    "pytz": "utc fixed static changing",
    "dateutil": "utc fixed",
}
# Older versions of their libraries lack these types.
NEWER_TYPES = {"decimal32", "decimal64", "Float16", "Int128", "UInt128"}
SETTINGS = (
    "model base_url api_key_env temperature guidelines share max_iters token_budget deadline timeout "
    "memory cpus max_input idle sandbox image base_image fresh audit strict replay offline store "
    "context max_looks namespace second_opinion"
)
SHARED_FLAGS = (
    "-m --model --base-url --api-key-env --temperature --guidelines --share -n --max-iters --token-budget "
    "--deadline --timeout --memory --cpus --max-input --sandbox --image --base-image --fresh --no-fresh "
    "--store --context --max-looks --namespace --second-opinion --no-second-opinion"
)
MAGIC_FLAGS = (
    "-i --input -o --output --file --env --allow-host --insert --no-raise --no-tests --draft-tests "
    "--produce --verifier --idle --audit --no-audit --strict --no-strict --replay --no-replay --offline "
    f"--no-offline --write --sample {SHARED_FLAGS}"
)
COMMANDS = {
    "": "--version",
    "doctor": "",
    "kubernetes": "",
    "prompts": "names --copy",
    "export": "path --module -o --output --force",
    "verify": "notebooks --junit --junit-xml --repair -o --output --force --kernel --timeout",
    "fix": f"--check --task --edit --protect --tool --branch {SHARED_FLAGS}",
}
TASK = "task tests inputs files outputs in_place env hosts"
TEMPLATES = {
    "system": "",
    "code": TASK,
    "tests-system": "",
    "tests": TASK,
    "failures": "error failures more hidden values output",
    "revise": "feedback task hint language",
    "refine": "hint",
    "again": "why",
    "document-system": "kind",
    "document": f"{TASK} kind schemas",
    "fix-system": "",
    "fix": "task check folder allowed failures files",
    "fix-failures": "error failures more output files",
}
EXCERPT = "path text fence whole editable"  # of each of `files` in the templates of `agentnb fix`


def missing(released, present):
    return sorted(set(released.split()).difference(present))


def assert_takes_the_same_calls(function, released):
    now = inspect.signature(function).parameters
    then = inspect.signature(released).parameters
    for position, old in enumerate(then.values()):
        assert old.name in now
        new = now[old.name]
        assert new.kind == old.kind or (
            new.kind is new.POSITIONAL_OR_KEYWORD and old.kind in (old.KEYWORD_ONLY, old.POSITIONAL_ONLY)
        ), old.name
        assert old.default in (old.empty, new.default), old.name
        if old.kind in (old.POSITIONAL_ONLY, old.POSITIONAL_OR_KEYWORD, old.VAR_POSITIONAL):
            assert list(now).index(old.name) == position, old.name
    for new in (new for name, new in now.items() if name not in then):
        assert new.default is not new.empty or new.kind in (new.VAR_POSITIONAL, new.VAR_KEYWORD), new.name


@pytest.mark.parametrize("module", NAMES)
def test_released_names_import(module):
    found = pkgutil.resolve_name(module)
    assert [name for name in NAMES[module].split() if not hasattr(found, name)] == []


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_keep_their_arguments(name):
    assert_takes_the_same_calls(pkgutil.resolve_name(name), FUNCTIONS[name])


@pytest.mark.parametrize("name", EXPECT_METHODS)
def test_expect_keeps_its_methods_and_their_arguments(name):
    expectation = agentnb.expect(pd.DataFrame({"a": [1]}))
    assert_takes_the_same_calls(getattr(expectation, name), EXPECT_METHODS[name])


@pytest.mark.parametrize("kind", ATTRIBUTES, ids=lambda kind: kind.__name__)
def test_records_keep_their_fields(kind):
    assert missing(ATTRIBUTES[kind], [*dir(kind), *(field.name for field in dataclasses.fields(kind))]) == []


def test_a_run_is_saved_under_the_same_type_and_keys():
    assert record.MIME_TYPE == "application/vnd.agentnb.run+json"
    unsaved = ["best", "code", "draft", "outputs", "phase", "value"]
    assert missing(f"format {ATTRIBUTES[record.Run]}", [*record.to_json(record.Run("task")), *unsaved]) == []


@pytest.mark.parametrize("library", CODEC_TAGS)
def test_codecs_keep_their_tags(library):
    module = None if library == "python" else pytest.importorskip(library)
    lacking = [tag for tag in NEWER_TYPES if not hasattr(module, tag)]
    tags = [tag.removeprefix(f"{library}.") for tag in codecs_in(library)]
    assert missing(CODEC_TAGS[library], [*tags, *lacking]) == []


def test_settings_stay_keywords_and_traits():
    assert missing(SETTINGS, vars(Settings.load(dict.fromkeys(SETTINGS.split())))) == []
    assert missing(SETTINGS, AgentNB.class_trait_names(config=True)) == []


@pytest.mark.parametrize(
    ("name", "words"), {"share": "sample schema", "sandbox": "auto docker bubblewrap"}.items()
)
def test_settings_keep_their_variables_and_choices(name, words, monkeypatch):
    for word in words.split():
        monkeypatch.setenv(f"AGENTNB_{name.upper()}", word)
        assert getattr(Settings.load(), name) == word


def test_the_magic_keeps_its_flags():
    assert missing(MAGIC_FLAGS, spellings()) == []


@pytest.mark.parametrize("name", COMMANDS)
def test_commands_keep_their_options(name):
    parameters = (main.commands[name] if name else main).params
    assert missing(COMMANDS[name], [word for p in parameters for word in (*p.opts, *p.secondary_opts)]) == []


def test_the_line_magic_keeps_its_commands(kernel, model):
    model.says("x = 1")
    kernel.ok("%%agent --no-audit\nSet `x`.\n---\nassert x")
    assert "x = 1" in kernel.ok("%agent insert 1").inserted[0]
    model.says("x = 2")
    assert kernel.ok("%agent retry make it two").run.code == "x = 2"
    assert model.url in kernel.ok("%agent status").printed
    assert "Stopped" in kernel.ok("%agent stop").printed


@pytest.mark.heavy
def test_the_server_keeps_its_routes(endpoint, tmp_path):
    server = Server(tmp_path, tmp_path, variables_for(endpoint, tmp_path), app="jupyter_server")
    try:
        assert server.request("GET", "agentnb/sandboxes") == (200, [])
        assert server.request("DELETE", "agentnb/sandboxes/no-such-kernel")[0] == 404
        # A route that is gone gives 404 too, so the reason must be our own.
        eventually(lambda: "No kernel of this server" in server.log.read_text(), seconds=30)
    finally:
        server.close()


def test_templates_keep_their_names():
    assert missing(" ".join(TEMPLATES), [path.stem for path in BUILT_IN.glob("*.md")]) == []


def write_templates():
    """Give the project its own copy of each template. One that lacks a variable stops the run."""
    folder = Path(".agentnb/prompts")
    folder.mkdir(parents=True)
    for name, variables in TEMPLATES.items():
        text = f"<{name}> " + " ".join(f"{{{{ {word} }}}}" for word in ["guidelines", *variables.split()])
        if name in ("fix", "fix-failures"):
            fields = " ".join(f"{{{{ file.{word} }}}}" for word in EXCERPT.split())
            text += f"{{% for file in files %}} <excerpt> {fields}{{% endfor %}}"
        (folder / f"{name}.md").write_text(text)


def unheard(names, model):
    return [name for name in names.split() if f"<{name}>" not in model.heard]


def test_the_templates_for_code_keep_their_variables(kernel, model):
    write_templates()
    model.says("assert x == 2", Reply("I cannot."), "x = 0", "x = 0", "x = 2")
    kernel.ok("%%agent --no-audit -o x\nSet `x` to two.")
    kernel.ok("%agent retry be brief")
    assert unheard("tests-system tests system code again failures revise refine", model) == []


def test_the_templates_for_documents_keep_their_variables(endpoint):
    write_templates()
    endpoint.says(Reply(json.dumps({"a": 1})))
    assert agentnb.produce("Write an object.", {"type": "object"}).value == {"a": 1}
    assert unheard("document-system document", endpoint) == []


def test_the_templates_for_repositories_keep_their_variables(model):
    repositories.commit({"calc.py": repositories.BUGGY, "test_calc.py": repositories.TEST})
    write_templates()
    model.says(repositories.whole({"calc.py": repositories.MENDED}))
    result = repositories.fix()
    assert result.exit_code == 0, result.output
    assert unheard("fix-system fix fix-failures excerpt", model) == []
