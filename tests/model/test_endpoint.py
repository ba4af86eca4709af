import json
import socket
from contextlib import closing

import pytest

import agentnb
from agentnb import AgentError
from agentnb.model.endpoint import Endpoint
from agentnb.record import Message, to_json
from agentnb.render.html import run_html
from agentnb.settings import Settings
from tests.model.replies import KEY, ask, events, listed, refusal
from tests.scripted import Reply, chunk


@pytest.mark.parametrize(
    "reply",
    [
        Reply("hello", before=[{"choices": []}, {"choices": None}, chunk(role="assistant", content=None)]),
        Reply("hello", before=[{"choices": [{"index": 0, "delta": None}]}]),
        Reply("hello", before=[chunk(reasoning="goodbye?"), chunk(reasoning_content="no")]),
        Reply(raw={"choices": [{"message": {"content": "hello"}}]}),
        Reply(raw=f"data: {json.dumps(chunk('stop', content='hello'))}\n\n"),
        Reply("hello", finish=None, after=[chunk("stop"), {"error": {"message": "no usage to report"}}]),
        events(chunk(content="hello"), "[DONE]"),
        Reply("hello", before=[{"choices": [{"index": 1, "delta": {"content": "another reply"}}]}]),
        *(Reply(f"<{tag}>goodbye?</{tag}>\nhello") for tag in ("think", "thought", "reasoning")),
        Reply(
            "",
            before=[chunk(content=[{"type": "thinking", "thinking": []}, {"type": "text", "text": "hello"}])],
        ),
    ],
)
def test_streams_as_endpoints_send_them(reply, endpoint):
    endpoint.says(reply)
    assert (ask().value, len(endpoint.requests)) == ("hello", 1)


def test_tokens_are_the_endpoints_count_or_else_an_estimate(endpoint):
    endpoint.says(Reply("hello", usage=(120, 3)))
    assert ask().tokens == 123
    endpoint.says(Reply("hello"))
    assert 10 < ask().tokens < 100


def test_no_optional_parameter_is_sent_unless_it_is_set(endpoint):
    endpoint.says(Reply("hello"))
    ask()
    ask(temperature=0)
    assert set(endpoint.requests[0]) == {"model", "messages", "stream", "stream_options"}
    assert endpoint.requests[1]["temperature"] == 0


def invalid(field):
    """Mistral's 422."""
    detail = [{"type": "extra_forbidden", "loc": ["body", field], "msg": "Extra inputs are not permitted"}]
    return Reply(status=422, raw={"object": "error", "message": {"detail": detail}, "code": None})


@pytest.mark.parametrize(
    "rejection",
    [
        refusal(422, "extra_forbidden: stream_options"),
        invalid("stream_options"),
        listed(400, 'Unknown name "stream_options": Cannot find field.'),
        Reply(status=400, raw={"error": "include_usage is not supported"}),
    ],
)
def test_an_endpoint_that_rejects_usage_reports_is_asked_without(rejection, endpoint):
    endpoint.says(rejection, Reply("hello"))
    assert ask().value == "hello"
    assert "stream_options" not in endpoint.requests[1]


def test_a_passing_overload_is_retried(endpoint):
    endpoint.says(refusal(503, "busy"), refusal(429, "slow down"), Reply("hello"))
    assert len(ask().attempts) == 1


def test_the_endpoint_may_ask_for_another_try(endpoint):
    endpoint.says(Reply(status=400, raw="warming up", headers={"x-should-retry": "true"}), Reply("hello"))
    assert ask().value == "hello"


def test_geminis_wait_is_read_from_the_body(endpoint):
    details = [{"@type": "google.rpc.Help"}, {"@type": "google.rpc.RetryInfo", "retryDelay": "34.5s"}]
    endpoint.says(listed(429, "You exceeded your current quota", details=details))
    with closing(Endpoint(Settings(model="x")).stream([Message("user", "Hi")])) as deltas:
        assert next(delta.retry for delta in deltas if delta.retry).startswith("trying again in 35 s")


LIMITED = {"code": 429, "message": "Provider returned error", "metadata": {"raw": '{"detail": "cool off"}'}}


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (Reply(raw={"error": LIMITED}), "limiting requests: Provider returned error: cool off"),
        (Reply("good", after=[{"error": LIMITED}]), "limiting requests: Provider returned error: cool off"),
        (Reply("good", after=[{"choices": [{"finish_reason": "error", "error": LIMITED}]}]), "cool off"),
        (
            Reply("good", after=[{"error": {"code": "rate_limit_exceeded", "message": "Slow"}}]),
            "requests: Slow",
        ),
        (Reply("good", after=[{"error": "runner stopped"}]), "broke off: runner stopped"),
        (Reply("good", finish=None), "broke off: the stream ended"),
        (
            Reply(raw="data: {", headers={"Content-Type": "text/event-stream", "Content-Length": "99"}),
            "broke off",
        ),
    ],
)
def test_a_fault_inside_a_200_is_retried_and_named_if_it_lasts(fault, reason, endpoint):
    endpoint.says(fault, Reply("hello"))
    run = ask()
    assert ([attempt.code for attempt in run.attempts], len(run.sent)) == (["hello"], 1)
    endpoint.says(fault)
    with pytest.raises(AgentError, match=reason):
        ask()
    assert len(endpoint.requests) == 3


def test_a_reply_that_broke_off_still_costs_its_tokens(endpoint):
    endpoint.says(Reply("word " * 400, finish=None), Reply("hello", usage=(20, 1)))
    assert ask().tokens > 500


@pytest.mark.parametrize(
    "fault",
    [
        refusal(400, "bad request"),
        refusal(429, "You exceeded your quota", code="insufficient_quota"),
        Reply(status=429, raw={"error": "come back tomorrow"}, headers={"Retry-After": "86400"}),
        Reply(status=503, raw="closed", headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}),
        Reply(status=500, raw="broken for good", headers={"x-should-retry": "false"}),
        listed(429, "Quota for the day", details=[{"retryDelay": "40000s"}]),
        Reply(raw={"error": {"code": 402, "message": "no credit"}}),
    ],
)
def test_a_fault_that_will_last_is_not_retried(fault, endpoint):
    endpoint.says(fault, Reply("hello"))
    with pytest.raises(AgentError):
        ask()
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (
            Reply(before=[chunk(refusal="I can't "), chunk(refusal="help.")]),
            "model refused the task: I can't help.",
        ),
        (Reply("hel", finish="content_filter"), "content filter refused the task"),
        (
            refusal(400, "It was filtered.", code="content_filter"),
            "filter refused the task: It was filtered.",
        ),
        (Reply("hel", finish="content_filter: RECITATION"), "filter refused the task: RECITATION"),
        (refusal(400, "It was flagged.", code="invalid_prompt"), "filter refused the task: It was flagged."),
        (
            Reply(after=[{"error": {"code": "cyber_policy", "message": "No."}}]),
            "filter refused the task: No.",
        ),
        (refusal(403, "Your input was flagged"), "filter refused the task: Your input was flagged"),
    ],
)
def test_a_refusal_ends_the_run_and_is_not_asked_again(reply, reason, endpoint):
    endpoint.says(reply, Reply("hello"))
    run = ask()
    assert (run.status, run.stop, len(endpoint.requests)) == ("failed", "refused", 1)
    assert reason in run.reason


@pytest.mark.parametrize("path", ["", "/", "/chat/completions"])
def test_an_azure_deployments_address_works_as_pasted(path, endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    endpoint.says(Reply("hello"))
    deployment = "/openai/deployments/mine"
    run = ask(base_url=f"{endpoint.url.removesuffix('/v1')}{deployment}{path}?api-version=2024-10-21")
    assert endpoint.paths[-1] == f"{deployment}/chat/completions?api-version=2024-10-21"
    assert (run.model, endpoint.headers[-1]["api-key"]) == ("mine", KEY)


def test_the_headers_that_openais_client_takes_from_the_environment_are_sent(endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj-1")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: a:b\nAuthorization: Basic abc")
    endpoint.says(Reply("hello"))
    ask()
    names = ("openai-organization", "openai-project", "x-team", "authorization")
    assert [endpoint.headers[-1][name] for name in names] == ["org-1", "proj-1", "a:b", "Basic abc"]


def test_the_older_variable_and_a_pasted_address_work(endpoint, monkeypatch):
    endpoint.says(Reply("hello"))
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setenv("OPENAI_API_BASE", endpoint.url.removeprefix("http://") + "/chat/completions")
    assert ask().model == "scripted"


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (refusal(401, f"Incorrect API key provided: {KEY}"), "refused the key in OPENAI_API_KEY"),
        (refusal(404, "model 'x' not found"), "no model 'x'.*offers: scripted"),
        (refusal(400, "too big", code="context_length_exceeded"), "does not fit the context.*\n.*Shorten"),
        (refusal(429, "You exceeded your quota"), "check your quota"),
        (refusal(500, f"boom {KEY}"), "HTTP 500: boom"),
        (refusal(401, "Incorrect API key: sk-test-****cdef."), r"Incorrect API key: \[masked\]\n"),
        (listed(400, "API key not valid. Please pass a valid API key."), "refused the key"),
        (listed(400, "User location is not supported."), "HTTP 400: User location is not supported"),
        (Reply(status=400, raw={"error": "No models loaded."}), "HTTP 400: No models loaded"),
        (invalid("messages"), "HTTP 422: messages: Extra inputs are not permitted"),
        (Reply(status=502, raw="<html><style>p {}</style><h1>Bad Gateway</h1></html>"), "502: Bad Gateway\n"),
        (Reply(status=400, raw={"fault": "unheard of"}), "unheard of"),
        (refusal(402, "Insufficient credits"), "Insufficient credits\nAdd credit"),
        (refusal(429, "You exceeded your quota", type="insufficient_quota"), "your quota\nAdd credit"),
        (refusal(400, "Your credit balance is too low"), "too low\nAdd credit"),
        (refusal(403, "Country, region, or territory not supported"), "403: Country.*\n.*serves your region"),
        (refusal(403, "Project p has no access to model x"), "403: Project p.*\n.*key may use x"),
        (refusal(404, "This model is only supported in v1/responses."), "not served by Chat Completions"),
        (refusal(404, "It does not exist.", code="DeploymentNotFound"), "name of your deployment"),
        (Reply(raw={"error": "Unexpected endpoint or method."}), "Unexpected endpoint.*\n.*ends in /v1"),
        (Reply(raw="<p>Sign in</p>", headers={"Content-Type": "text/html"}), "chat endpoint does: Sign in"),
        (Reply("hel", finish=None), "broke off.*\n.*run the cell again"),
        (Reply("hel", after=[{"error": {"message": "provider down"}}]), "broke off: provider down"),
    ],
)
def test_a_broken_endpoint_names_the_fix_and_never_the_key(reply, advice, endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_ADMIN_KEY", "which the package also reads")
    endpoint.says(reply)
    with pytest.raises(AgentError, match=advice) as raised:
        ask(model="x")
    assert KEY not in str(raised.value)
    assert endpoint.headers[-1]["Authorization"] == f"Bearer {KEY}"


def test_a_404_for_a_listed_model_gives_the_endpoints_reason(endpoint):
    endpoint.says(refusal(404, "No endpoints match your data policy"))
    with pytest.raises(AgentError, match="data policy\nIt does list scripted"):
        ask()


@pytest.mark.parametrize(("said", "ending"), [("Resource not found", "/openai/v1"), ("Not Found", "/v1")])
def test_a_wrong_path_is_not_called_a_missing_model(said, ending, endpoint):
    endpoint.models = Reply(status=404, raw={"error": {"code": "404", "message": said}})
    endpoint.says(endpoint.models)
    with pytest.raises(AgentError, match=f"{said}\nCheck `base_url`.* ends in {ending}"):
        ask(model="x")
    with pytest.raises(AgentError, match=r"-m NAME.*does not list its models"):
        ask()


@pytest.mark.parametrize(
    "reply", [refusal(400, "'temperature' does not support 0.2 with this model."), invalid("temperature")]
)
def test_a_refused_temperature_is_to_be_unset(reply, endpoint):
    endpoint.says(reply)
    with pytest.raises(AgentError, match=r"not accept a temperature of 0.2: .*\nLeave `temperature` unset"):
        ask(temperature=0.2)


@pytest.mark.parametrize(
    "url", ["http://127.0.0.1:port/v1", "ftp://127.0.0.1/v1", "http://[::1/v1", "http:///v1"]
)
def test_a_malformed_address_is_named(url):
    with pytest.raises(AgentError, match="is not an HTTP address"):
        ask(base_url=url)


def test_an_endpoint_that_wants_a_key_says_where_to_put_it(endpoint):
    endpoint.says(refusal(401, "no"))
    with pytest.raises(AgentError, match=r"needs an API key\. Set MY_KEY"):
        ask(api_key_env="MY_KEY")


def test_with_no_key_and_no_endpoint_nothing_is_sent(endpoint, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setattr("agentnb.model.endpoint.OPENAI_URL", endpoint.url)
    with pytest.raises(AgentError, match=r"no API key\. Set OPENAI_API_KEY, or set OPENAI_BASE_URL"):
        ask()
    assert not endpoint.requests


def test_the_line_that_the_key_message_shows_sets_the_key(endpoint, monkeypatch):
    monkeypatch.setenv("MY_KEY", "")
    monkeypatch.setattr("getpass.getpass", lambda: KEY)
    endpoint.says(refusal(401, "no"), Reply("hello"))
    with pytest.raises(AgentError) as raised:
        ask(api_key_env="MY_KEY")
    exec(str(raised.value).splitlines()[-1].strip())
    ask(api_key_env="MY_KEY")
    assert endpoint.headers[-1]["Authorization"] == f"Bearer {KEY}"


def test_a_refused_connection_names_the_address():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(AgentError, match=f"Cannot connect to http://{address}/v1. Start the server"):
            ask(base_url=f"http://user:password@{address}/v1")


def test_a_run_counts_only_the_calls_that_left(endpoint, kernel):
    def counted(flags):
        run = kernel.execute(f"%%agent {flags}\nMake `total`.\n---\nassert total == 6").run
        return run.stop, len(run.sent), run.tokens

    endpoint.models = ["small", "large"]
    endpoint.says(refusal(400, "bad request"))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert counted(f"-m x --base-url 127.0.0.1:{closed.getsockname()[1]}") == ("error", 0, 0)
    assert counted("") == ("error", 0, 0)
    assert counted("-m small") == ("error", 1, 0)


def test_several_models_are_listed_to_choose_from(endpoint):
    endpoint.models = ["small", "large"]
    with pytest.raises(AgentError, match=r"-m NAME.*offers: large, small"):
        ask()
    assert not endpoint.requests


def test_a_key_that_turns_up_in_text_stays_out_of_records_and_prompts(endpoint, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    endpoint.says(Reply(f"my key is {KEY}"), Reply("hello"))
    run = agentnb.produce(f"Say hello, {KEY}.", lambda text: text == "hello")
    stored = [path.name + path.read_text() for path in (tmp_path / ".agentnb").iterdir()]
    assert run.status == "passed"
    assert KEY not in json.dumps([to_json(run), run_html(run), endpoint.heard, stored])


def test_a_prompt_that_the_endpoint_cut_is_pointed_out(endpoint):
    endpoint.says(Reply("hello", usage=(2048, 2)))
    run = agentnb.produce("word " * 8000, lambda text: None)
    assert [warning.kind for warning in run.warnings] == ["prompt-cut"]
    assert "OLLAMA_CONTEXT_LENGTH" in run.warnings[0].message


@pytest.mark.parametrize(("second_count", "warned"), [(3900, False), (900, True), (3000, True)])
def test_a_task_that_was_dropped_from_a_longer_prompt_is_pointed_out(second_count, warned, endpoint):
    endpoint.says(Reply("goodbye " * 300, usage=(3000, 600)), Reply("hello", usage=(second_count, 1)))
    run = agentnb.produce("word " * 2400, lambda text: text == "hello")
    assert [warning.kind for warning in run.warnings] == ["prompt-cut"] * warned


@pytest.mark.parametrize("status", [401, 403, 404, 405, 200])
def test_an_endpoint_that_lists_no_models_is_probed_with_a_prompt(status, endpoint):
    endpoint.models = Reply(status=status, raw={"error": "not here"})
    endpoint.says(Reply("OK"), refusal(401, "no"))
    assert Endpoint(Settings(model="x")).probe().startswith("x, which answered")
    with pytest.raises(AgentError, match="needs an API key"):
        Endpoint(Settings(model="x")).probe()


@pytest.mark.parametrize("models", [Reply(raw=[{"id": "x"}]), ["models/x"]])
def test_other_forms_of_the_list_of_models_are_read(models, endpoint):
    endpoint.models = models
    assert (Endpoint(Settings(model="x")).probe(), endpoint.requests) == ("x", [])
