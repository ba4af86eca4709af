"""Functions and models in a notebook: the cells below can use them, with no insertion."""

import time

import pytest

pytestmark = pytest.mark.shared_kernel

LOAD = """
import numpy as np
from sklearn.linear_model import LinearRegression
X, y = np.arange(6.0).reshape(6, 1), np.arange(6.0) * 2
"""
FIT = "%%agent\nFit `model` to `X` and `y`.\n---\nassert model.score(X, y) > 0.9"
USE = "%%agent\nWhat does it give for 10?"


def test_a_fitted_model_serves_plain_and_agent_cells_also_after_a_restart(kernel, model):
    model.says("model = LinearRegression().fit(X, y)", "round(model.predict([[10.0]])[0])")
    for _ in range(2):
        kernel.ok(LOAD)
        run = kernel.ok(FIT).run
        assert (run.warnings, run.best.checks[0].reached) == ([], "score 1")
        assert (
            kernel.value("model.predict(X[:2]).round().tolist(), model.coef_.shape") == "([0.0, 2.0], (1,))"
        )
        answered = kernel.ok(USE).run
        assert (answered.answer.summary, answered.used) == ("20", ["model"])
        (shown,) = kernel.ok("model").contents("execute_result")
        assert list(shown["data"]) == ["text/plain"]
        assert shown["data"]["text/plain"].startswith("LinearRegression()\n<stand-in for LinearRegression,")
        kernel.restart()
    assert len(model.requests) == 2
    assert "LinearRegression, made by an earlier step" in model.prompt(1)


def test_inserted_code_gives_the_real_thing(kernel, model):
    model.says("def double(x): return 2 * x")
    kernel.ok("%%agent\nWrite `double`.\n---\nassert double(2) == 4")
    kernel.ok(kernel.ok("%agent insert").inserted[0])
    assert kernel.value("double").startswith("<function double")


def test_a_call_can_be_interrupted_and_the_next_one_works(kernel, model):
    model.says("import time\ndef wait(seconds): time.sleep(seconds); return seconds")
    kernel.ok("%%agent\nWrite `wait`.\n---\nassert wait(0) == 0")
    request = kernel.send("wait(0)\nprint('calling', flush=True)\nwait(600)")
    next(message for message in kernel.messages(request) if message["msg_type"] == "stream")
    time.sleep(0.3)
    kernel.manager.interrupt_kernel()
    assert kernel.finish(request).reply["ename"] == "KeyboardInterrupt"
    assert kernel.value("wait(0)") == "0"


def test_a_figure_that_a_call_draws_is_shown_once(kernel, model):
    model.says("import matplotlib.pyplot as plt\ndef draw(values):\n    if values: plt.plot(values)")
    kernel.ok("%%agent\nWrite `draw`.\n---\nassert draw([]) is None")
    (shown,) = kernel.ok("draw([1, 2]); draw([])").contents("display_data")
    assert "image/png" in shown["data"]


@pytest.mark.shared_kernel(False)
def test_a_later_cell_does_not_call_a_stand_in_to_describe_it(kernel, model):
    model.says("import argparse\nspy = argparse.Namespace()\nspies = [spy, len]", "1", "2")
    kernel.ok("from agentnb.standins.notebook.holder import SandboxHolder\ncalls = []")
    kernel.ok("SandboxHolder.exchange = lambda *_: calls.append(1)")
    kernel.ok("%%agent\nMake `spy` and `spies`.\n---\nassert spy in spies")
    kernel.ok("%%agent\nWhat is one?")
    kernel.ok("%%agent\nWhat is two, given `spy` and `spies`?")
    assert kernel.value("calls") == "[]"


def test_a_function_that_took_a_secret_along_goes_only_to_a_cell_that_names_it(kernel, model):
    model.says("def sign(text): return text + password", "sign('')")
    kernel.ok("password = 'hunter-77x'")
    kernel.ok("%%agent\nWrite `sign`, which adds `password`.\n---\nassert sign('a')")
    model.says("sign('')")
    assert "Add `-i sign`" in kernel.execute("%%agent\nWhat is the signature of nothing?").error
    assert "hunter-77x" not in model.heard


def test_a_chart_that_a_function_returns_is_shown_if_it_is_inert(kernel, model):
    model.says("import plotly.express as px\ndef chart(title): return px.bar(y=[1, 2], title=title)")
    kernel.ok("%%agent\nWrite `chart`.\n---\nassert chart('a').layout.title.text == 'a'")
    for source in ("chart('Sales')", "chart('Sales').show()"):
        (shown,) = kernel.ok(source).contents("display_data")
        assert shown["data"]["application/vnd.plotly.v1+json"]["layout"]["title"]["text"] == "Sales"
    refused = kernel.ok("chart('').add_layout_image(source='http://127.0.0.1:9/a.png')")
    assert (refused.contents("display_data"), "not shown" in refused.printed) == ([], True)
