"""The dashboard, as the binary serves it, in Chromium."""

import json
import random
import re
import shutil
import subprocess

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

# Without these, Chromium calls home.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP = '<img src=x onerror="document.title=1">'

expect.set_options(timeout=15_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def visit(browser):
    """Opens the dashboard. Any exception, breach of the policy or outside request fails the test."""
    context, faults = browser.new_context(), []

    def open_page(server, model=None, width=1280):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda it: it.url.startswith(f"{server.url}/") or faults.append(it.url))
        # Chromium logs every refusal by the API, and some tests provoke those.
        expected = "Failed to load resource"
        page.on("console", lambda it: it.type != "error" or it.text.startswith(expected) or faults.append(it.text))
        page.goto(f"{server.url}/#/{model}" if model else server.url)
        return page

    yield open_page
    context.close()
    assert faults == []


def create(server, name, **spec):
    requests.put(f"{server.url}/models/{name}", json=spec).raise_for_status()


def teach(server, name, examples, key=None):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    requests.post(f"{server.url}/models/{name}/learn", json=examples, headers=headers).raise_for_status()


def clicks(count, liked):
    rng = random.Random(1)
    ads = rng.choices(["shoes", "loans"], k=count)
    return [{"ad": ad, "age": rng.randint(18, 70), "label": (ad == liked) != (rng.random() < 0.1)} for ad in ads]


def card(page, title):
    return page.locator(".card").filter(has=page.get_by_role("heading", name=title, exact=True))


def test_an_empty_server_shows_a_curl_line_that_works(server, visit):
    page = visit(server)
    command = page.locator("#start pre")
    expect(command).to_contain_text(f"curl {server.url}/learn")
    subprocess.run(command.inner_text(), shell=True, check=True, capture_output=True)
    expect(command).to_be_hidden()
    expect(page.locator("#figures .large").first).to_have_text("1")

    requests.delete(f"{server.url}/models/default").raise_for_status()
    expect(page.get_by_role("heading", name="No models yet")).to_be_visible()
    subprocess.run(command.inner_text(), shell=True, check=True, capture_output=True)
    expect(page.get_by_role("heading", name="Nothing learned yet")).to_be_visible()


def test_charts_show_quality_drift_traffic_and_the_challenger(server, visit):
    create(server, "clicks", task="binary", features={"ignore": ["ad"]})
    create(server, "rival", task="binary", shadow_of="clicks")
    teach(server, "clicks", clicks(2000, "shoes"))
    page = visit(server, "rival")
    expect(card(page, "Challenger").locator(".badge")).to_have_text("better")
    expect(card(page, "Challenger").get_by_role("img")).to_have_accessible_name(re.compile(r"from -0\.\d+ to -0\.\d+"))
    for title in ["Log loss", "Accuracy", "AUC", "ROC", "Calibration"]:
        expect(card(page, title).locator("path.model")).to_have_attribute("d", re.compile(r"^M[\d. ]+(L[\d. ]+)+$"))
        expect(card(page, title).locator("path.baseline")).to_have_count(1)
    weights = requests.get(f"{server.url}/models/rival/quality").json()["confusion"]["weights"]
    expect(card(page, "Confusion").locator("td").nth(1)).to_have_text(f"{weights[0][1]:.0f}")
    expect(page.locator(".drift")).to_have_count(0)

    teach(server, "clicks", clicks(500, "loans"))
    expect(card(page, "Log loss").locator(".drift")).not_to_have_count(0)
    expect(card(page, "Rate").get_by_role("img")).to_be_visible()
    expect(card(page, "Latency, ms").get_by_role("img")).to_have_accessible_name(re.compile(r"median ends at \d"))


@pytest.mark.parametrize(
    ("task", "label", "chart"), [("regression", "12.5", "RMSE"), ("multilabel", '["a", "b"]', "Log loss")]
)
def test_other_tasks_are_drawn_taught_and_explained(server, visit, task, label, chart):
    create(server, "other", task=task)
    teach(server, "other", [{"size": size, "label": json.loads(label)} for size in range(120)])
    page = visit(server, "other")
    expect(card(page, chart).get_by_role("img")).to_be_visible()
    page.get_by_label("Label", exact=True).fill(label)
    page.get_by_role("button", name="Teach").click()
    expect(page.locator("#answer")).to_contain_text("121 examples")
    page.get_by_role("button", name="Explain").click()
    expect(page.locator("#answer")).to_contain_text("bias")


def test_markup_in_names_stays_text(server, visit):
    teach(server, "default", [{MARKUP: "a", "label": MARKUP}, {MARKUP: "b", "label": "<b>ham</b>"}] * 30)
    requests.post(f"{server.url}/learn", json={"features": {}, "label": 1, "<b>key</b>": 1})
    requests.post(f"{server.url}/predict", json={"<b>field</b>": 1})
    page = visit(server)
    page.get_by_label("Example, as JSON").fill(json.dumps({MARKUP: "a"}))
    page.get_by_role("button", name="Explain").click()
    expect(page.locator("#answer .large")).to_have_text(MARKUP)
    expect(page.locator("#answer")).to_contain_text(f"{MARKUP}=a")
    expect(page.locator("#fields")).to_contain_text(MARKUP)
    expect(card(page, "Confusion")).to_contain_text("<b>ham</b>")
    expect(page.locator("#warnings")).to_contain_text("<b>field</b>")
    expect(page.locator("#rejections")).to_contain_text("<b>key</b>")
    expect(page.locator("img, b")).to_have_count(0)


def sign_in(page, key):
    expect(page.get_by_label("API key")).to_be_focused()
    page.keyboard.type(key)
    page.keyboard.press("Enter")


def test_the_key_is_asked_for_and_kept_for_the_tab(start_server, visit):
    page = visit(start_server(env={"LEARND_API_KEY": "open-sesame"}))
    sign_in(page, "wrong")
    expect(page.locator("#key-error")).to_contain_text("does not know that key")
    sign_in(page, "open-sesame")
    expect(page.locator("#start")).to_contain_text("Bearer $LEARND_API_KEY")
    page.reload()
    expect(page.locator("#connection")).to_have_text("Live")
    assert "open-sesame" not in page.content() + page.url
    assert page.evaluate("[localStorage.length, document.cookie]") == [0, ""]
    page.get_by_role("button", name="Forget key").click()
    expect(page.get_by_label("API key")).to_be_visible()


def test_a_limited_key_shows_what_it_may(start_server, visit, tmp_path):
    config = tmp_path / "learnd.toml"
    config.write_text(
        'keys = [{key = "watcher", roles = ["monitor"], models = ["default"]}, {key = "writer", roles = ["learn"]}]'
    )
    server = start_server(env={"LEARND_CONFIG": str(config)})
    teach(server, "default", clicks(200, "shoes"), key="writer")
    page = visit(server)
    sign_in(page, "writer")
    expect(page.locator("#key-error")).to_contain_text("role monitor")
    sign_in(page, "watcher")
    expect(card(page, "Latency")).to_contain_text("limited to some")
    expect(card(page, "Log loss").get_by_role("img")).to_be_visible()
    expect(card(page, "Rate").get_by_role("img")).to_be_visible()
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#answer")).to_contain_text("role predict")
    expect(page.locator("#connection")).to_have_text("Live")


def test_the_keyboard_reaches_everything_and_polling_leaves_it_alone(server, visit):
    def tab_to(element):
        expect(element).to_be_visible()
        for _ in range(12):
            page.keyboard.press("Tab")
            if element.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"Tab never reached {element}")

    create(server, "mail", task="multiclass")
    page = visit(server)
    link = page.get_by_role("link", name="mail")
    tab_to(link)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="mail")).to_be_visible()
    create(server, "arrival", task="binary")
    expect(page.get_by_role("link", name="arrival")).to_be_visible()
    expect(link).to_be_focused()

    tab_to(page.get_by_label("Example, as JSON"))
    page.keyboard.press("ControlOrMeta+A")
    page.keyboard.type('{"text": "free')
    teach(server, "mail", [{"text": "the agenda", "label": "ham"}])
    expect(page.locator("#figures .large").first).to_have_text("1")
    page.keyboard.type(' prize"}')
    expect(page.get_by_label("Example, as JSON")).to_have_value('{"text": "free prize"}')

    tab_to(page.get_by_label("Label", exact=True))
    page.keyboard.type("spam")
    page.keyboard.press("Enter")
    expect(page.locator("#answer")).to_contain_text("2 examples")
    assert requests.post(f"{server.url}/models/mail/predict", json={"text": "prize"}).json()["prediction"] == "spam"
    tab_to(page.get_by_role("button", name="Take a snapshot"))
    page.keyboard.press("Enter")
    expect(page.locator("#snapshots")).to_contain_text("requested")


def test_a_phone_needs_no_sideways_scroll_in_light_or_dark(server, visit):
    name, word = "m" * 64, "W" * 150
    create(server, name, task="multiclass")
    create(server, "r" * 64, task="multiclass", shadow_of=name)
    teach(server, name, [{word: -1234.5 * row, "label": f"{row % 12}{word}"} for row in range(120)])
    requests.post(f"{server.url}/models/{name}/learn", json={word: 1})
    requests.post(f"{server.url}/models/{name}/snapshots").raise_for_status()
    page = visit(server, name, width=320)
    page.get_by_role("button", name="Explain").click()
    expect(page.locator("#answer")).to_contain_text("Contributions")
    expect(page.locator("#rejections")).to_contain_text("missing_label")
    assert page.evaluate("document.documentElement.scrollWidth") <= 320

    def brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        colours = page.locator("body").evaluate("it => (s => [s.color, s.backgroundColor])(getComputedStyle(it))")
        return [sum(map(int, re.findall(r"\d+", colour))) / 3 for colour in colours]

    (dark_text, light_page), (light_text, dark_page) = brightness("light"), brightness("dark")
    assert max(dark_text, dark_page) < 60 and min(light_text, light_page) > 200


def test_an_outage_and_then_a_stopped_model_are_explained(server, visit):
    create(server, "clicks", task="binary")
    teach(server, "clicks", clicks(100, "shoes"))
    requests.post(f"{server.url}/models/clicks/snapshots").raise_for_status()
    page = visit(server, "clicks")
    expect(page.locator("#connection")).to_have_text("Live")
    server.kill()
    expect(page.locator("#trouble")).to_contain_text("does not answer")

    for path in (server.folder / "data").glob("models/clicks.*/*"):
        path.write_bytes(b"damaged" * 100)
    server.start()
    stopped = requests.get(f"{server.url}/models").json()["models"][0]
    assert (stopped["name"], stopped["status"]) == ("clicks", "stopped")
    expect(page.locator("#stopped")).to_contain_text(stopped["detail"])
    expect(page.locator("#trouble")).to_be_hidden()
    page.get_by_role("link", name="default").click()
    expect(page.locator("#stopped")).to_be_hidden()
    expect(page.locator("#playground")).to_be_visible()
