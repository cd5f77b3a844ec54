"""The whole loop, with a real worker, a real console and Chromium."""

import os
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from comity.local import free_port
from tests.console.platform import TOKENS, running_console
from tests.tiny_model import DOUBTFUL, SEXUAL
from tests.traffic import caught_up, event, eventually, publish, read, running_worker

ARABIC = f"أنت مهرج <img src=x onerror=alert(1)> {DOUBTFUL}"


@pytest.fixture
async def chromium():
    program = shutil.which("chromium")
    if not program:
        missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        missing("the console's browser test needs `chromium` on PATH")
    expect.set_options(timeout=60_000)
    async with async_playwright() as playwright:
        offline = ["--disable-background-networking", "--no-proxy-server"]
        yield await playwright.chromium.launch(executable_path=program, args=offline)


async def signed_in(chromium, url, name, faults):
    page = await (await chromium.new_context()).new_page()
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    await page.goto(url)
    await page.get_by_label("Name").fill(name)
    await page.get_by_label("Token").fill(TOKENS[name])
    await press(page, "Enter")
    return page


async def press(page, key):
    async with page.expect_navigation():
        await page.keyboard.press(key)


async def wait_for_cases(page, url, heading):
    async def shown():
        await page.goto(url)
        return await page.locator("h1").inner_text() == heading

    await eventually(shown)


async def test_from_message_to_verdict_to_lifted_sanction(chromium, staffed, tiny_model):
    async def sanctions(count):
        async def published():
            decisions = await read(staffed, staffed.topics.sanction)
            return decisions if len(decisions) == count else None

        return await eventually(published)

    port, faults = free_port(), []
    with running_worker(staffed, tiny_model):
        hello = event("こんにちは", "kim", conversation_id="c")
        rude = event(f"{SEXUAL} 送って", "rex", conversation_id="c", lang="ja")
        await publish(staffed, [hello, rude, event(ARABIC, "omar", lang="ar")])
        await caught_up(staffed)

        with running_console(staffed, port) as console:
            ada, bo = [await signed_in(chromium, console.url, name, faults) for name in TOKENS]
            await wait_for_cases(ada, console.url, "2 open cases")
            await press(ada, "n")
            await press(bo, "n")
            await expect(ada.locator(".text")).to_have_text([hello["text"], rude["text"]])
            await expect(bo.locator(".text:dir(rtl)")).to_have_text(ARABIC)

            words, hidden = bo.locator("mark"), ("color", "rgba(0, 0, 0, 0)")
            await bo.keyboard.press("m")
            await bo.reload()
            await expect(words).to_have_css(*hidden)
            await bo.keyboard.press("r")
            await expect(words).not_to_have_css(*hidden)

            for key in "l", "4", "n", *"second case", "Enter":
                await ada.keyboard.press(key)
            await press(ada, "c")
            (warning,) = await sanctions(1)
            assert (warning["sender_id"], warning["action"]["kind"]) == ("rex", "warn")
            assert warning["labels"] == ["threat", "sexual"]

        # The console was killed, and an appeal comes while it is down.
        about = {name: warning[name] for name in ("decision_id", "sender_id")}
        appeal = about | {"moderator": "support", "verdict": "appeal"}
        await publish(staffed, [appeal], topic=staffed.topics.verdicts)
        with running_console(staffed, port) as console:
            await press(bo, "d")
            await wait_for_cases(bo, console.url, "1 open case")
            await press(bo, "n")
            await expect(bo.locator("h1")).to_contain_text("Appeal")
            await expect(bo.locator("q")).to_have_text("second case")
            await press(bo, "s")
            await expect(bo.get_by_role("status")).to_contain_text("Skipped")

            await bo.get_by_role("link", name="rex").click()
            await bo.get_by_role("button", name="Overturn").click()
            await expect(bo.locator(".tag")).to_have_text(["Lifted"])
            await expect(bo.locator(".strikes")).to_have_text("No strikes")
            _, lift = await sanctions(2)
            assert (lift["decision_id"], lift["action"]["kind"]) == (about["decision_id"], "lift")

            await ada.get_by_role("link", name="Overview").click()
            figures = ada.locator("#backlog, #overturned, #agreed")
            await expect(figures).to_have_text(["0", "100%", "0%"])

            console.terminate()
            log = console.stderr.read()
            assert console.wait() == 0
            assert "'bo' viewed case" in log and SEXUAL not in log
    assert faults == []


async def test_with_no_moderators_set_it_prints_a_link_that_signs_in(chromium, settings):
    with running_console(settings, 0) as console:
        assert console.url.startswith("http://127.0.0.1:")
        page = await chromium.new_page()
        await page.goto(console.url)
        await press(page, "Enter")
        await expect(page.locator("h1")).to_have_text("0 open cases")
