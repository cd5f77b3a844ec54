import pytest
from pydantic import SecretStr

from comity.console import pages
from comity.console.access import COOKIE, PROXY_SECRET_HEADER
from comity.console.serve import run_console
from comity.errors import ComityError
from comity.settings import Settings
from tests.console.platform import TOKENS
from tests.tiny_model import DOUBTFUL

SECRET = "proxy-0123456789abcdef"
PROXY = {"console_proxy_header": "X-User", "console_proxy_secret": SecretStr(SECRET)}


async def test_no_page_or_form_answers_a_stranger(platform, visitor):
    await platform.say(DOUBTFUL)
    (case,) = await platform.cases()
    stranger = visitor()
    stranger.cookies[COOKIE] = "made up"
    assert len(pages.router.routes) > 5
    for route in pages.router.routes:
        path = route.path.format(case_id=case.id, choice="confirm", kind="overturn")
        response = await stranger.request(*route.methods, path, params={"id": "sam"})
        assert response.status_code == 401, path
        assert DOUBTFUL not in response.text


@pytest.mark.parametrize(("name", "token"), [("ada", TOKENS["bo"]), ("nobody", ""), ("é", "é")])
async def test_a_wrong_token_is_refused(visitor, name, token):
    response = await visitor().post("/sign-in", data={"name": name, "token": token})
    assert response.status_code == 401 and not response.cookies


async def test_signing_out_or_changing_the_token_ends_a_session(visitor, ada, bo):
    async def status(cookie, **changes):
        headers = {"Cookie": f"{COOKIE}={cookie}"}
        return (await visitor(**changes).get("/", headers=headers)).status_code

    adas, bos = ada.cookies[COOKIE], bo.cookies[COOKIE]
    await ada.submit("/sign-out")
    assert (await status(adas), await status(bos)) == (401, 200)
    assert await status(bos, console_tokens=SecretStr("bo:a-new-token-for-bo")) == 401


async def test_a_proxy_is_trusted_only_with_its_secret(platform, visitor):
    await platform.say(DOUBTFUL)
    browser = visitor(**PROXY)
    named = {"X-User": "Zoë".encode()}
    for headers in named, named | {PROXY_SECRET_HEADER: "wrong"}, {PROXY_SECRET_HEADER: SECRET}:
        assert (await browser.get("/", headers=headers)).status_code == 401
    browser.headers = named | {PROXY_SECRET_HEADER: SECRET}
    await browser.visit("/")
    await browser.submit("/next")
    await browser.choose("dismiss")
    assert [one["moderator"] for one in await platform.published()] == ["Zoë"]


async def test_forms_from_elsewhere_and_past_their_limits_do_nothing(platform, ada, bo):
    await platform.say(DOUBTFUL)
    await ada.submit("/next")
    path, fields = f"{ada.page.url.path}/confirm", ada.fields()
    for status, changes, headers in (
        (403, {"form_token": ""}, {}),
        (403, {"form_token": bo.fields()["form_token"]}, {}),
        (403, {}, {"Sec-Fetch-Site": "same-site"}),
        (403, {}, {"Origin": "http://elsewhere.example"}),
        (413, {"note": "x" * 2001}, {}),
        (413, {"padding": "x" * 300_000}, {}),
        (400, {"seen": "nonsense"}, {}),
    ):
        assert (await ada.post(path, data=fields | changes, headers=headers)).status_code == status
    assert await platform.published() == []
    await ada.post(path, data=fields, headers={"Origin": "http://console"})
    assert len(await platform.published()) == 1


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "to listen beyond this machine"),
        ({"console_tokens": "ada:hunter2"}, "at least 16 characters"),
        ({"console_tokens": f"ada:{SECRET},bo:{SECRET}"}, "their own name and token"),
        ({"console_proxy_header": "X-User"}, "COMITY_CONSOLE_PROXY_SECRET together"),
    ],
)
async def test_it_does_not_start_without_a_sound_way_to_sign_in(given, cause):
    with pytest.raises(ComityError, match=cause) as raised:
        await run_console(Settings(**given), "0.0.0.0", 0)
    assert "hunter2" not in str(raised.value)
