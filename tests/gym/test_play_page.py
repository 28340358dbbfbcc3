"""The page of `serve`, played in Chromium."""

import shutil

import pytest

from qecwitness.gym import DecoderClient

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser, url):
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(url)
    expect(page.locator("#submit")).to_be_enabled()
    yield page
    page.close()
    assert not errors


def start(page, level):
    with page.expect_response("**/reset") as reset:
        page.select_option("#level", level)
    expect(page.locator("#submit")).to_be_enabled()
    return reset.value.json()["observation"]


def odd_checks(page):
    return sorted(node.get_attribute("data-check") for node in page.locator(".check.odd").all())


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("width", [390, 1280])
def test_a_game_is_played_to_the_end_by_clicks(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    seen = start(page, "L3_stretch")
    odd = odd_checks(page)
    said = seen["prompt"].split("odd net parity: ")[1].split("\n")[0]
    assert odd == sorted(said.replace("no checks", "").replace(",", "").split())
    page.click('[data-qubit="12"]')
    assert len(set(odd) ^ set(odd_checks(page))) == 2

    text = DecoderClient().decode(seen["level"], seen["syndrome"])
    for qubit in ["12", *(pair[:-2] for pair in text.split(", ") if pair != "none")]:
        page.click(f'[data-qubit="{qubit}"]')
    expect(page.locator("#answer")).to_have_value(text)
    assert odd_checks(page) == []
    page.click("#submit")
    expect(page.locator("#rewards")).to_contain_text("that your answer explains.1.00 \xd7 0.20")
    expect(page.locator("#submit")).to_be_disabled()
    assert fits(page)

    start(page, "hamming.dem")
    page.click("#flips button:has-text('L1')")
    page.click("#submit")
    expect(page.locator("#reference")).to_contain_text("cannot decode")
    won = "You won" in page.inner_text("#verdict")
    assert won == (page.inner_text("#truth") == "A right answer is L1.")
    assert fits(page)


def test_the_right_answer_is_shown_when_pymatching_is_wrong(page, repetition_file):
    def wrong(route):
        reply = route.fetch().json()
        reply["observation"] |= {"pymatching_correct": False, "truth": "1:X, 3:X"}
        route.fulfill(json=reply)

    start(page, repetition_file.name)
    page.route("**/step", wrong)
    page.click("#submit")
    expect(page.locator("#reference")).to_contain_text("which is wrong")
    page.click("#reveal")
    expect(page.locator('.qubit[aria-pressed="true"]')).to_have_count(2)
    assert page.locator("img").count() == 0


def test_a_lost_episode_or_server_is_explained(page):
    page.route("**/step", lambda route: route.abort(), times=1)
    page.click("#submit")
    expect(page.locator("#error")).to_contain_text("The server does not answer")
    page.evaluate("episode.episode_id = 'from before the restart'")
    page.click("#submit")
    expect(page.locator("#error")).to_contain_text("Here is a new one")
    page.click("#submit")
    expect(page.locator("#result")).to_be_visible()
    expect(page.locator("#error")).to_be_empty()


def test_a_late_verdict_is_not_shown_on_the_next_episode(page):
    held = []
    page.route("**/step", lambda route: held.append(route), times=1)
    page.click("#submit")
    start(page, "L1_warmup")
    with page.expect_request_finished(lambda request: request.url.endswith("/step")):
        held[0].continue_()
    with page.expect_request_finished(lambda request: request.url.endswith("/decode")):
        page.click("#hint")
    expect(page.locator("#result")).to_be_hidden()
    expect(page.locator("#submit")).to_be_enabled()
