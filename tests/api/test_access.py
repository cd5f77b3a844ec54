import pytest

from comity.api.access import Access
from comity.errors import ComityError
from comity.settings import Settings

KEY, OTHER_KEY = "first+key/0123456789", "second-key-0123456789"
HELLO = {"text": "hi"}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_it_needs_keys_to_listen_beyond_loopback(host):
    with pytest.raises(ComityError, match="set COMITY_API_KEYS"):
        Access(Settings(api_host=host))
    assert Access(Settings(api_host=host, api_keys=KEY)).needs_key


@pytest.mark.parametrize("keys", ["hunter2", f"{KEY},", " "])
def test_a_weak_key_is_refused_and_not_shown(keys):
    with pytest.raises(ComityError, match="16 or more") as error:
        Access(Settings(api_keys=keys))
    assert "hunter2" not in str(error.value) and KEY not in str(error.value)


@pytest.mark.parametrize(
    ("offer", "status"),
    [
        ({"headers": {"Authorization": f"Bearer {KEY}", "Host": "comity.example"}}, 200),
        ({"headers": {"X-Goog-Api-Key": OTHER_KEY}}, 200),
        ({"params": {"alt": "json", "key": KEY}}, 200),
        ({}, 401),
        ({"params": {"key": ""}}, 401),
        ({"params": {"monkey": KEY}}, 401),
        ({"headers": {"Authorization": f"Bearer {KEY[:-1]}"}}, 401),
    ],
)
async def test_with_keys_each_request_needs_one(start_api, offer, status):
    api = await start_api(api_keys=f"{KEY}, {OTHER_KEY}")
    assert (await api.post("/v1/check", json=HELLO, **offer)).status_code == status


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "127.0.0.1:8400"}, 200),
        ({"Host": "[::1]:8400"}, 200),
        ({"Origin": "http://localhost:8400"}, 200),
        ({"Host": "rebound.example:8400", "Origin": "http://rebound.example:8400"}, 403),
        ({"Host": "127.0.0.1.rebound.example"}, 403),
        ({"Origin": "https://site.example", "Content-Type": "text/plain"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
async def test_without_keys_no_other_sites_page_may_call(api, headers, status):
    assert (await api.post("/v1/check", json=HELLO, headers=headers)).status_code == status
