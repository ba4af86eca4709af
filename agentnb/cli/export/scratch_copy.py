"""Exported tests carry this function's source, so it imports what it needs and has no other helper."""


def scratch_copy(folder: object, given: list[str | list[str]]) -> str:
    """Return a view of the folder in which the outputs are copies, so that no test writes the real ones."""
    import atexit
    import os
    import shutil
    import tempfile
    from pathlib import Path

    outputs = [os.fspath(p) for each in given for p in (each if isinstance(each, list | tuple) else [each])]
    for output in filter(os.path.isabs, outputs):
        raise ValueError(f"These tests would write {output} for real. Give its step a relative path.")
    paths = [Path(os.path.abspath(Path(str(folder), output))) for output in outputs]
    root = Path(os.path.commonpath([str(folder), *(path.parent for path in paths)]))
    scratch = Path(tempfile.mkdtemp(prefix="outputs-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)

    def mirror(real: Path, view: Path) -> None:
        if real in paths and real.is_dir():
            shutil.copytree(real, view, ignore=shutil.ignore_patterns(".*"))
        elif real == Path(str(folder)) or any(real in path.parents for path in (*paths, Path(str(folder)))):
            view.mkdir(exist_ok=True)
            for name in {*(os.listdir(real) if real.is_dir() else ()), *_next_steps(real)}:
                mirror(real / name, view / name)
        elif real not in paths:
            view.symlink_to(real, real.is_dir())
        elif outputs[paths.index(real)].endswith("/"):
            view.mkdir()

    def _next_steps(real: Path) -> list[str]:
        return [path.relative_to(real).parts[0] for path in paths if real in path.parents]

    mirror(root, scratch)
    return str(scratch / Path(str(folder)).relative_to(root))
