"""What `%agent fix` sends of a cell."""

import pytest

pytestmark = pytest.mark.shared_kernel


def test_only_what_ipython_takes_for_a_magic_is_left_out(kernel, model):
    code = 'like = """\n%s\n"""\nodd = (3\n       != 2) / 0'
    kernel.execute(f"%env CANARY=1\nlen?\n{code}\n!echo \\\n  canary")
    model.says("odd = 1")
    assert kernel.ok("%agent fix").run.task.endswith(f"python\n{code}\n```")


def test_a_cell_of_nothing_but_magics_is_refused(kernel, model):
    kernel.execute("%time 1 / 0")
    assert "only magics" in kernel.execute("%agent fix").error
    assert not model.requests
