import json
import ssl
import subprocess
from pathlib import Path

import pytest

from agentnb import AgentError
from agentnb.record import to_json
from tests.sandbox.container import INSIDE
from tests.sandbox.rig import IDENTITY, FileServer, serving

pytestmark = pytest.mark.usefixtures("light_start")

FETCH = "from urllib.request import urlopen\nresult = urlopen({!r}).read()"


@pytest.fixture
def site(tmp_path):
    (tmp_path / "page").write_text("hello")
    server = FileServer(tmp_path)
    with serving(server) as server.address:
        yield server


def test_a_variable_reaches_one_run_and_is_masked_everywhere(box, monkeypatch, tmp_path):
    monkeypatch.setenv("TOKEN", "planted-token")
    run = box.solve(
        "import os\nprint(os.environ['TOKEN'])\nraise ValueError(os.environ['TOKEN'])",
        "import os\nresult = os.environ['TOKEN']",
        env="TOKEN",
    )
    assert run.outputs["result"] == "planted-token"
    assert run.attempts[0].output == "[masked]\n"
    stored = "".join(path.read_text() for path in tmp_path.glob(".agentnb/*.json"))
    assert "planted-token" not in json.dumps(to_json(run)) + box.model.heard + stored
    assert box.value("import os\nresult = 'TOKEN' in os.environ") is False


def test_a_granted_host_is_reached_and_another_is_refused(box, site, tmp_path):
    other = FileServer(tmp_path)
    with serving(other) as address:
        run = box.solve(
            FETCH.format(f"http://{address}/page"),
            FETCH.format(f"https://{address}/page"),
            f"import socket\nsocket.create_connection({site.server_address})",
            FETCH.format(f"http://{site.address}/page?q=1"),
            allow_hosts=site.address,
        )
    assert [attempt.refused for attempt in run.attempts] == [[address], [address], [], []]
    assert "ConnectionRefusedError" in run.attempts[2].error
    assert run.outputs["result"] == b"hello"
    assert (site.asked, other.asked) == (["/page?q=1"], [])

    ungranted = box.solve(FETCH.format(f"http://{site.address}/page"))
    assert ungranted.status == "failed"
    assert "URLError" in ungranted.attempts[0].error
    assert len(site.asked) == 1


def test_https_is_verified_end_to_end(box, tmp_path):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", *request.split(), *names], check=True, capture_output=True)
    (tmp_path / "page").write_text("hello")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    server = FileServer(tmp_path)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    with serving(server) as address:
        get = f"import requests\nresult = requests.get('https://{address}/page', verify={{!r}}).text"
        run = box.solve(get.format(True), get.format("cert.pem"), allow_hosts=address, files="cert.pem")
    assert "CERTIFICATE_VERIFY_FAILED" in run.attempts[0].error
    assert run.outputs["result"] == "hello"


def test_the_relay_carries_large_many_and_interleaved_requests(box, site, tmp_path):
    (tmp_path / "large").write_bytes(bytes(range(256)) * 2**17)
    (tmp_path / "medium").write_bytes(bytes(2**23))
    code = f"""
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen
def get(path, data=None):
    return urlopen("http://{site.address}/" + path, data).read()
unread = urlopen("http://{site.address}/medium")
with ThreadPoolExecutor(8) as pool:
    pages = list(pool.map(get, ["page"] * 200))
result = set(pages), len(unread.read()), get("large") == bytes(range(256)) * 2**17, get("", bytes(30_000_000))
"""
    assert box.value(code, allow_hosts=site.address) == ({b"hello"}, 2**23, True, b"30000000")


def test_fresh_gives_each_attempt_a_new_sandbox(box):
    code = f"print({IDENTITY})"
    warm, fresh = (box.solve(code, f"{code}\nresult = 1", fresh=fresh) for fresh in (False, True))
    assert warm.attempts[0].output == warm.attempts[1].output
    assert len({attempt.output for attempt in (*warm.attempts, *fresh.attempts)}) == 3


def test_files_are_at_their_paths_as_typed(box, tmp_path, monkeypatch):
    (tmp_path / "a/notebooks").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "a/notebooks")
    far = "../.." if INSIDE else tmp_path  # Landlock takes no absolute path
    named = ["here.csv", "./dot.csv", "../up.csv", "../../raw data/été.csv", f"{far}/abs/x y.csv"]
    found = [f"{far}/abs/deep/y.csv", "folder/inner/z.csv", "logs/1.log"]
    withheld = ["other.csv", "folder/.env", "logs/1.txt", f"{far}/abs/other.csv"]
    for path in (*named, *found, *withheld):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(path, "utf-8")
    code = f"import os\nresult = [open(p).read() for p in {[*named, *found, *withheld]} if os.path.exists(p)]"
    files = [*named, f"{far}/abs/deep", "folder", "logs/*.log"]
    assert box.value(code, files=files) == [*named, *found]
    assert box.value(code) == []


def test_a_file_written_beside_an_absolute_grant_is_listed(box, namespaces, tmp_path):
    (tmp_path / "in.csv").write_text("")
    run = box.solve(f"result = open('{tmp_path}/out.csv', 'w').write('x')", files=tmp_path / "in.csv")
    assert run.attempts[0].files == [f"{tmp_path}/out.csv"]


def test_a_file_outside_tmp_is_at_its_absolute_path(box, namespaces):
    code = f"import os\nresult = os.listdir(os.path.dirname({__file__!r})), open({__file__!r}).read()"
    assert box.value(code, files=__file__) == ([Path(__file__).name], Path(__file__).read_text("utf-8"))


def test_granted_files_are_read_only_and_written_files_are_listed_then_discarded(box, tmp_path):
    (tmp_path / "in.csv").write_text("original")
    (tmp_path / "helper.py").write_text("answer = 42")
    run = box.solve(
        "open('in.csv', 'w')",
        "import os, helper\nos.remove('in.csv')\nopen('out.csv', 'w').write('made')\nresult = helper.answer",
        tests="assert (result, open('in.csv').read(), open('out.csv').read()) == (42, 'original', 'made')",
        files=["in.csv", "helper.py"],
    )
    assert "PermissionError" in run.attempts[0].error
    assert (run.status, run.attempts[1].files) == ("passed", ["out.csv"])
    assert (tmp_path / "in.csv").read_text() == "original"
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(
    ("grant", "message"),
    [
        ({"allow_hosts": "example.invalid"}, "takes one HOST:PORT"),
        ({"allow_hosts": "*.example.invalid:443"}, "takes one HOST:PORT"),
        ({"allow_hosts": "example.invalid:99999"}, "takes one HOST:PORT"),
        ({"env": "NOT_SET_ANYWHERE"}, "Set NOT_SET_ANYWHERE first"),
        ({"files": "nothing/*.csv"}, "matches no file"),
        ({"files": "~/data.csv"}, "no home folder"),
        ({"inputs": {"big": bytes(2**20)}, "max_input": "100kB"}, "Pass less"),
    ],
)
def test_a_bad_grant_is_refused_before_any_model_call(any_box, grant, message):
    with pytest.raises(AgentError, match=message):
        any_box.solve("result = 1", **grant)
    assert not any_box.model.requests
