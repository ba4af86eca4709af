import os
import socket
import ssl
import subprocess
import threading
from contextlib import closing, nullcontext
from importlib import import_module

import certifi
import psutil
import pytest

import agentnb
from agentnb import AgentError
from tests.sandbox.rig import eventually
from tests.scripted import Reply, ScriptedModel

# It never resolves, and is only ever named to a proxy on loopback.
REMOTE = "http://models.invalid/v1"


def ask(**settings):
    return agentnb.produce("Say hello.", lambda text: text == "hello", replay=False, model="x", **settings)


def model_threads():
    return [thread for thread in threading.enumerate() if thread.name == "agentnb-model"]


def sockets_to(port):
    ours = [held for held in psutil.net_connections() if held.pid == os.getpid()]
    return [held for held in ours if held.raddr and held.raddr.port == port]


@pytest.fixture(autouse=True)
def plain_network(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_CA_BUNDLE")) or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    """An endpoint with a certificate of its own making, and that certificate's file."""
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -keyout key.pem -out cert.pem"
        " -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    with closing(ScriptedModel(tls)) as server:
        yield server, str(folder / "cert.pem")


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"])
def test_an_untrusted_certificate_is_named_and_a_bundle_mends_it(variable, company, monkeypatch):
    server, bundle = company
    server.says(Reply("hello"))
    with pytest.raises(AgentError, match=r"certificate of .* is not trusted: self.signed.*\nSet REQUESTS_CA"):
        ask(base_url=server.url)
    assert not server.requests
    monkeypatch.setenv(variable, bundle)
    assert ask(base_url=server.url).value == "hello"


def test_a_missing_bundle_matters_only_when_it_is_needed(company, monkeypatch):
    server, bundle = company
    server.says(Reply("hello"))
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "gone.pem")
    with pytest.raises(AgentError, match=r"REQUESTS_CA_BUNDLE names gone\.pem, which does not exist"):
        ask(base_url=server.url)
    monkeypatch.setenv("SSL_CERT_FILE", bundle)
    assert ask(base_url=server.url).value == "hello"


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"])
def test_a_bundle_does_not_displace_the_systems_store(variable, company, monkeypatch):
    """On macOS and Windows only `truststore` consults that store, so one is put where it looks."""
    server, authority = company
    server.says(Reply("hello"))
    monkeypatch.setenv(variable, certifi.where())
    monkeypatch.setattr(
        import_module("truststore._api"),
        "_configure_context",
        lambda tls: nullcontext(tls.load_verify_locations(authority)),
    )
    assert ask(base_url=server.url).value == "hello"


def test_a_trusted_certificate_for_another_host_is_refused(company, monkeypatch):
    server, bundle = company
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", bundle)
    with pytest.raises(AgentError, match=r"mismatch.*\nCheck the host"):
        ask(base_url=server.url.replace("127.0.0.1", "localhost"))


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "all_proxy"])
def test_only_prompts_for_other_machines_go_through_the_proxy(variable, endpoint, monkeypatch):
    with closing(ScriptedModel()) as proxy:
        monkeypatch.setenv(variable, proxy.url.removesuffix("/v1"))
        endpoint.says(Reply("hello"))
        proxy.says(Reply("hello"))
        for url in (endpoint.url, endpoint.url.replace("127.0.0.1", "localhost"), REMOTE):
            assert ask(base_url=url).value == "hello"
        assert (len(endpoint.requests), proxy.paths) == (2, [f"{REMOTE}/chat/completions"])


def test_a_proxy_that_does_not_answer_is_named(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTP_PROXY", f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(AgentError, match=r"through the proxy: .*\nCorrect HTTP_PROXY") as raised:
            ask(base_url=REMOTE)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_an_endpoint_that_never_answers_leaves_no_thread_or_socket(scheme):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        assert ask(base_url=f"{scheme}://127.0.0.1:{port}/v1", deadline=2).stop == "deadline"
        assert eventually(lambda: not model_threads() and not sockets_to(port), seconds=5)


def test_an_endpoint_that_hangs_in_mid_reply_leaves_no_thread_or_socket(company, monkeypatch):
    server, bundle = company
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", bundle)
    server.says(Reply("hello", hold=(hold := threading.Event())))
    try:
        run = ask(base_url=server.url, deadline=2)
        assert (run.stop, len(run.sent)) == ("deadline", 1)
        port = int(server.url.removesuffix("/v1").rpartition(":")[2])
        assert eventually(lambda: not model_threads() and not sockets_to(port), seconds=5)
    finally:
        hold.set()


def test_a_finished_reply_is_used_though_the_stream_stays_open(endpoint, monkeypatch):
    monkeypatch.setattr("agentnb.model.endpoint._USAGE_WAIT", 0.1)
    whole = {"choices": [{"delta": {"content": "hello"}, "finish_reason": "stop"}]}
    endpoint.says(Reply("!", before=[whole], hold=(hold := threading.Event())))
    try:
        assert ask().value == "hello"
    finally:
        hold.set()


def test_retries_end_with_the_run(endpoint):
    endpoint.says(Reply(status=429, raw={"error": "slow down"}, headers={"Retry-After": "100"}))
    assert ask(deadline=2).stop == "deadline"
    assert eventually(lambda: not model_threads(), seconds=5)
    assert len(endpoint.requests) == 1


def test_stop_during_the_pause_before_a_retry_ends_the_call(model, kernel):
    model.says(Reply(status=429, raw={"error": "slow down"}, headers={"Retry-After": "100"}))
    request = kernel.send("%%agent\nMake `total`.\n---\nassert total == 6")
    assert any(
        "Trying again in 100 s: slow down" in str(shown["content"]) for shown in kernel.messages(request)
    )
    kernel.manager.interrupt_kernel()
    assert kernel.finish(request).run.status == "interrupted"
    names = "[thread.name for thread in __import__('threading').enumerate()]"
    assert eventually(lambda: "agentnb-model" not in kernel.value(names), seconds=5)
    assert len(model.requests) == 1
