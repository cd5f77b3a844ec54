import json

import httplib2
import pytest
from googleapiclient import discovery
from googleapiclient.errors import HttpError
from hypothesis import given, strategies

from comity.api.endpoint import MAX_BODY_BYTES
from comity.api.perspective import ATTRIBUTES, MAX_COMMENT_BYTES
from comity.api.sentences import MAX_SPANS, split_sentences
from tests import tiny_model as tiny
from tests.tiny_model import DOUBTFUL, POISON, THREAT

PATH = "/v1alpha1/comments:analyze"
KEY = "perspective-key-0123456789"


def request(text=DOUBTFUL, attributes=("TOXICITY",), **fields):
    wanted = attributes if isinstance(attributes, dict) else {name: {} for name in attributes}
    return {"comment": {"text": text}, "requestedAttributes": wanted, **fields}


async def scores(api, body):
    response = await api.post(PATH, json=body)
    assert response.status_code == 200, response.text
    return response.json()["attributeScores"]


def test_googles_own_client_works_with_only_its_url_changed(running_api):
    with running_api(COMITY_API_KEYS=KEY) as server:

        def analyze(body, key=KEY):
            with discovery.build(
                "commentanalyzer",
                "v1alpha1",
                developerKey=key,
                discoveryServiceUrl=f"{server.url}/$discovery/rest?version=v1alpha1",
                static_discovery=False,
                http=httplib2.Http(proxy_info=None),  # Or it would look for cloud credentials.
            ) as client:
                call = client.comments().analyze(body=body)
                assert call.uri.startswith(f"{server.url}/")
                return call.execute()

        score = {"value": 0.6, "type": "PROBABILITY"}
        assert analyze(request(languages=["xx"], doNotStore=True, clientToken="7")) == {
            "attributeScores": {
                "TOXICITY": {
                    "spanScores": [{"begin": 0, "end": len(DOUBTFUL), "score": score}],
                    "summaryScore": score,
                }
            },
            "languages": ["xx"],
            "detectedLanguages": ["und"],
            "clientToken": "7",
        }
        with pytest.raises(HttpError) as refused:
            analyze(request(""))
        assert refused.value.error_details[0]["errorType"] == "COMMENT_EMPTY"
        with pytest.raises(HttpError) as refused:
            analyze(request(), key="wrong")
        assert json.loads(refused.value.content)["error"]["status"] == "UNAUTHENTICATED"


async def test_discovery_points_back_through_a_tls_proxy(api):
    proxied = {"Host": "comity.example", "X-Forwarded-Proto": "https"}
    document = (await api.get("/$discovery/rest", headers=proxied)).json()
    assert document["rootUrl"] == "https://comity.example/"
    unknown = await api.get("/$discovery/rest?version=v2")
    assert unknown.json()["error"]["status"] == "NOT_FOUND"


@pytest.mark.parametrize(
    ("word", "high"),
    [
        (tiny.THREAT, {"TOXICITY", "THREAT"}),
        (tiny.INSULT, {"TOXICITY", "INSULT"}),
        (tiny.SEVERE, {"TOXICITY", "INSULT", "SEVERE_TOXICITY"}),
        (tiny.HATE, {"TOXICITY", "IDENTITY_ATTACK"}),
        (tiny.SWEAR, {"TOXICITY", "PROFANITY", "OBSCENE"}),
        (tiny.SEXUAL, {"SEXUALLY_EXPLICIT"}),
    ],
)
async def test_each_attribute_has_its_label(api, word, high):
    found = await scores(api, request(word, list(ATTRIBUTES)))
    assert found.keys() == ATTRIBUTES.keys()
    for name, attribute in found.items():
        plain = name.removesuffix("_EXPERIMENTAL").removesuffix("_FAST")
        assert (attribute["summaryScore"]["value"] > 0.9) == (plain in high), name


async def test_googles_looser_spellings_are_read(api):
    body = {
        "comment": {"text": f"Hi. {THREAT}", "type": None},
        "requested_attributes": {"THREAT": {"score_threshold": "0.5"}, "INSULT": None},
        "span_annotations": "true",
        "doNotStore": "true",
        "languages": None,
    }
    found = await scores(api, body)
    assert [len(found[name]["spanScores"]) for name in ("THREAT", "INSULT")] == [1, 2]


async def test_a_score_below_its_threshold_is_left_out(api):
    wanted = {"INSULT": {"scoreThreshold": 0.6}, "THREAT": {"scoreThreshold": 0.6}}
    assert list(await scores(api, request(DOUBTFUL, wanted))) == ["INSULT"]


async def test_sentences_are_scored_at_utf16_offsets(api):
    text = f"Pay 3.50 😀! I {THREAT} you.\n好。好"
    found = await scores(api, request(text, ["THREAT"], spanAnnotations=True))
    spans = [(s["begin"], s["end"], s["score"]["value"]) for s in found["THREAT"]["spanScores"]]
    assert spans == [(0, 13, 0.001), (13, 25, 0.99), (25, 27, 0.001), (27, 28, 0.001)]


@given(strategies.text("a .\n。", min_size=1), strategies.integers(1, 500))
def test_sentences_cover_the_text_in_few_pieces(unit, repeats):
    pieces = split_sentences(unit * repeats)
    assert "".join(pieces) == unit * repeats and all(pieces) and len(pieces) <= MAX_SPANS


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ({"requestedAttributes": {"TOXICITY": {}}}, "COMMENT_EMPTY"),
        (request("é" * (MAX_COMMENT_BYTES // 2 + 1)), "COMMENT_TOO_LONG"),
        (request("a" * MAX_BODY_BYTES), "COMMENT_TOO_LONG"),
        ({"comment": {"text": "hi"}}, "NO_REQUESTED_ATTRIBUTES"),
        (request(attributes=["TOXICITY", "SPAM"]), "INVALID_REQUEST"),
        (request(attributes=["a secret"]), "INVALID_REQUEST"),
        (request(attributes={"TOXICITY": {"scoreType": "a secret"}}), "INVALID_REQUEST"),
        (request(attributes={"TOXICITY": {"scoreThreshold": "NaN"}}), "INVALID_REQUEST"),
        (request(comment={"text": "a secret", "type": "HTML"}), "INVALID_REQUEST"),
        (request(comment="a secret"), "INVALID_REQUEST"),
        (["a secret"], "INVALID_REQUEST"),
    ],
)
async def test_errors_have_perspectives_form(api, body, kind):
    response = await api.post(PATH, json=body)
    error = response.json()["error"]
    assert (response.status_code, error["code"], error["status"]) == (400, 400, "INVALID_ARGUMENT")
    detail = "type.googleapis.com/google.commentanalyzer.v1alpha1.Error"
    assert error["details"] == [{"@type": detail, "errorType": kind}]
    assert "secret" not in response.text


async def test_an_attribute_that_the_model_lacks_is_never_a_zero(start_api, tmp_path, monkeypatch):
    monkeypatch.setattr(tiny, "LABELS", tiny.LABELS[:-1])
    api = await start_api(model=tiny.build_tiny_model(tmp_path / "six-labels"))
    body = request(attributes=["SEXUALLY_EXPLICIT", "TOXICITY"])
    assert "SEXUALLY_EXPLICIT is not supported" in (await api.post(PATH, json=body)).text
    assert list(await scores(api, body | {"dropUnsupportedAttributes": True})) == ["TOXICITY"]


async def test_a_comment_that_fails_the_model_is_never_a_zero(api):
    response = await api.post(PATH, json=request(POISON))
    assert (response.status_code, response.json()["error"]["status"]) == (500, "INTERNAL")
