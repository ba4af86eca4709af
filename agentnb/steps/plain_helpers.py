"""The source of these functions is copied into plain checks that need them, so each stands alone."""


def copy_for_checks(value: object) -> object:
    """Keep a value as it is now. A connection or a lazy table cannot be copied, and is shared."""
    import copy

    try:  # the copy of an Ibis connection would not be connected
        return value if type(value).__module__.startswith("ibis.") else copy.deepcopy(value)
    except Exception:
        return value


def not_false(value: object) -> None:
    """A check that is a bare call fails by raising, or by returning False."""
    if isinstance(value, bool) or str(getattr(value, "dtype", "")).lower() in ("bool", "boolean"):
        import numpy

        assert numpy.asarray(value, dtype=bool).all(), "the check returned False"


def run_tests(**tests_and_fixtures: object) -> None:
    """Run tests that a cell has defined, with pytest."""
    import pathlib
    import tempfile
    import uuid

    import pytest

    class Cell:
        def pytest_collectstart(self, collector: object) -> None:
            if isinstance(collector, pytest.Module):
                vars(collector.obj).update(tests_and_fixtures)

    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, f"test_{uuid.uuid4().hex}.py")
        path.touch()
        options = ["-q", "--tb=short", "-p", "no:cacheprovider", "--assert=plain"]
        status = pytest.main([*options, str(path)], plugins=[Cell()])
    assert status in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED), "a test failed: see above"
