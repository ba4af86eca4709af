"""What is sent, by either API, and what is left out once the endpoint has refused it."""

import pytest

from agentnb import AgentError
from agentnb.errors import ContextFull
from agentnb.model.endpoint import OPENAI_MODEL, Endpoint
from agentnb.record import Message, Usage
from agentnb.settings import Settings
from tests.model.replies import KEY, ask, events, listed, refusal, response, said, thought
from tests.scripted import Reply, chunk

HELLO = [Message("system", "Be brief."), Message("user", "Say hello.")]
FIGURE = [Message("user", "Look.", ("UE5H",))]
NOT_CHAT = refusal(404, "This model is only supported in v1/responses and not in v1/chat/completions.")


def client(**settings):
    return Endpoint(Settings.load({"model": "x"} | settings))


def responses(endpoint, **settings):
    return client(base_url=f"{endpoint.url}/responses", **settings)


def got(deltas, field="text"):
    return [value for delta in deltas if (value := getattr(delta, field))]


def text(deltas):
    return "".join(got(deltas))


def paths(endpoint):
    return [path.removeprefix("/v1/") for path in endpoint.paths[-len(endpoint.requests) :]]


def test_reasoning_and_further_fields_go_to_either_api(endpoint):
    options = '{"seed": 1, "reasoning": {"summary": "auto"}}'
    endpoint.says(Reply("hello"), response(said("hello")))
    list(client(reasoning="High", request_options={"top_k": 5}).stream(HELLO))
    list(responses(endpoint, reasoning="low", request_options=options).stream(HELLO))
    first, second = endpoint.requests
    assert (first["reasoning_effort"], first["top_k"], "store" in first) == ("high", 5, False)
    assert (second["reasoning"], second["seed"]) == ({"effort": "low", "summary": "auto"}, 1)


@pytest.mark.parametrize("typed", ["{seed: 1}", "[1]", '{"messages": []}', {"seed": object()}, '{"a": NaN}'])
def test_further_fields_must_be_a_json_object_that_leaves_the_prompt_alone(typed):
    with pytest.raises(AgentError, match="`request_options` must be a JSON object"):
        client(request_options=typed)


@pytest.mark.parametrize(
    ("settings", "reason", "advice"),
    [
        (
            {"reasoning": "none"},
            "'reasoning_effort' does not support 'none'",
            "effort of none.*\n.*`reasoning`",
        ),
        ({"reasoning": "low"}, '"granite" does not support thinking', "effort of low.*\n.*AGENTNB_REASONING"),
        ({"request_options": {"top_k": 5}}, "Unknown parameter: 'top_k'.", "`top_k`.*\n.*`request_options`"),
    ],
)
def test_a_refused_setting_is_named_and_not_dropped(settings, reason, advice, endpoint):
    endpoint.says(refusal(400, reason), Reply("hello"))
    with pytest.raises(AgentError, match=advice):
        ask(**settings)


def test_openai_gets_a_default_model_that_reasons_and_is_told_to_store_nothing(endpoint, monkeypatch):
    monkeypatch.setattr("agentnb.model.endpoint.OPENAI_URL", endpoint.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    endpoint.says(Reply("hello"))
    for settings in ({}, {"reasoning": "high"}, {"model": "other"}):
        ask(**settings)
    sent = [(each["model"], each.get("reasoning_effort"), each["store"]) for each in endpoint.requests]
    assert sent == [(OPENAI_MODEL, "medium", False), (OPENAI_MODEL, "high", False), ("other", None, False)]


@pytest.mark.parametrize(
    "answer",
    [
        NOT_CHAT,
        refusal(404, "This is not a chat model and thus not supported in the v1/chat/completions endpoint."),
        refusal(400, "The model 'openai.gpt-5.5' does not support the '/v1/chat/completions' API"),
        refusal(400, 'model "x" is not accessible via the /chat/completions endpoint'),
        refusal(400, "The chatCompletion operation does not work with the specified model, x."),
    ],
)
def test_responses_is_used_from_when_the_endpoint_asks_for_it(answer, endpoint):
    endpoint.says(answer, refusal(503, "busy"), response(said("hello")))
    model = client()
    assert [text(model.stream(HELLO)) for _ in range(2)] == ["hello", "hello"]
    assert paths(endpoint) == ["chat/completions", *["responses"] * 3]
    assert endpoint.requests[-1] == {
        "model": "x",
        "input": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Say hello."}],
        "stream": True,
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }


def test_a_models_name_decides_nothing(endpoint):
    endpoint.says(Reply("hello"))
    ask(model="gpt-5.5-pro")
    assert paths(endpoint) == ["chat/completions"]


def test_a_gateway_without_responses_gives_the_first_reason(endpoint):
    endpoint.says(NOT_CHAT, refusal(404, "Not Found"))
    with pytest.raises(AgentError, match=r"only supported in v1/responses.*\n.*nor here by Responses"):
        ask()


@pytest.mark.parametrize(("path", "first"), [("deployments/x", [NOT_CHAT]), ("responses", [])])
def test_azures_dated_address_reaches_responses(path, first, endpoint):
    endpoint.says(*first, response(said("hello")))
    assert ask(model="x", base_url=f"{endpoint.url[:-3]}/openai/{path}?api-version=1").value == "hello"
    assert endpoint.paths[-1] == "/openai/responses?api-version=1"


def test_each_reply_in_a_run_goes_back_after_its_own_reasoning(endpoint):
    replies = [(thought(1), said("one")), (thought(2), said("two")), (said("hello"),)]
    endpoint.says(*(response(*items) for items in replies))
    model, messages = responses(endpoint), list(HELLO)
    for _ in replies:
        messages += [Message("assistant", text(model.stream(messages))), Message("user", "Again.")]
    again = {"role": "user", "content": "Again."}
    assert endpoint.requests[2]["input"][2:] == [*replies[0], again, *replies[1], again]
    list(model.stream([*HELLO, Message("assistant", "[masked]")]))
    assert endpoint.requests[3]["input"][2:] == [thought(1), said("[masked]") | {"id": "msg_one"}]
    list(model.stream([Message("user", "Another task."), Message("assistant", "one")]))
    assert "sealed" not in str(endpoint.requests[4])


def test_reasoning_that_the_endpoint_cannot_read_is_left_out(endpoint):
    unread = refusal(400, "It could not be verified.", code="invalid_encrypted_content")
    endpoint.says(response(thought(1), said("one")), unread, response(said("hello")))
    model = responses(endpoint)
    assert text(model.stream([*HELLO, Message("assistant", text(model.stream(HELLO)))])) == "hello"
    assert ["sealed" in str(request) for request in endpoint.requests] == [False, True, False]
    assert endpoint.requests[2]["store"] is False


@pytest.mark.parametrize(
    ("reply", "words", "finish"),
    [
        (response(said("Wait.", "commentary"), said("hello")), "Wait.\n\nhello", "stop"),
        (response(said("he"), status="incomplete", incomplete_details={"reason": "x"}), "he", "length"),
        (
            response(status="incomplete", incomplete_details={"reason": "content_filter"}),
            "",
            "content_filter",
        ),
        (response(status="failed", error={"code": "bio_policy", "message": "No."}), "", "content_filter"),
        (events({"type": "error", "code": "invalid_prompt", "message": "No."}), "", "content_filter"),
        (events({"type": "response.output_text.delta", "delta": "hello"}, "[DONE]"), "hello", "stop"),
        (Reply(raw={"status": "completed", "output": [thought(1), said("hello")]}), "hello", "stop"),
    ],
)
def test_responses_end_under_the_names_of_chat_completions(reply, words, finish, endpoint):
    endpoint.says(reply)
    deltas = list(responses(endpoint).stream(HELLO))
    assert (text(deltas), got(deltas, "finish"), len(endpoint.requests)) == (words, [finish], 1)


@pytest.mark.parametrize(
    "fault",
    [
        response(said("good"), status="failed", error={"code": "server_error", "message": "Oops"}),
        events({"type": "response.output_text.delta", "delta": "good"}),
    ],
)
def test_a_response_that_fails_or_breaks_off_is_void(fault, endpoint):
    endpoint.says(fault, response(said("hello")))
    assert [each.code for each in ask(base_url=f"{endpoint.url}/responses").attempts] == ["hello"]


def test_a_model_that_cannot_stream_is_asked_for_its_whole_reply(endpoint):
    whole = Reply(raw={"choices": [{"message": {"content": "hello"}}]})
    endpoint.says(refusal(400, "Your organization must be verified to stream this model."), whole)
    assert ask().value == "hello"
    assert set(endpoint.requests[1]) == {"model", "messages"}


@pytest.mark.parametrize(
    ("counts", "usage"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 64}, "cost": 0.002}, Usage(100, 64, 7, 0.002)),
        ({"prompt_tokens_details": None, "cost": {"total": 1}, "total_tokens": 107}, Usage(100, 0, 7)),
        ({"total_tokens": 300}, Usage(100, 0, 200)),
    ],
)
def test_tokens_in_cached_and_out_are_read_with_their_cost(counts, usage, endpoint):
    counts = {"prompt_tokens": 100, "completion_tokens": 7} | counts
    renamed = {k.replace("prompt", "input").replace("completion", "output"): v for k, v in counts.items()}
    endpoint.says(events(chunk("stop"), {"usage": counts}), response(said("hello"), usage=renamed))
    for model in (client(), responses(endpoint)):
        assert got(model.stream(HELLO), "usage") == [usage]


def test_images_are_parts_of_their_message(endpoint):
    endpoint.says(Reply("hello"), response(said("hello")))
    for model in (client(), responses(endpoint)):
        assert not got(model.stream([*HELLO, *FIGURE]), "note")
    url = "data:image/png;base64,UE5H"
    assert [message["content"] for message in endpoint.requests[0]["messages"][1:]] == [
        "Say hello.",
        [{"type": "text", "text": "Look."}, {"type": "image_url", "image_url": {"url": url}}],
    ]
    assert endpoint.requests[1]["input"][2]["content"] == [
        {"type": "input_text", "text": "Look."},
        {"type": "input_image", "image_url": url, "detail": "auto"},
    ]


@pytest.mark.parametrize(
    ("answer", "times"),
    [
        (refusal(400, "x is not a multimodal model"), 1),
        (refusal(400, "messages[0].content must be a string"), 1),
        (refusal(404, "No endpoints found that support image input"), 1),
        (refusal(500, "image input is not supported - hint: you may need to provide the mmproj"), 1),
        (Reply(status=413, raw="<h1>Request Entity Too Large</h1>"), 1),
        (events(chunk(role="assistant"), {"error": {"message": "Model does not support images."}}), 1),
        (refusal(500, "can only concatenate str (not 'list') to str"), 3),
    ],
)
def test_refused_images_are_left_out_for_the_rest_of_the_run_with_one_note(answer, times, endpoint):
    endpoint.says(*[answer] * times, Reply("hello"))
    model = client()
    deltas = [*model.stream(FIGURE), *model.stream(FIGURE)]
    (note,) = got(deltas, "note")
    assert note.startswith("x was asked without the figures, since it refused images: ")
    assert text(deltas) == "hellohello"
    assert [request["messages"][0]["content"] for request in endpoint.requests[times:]] == ["Look."] * 2


def test_images_are_not_blamed_for_another_failure(endpoint):
    model, bad = client(), refusal(400, "bad request")
    endpoint.says(bad, bad, refusal(500, "busy"), refusal(429, "Too many images a minute"), Reply("hello"))
    with pytest.raises(AgentError, match="bad request"):
        list(model.stream(FIGURE))
    assert not got(model.stream(FIGURE), "note")
    assert ["UE5H" in str(request) for request in endpoint.requests] == [True, False, True, True, True]


TOO_LONG = {
    "openai": refusal(400, "Input tokens exceed the configured limit.", code="context_length_exceeded"),
    "openai-minute": refusal(429, "Request too large for x on tokens per min (TPM): Limit 30000"),
    "responses": events({"type": "error", "code": "invalid_prompt", "message": "exceeds the context window"}),
    "vllm": Reply(status=400, raw={"object": "error", "message": "This model's maximum context length is 9"}),
    "vllm-engine": events({"object": "error", "message": "is longer than the maximum model length of 4096"}),
    "llama.cpp": refusal(400, "the request exceeds the available context size, try increasing it"),
    "llama.cpp-late": Reply(
        "hel", after=[{"error": {"code": 500, "message": "Context size has been exceeded"}}]
    ),
    "ollama": refusal(500, "the input length exceeds the context length"),
    "lm-studio": Reply(status=400, raw={"error": "the model is loaded with context length of only 4096"}),
    "lm-studio-stream": events({"error": {"message": "Cannot truncate prompt with n_keep (9) >= n_ctx (8)"}}),
    "gemini": listed(400, "The input token count (9) exceeds the maximum number of tokens allowed (8)."),
    "anthropic": refusal(400, "prompt is too long: 213462 tokens > 200000 maximum"),
    "openrouter": refusal(
        400, "Provider returned error", metadata={"raw": '{"message": "Input is too long"}'}
    ),
    "proxy": Reply(status=413, raw="<h1>413</h1>"),
}


@pytest.mark.parametrize("server", TOO_LONG)
def test_a_prompt_that_is_too_long_says_so_at_once(server, endpoint):
    endpoint.says(TOO_LONG[server])
    with pytest.raises(ContextFull, match=r"does not fit the context of x: .*\nShorten the task"):
        list(client().stream(HELLO))
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize(
    "answer",
    [
        refusal(429, "Too many tokens, please wait before trying again."),
        refusal(504, "The upstream took too long"),
        refusal(400, "max_tokens: 99999 > 64000, which is the maximum allowed number of output tokens"),
    ],
)
def test_other_limits_are_not_the_context(answer, endpoint):
    endpoint.says(answer)
    with pytest.raises(AgentError) as raised:
        list(client().stream(HELLO))
    assert not isinstance(raised.value, ContextFull)
