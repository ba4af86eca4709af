from agentnb import doctor
from agentnb.model import usage
from agentnb.record import Usage
from agentnb.settings import Settings


def test_the_status_has_the_kernels_tokens_and_any_cost(monkeypatch):
    monkeypatch.setattr(usage, "_total", Usage())
    usage.add(Usage(1000, 0, 20))
    assert "1,000 in (0 cached), 20 out, in this kernel" in doctor.status(Settings.load())
    usage.add(Usage(1500, 900, 30, 0.0042))
    assert "2,500 in (900 cached), 50 out, $0.0042, in this kernel" in doctor.status(Settings.load())
