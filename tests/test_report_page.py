"""The report's page in Chromium: on a phone, in the dark and in print.

Without Chromium on the PATH these tests are skipped, unless REQUIRE_CHROMIUM is set.
"""

import os
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from sknbandit import ArmBandit, Experiment, Limits

pytestmark = pytest.mark.slow

DAY = 86_400
WINNER = "10\xa0€ off"
MARKUP = [
    "<script>document.title = 'run'</script>",
    '"><img src=picture.png>',
    "</style><i>R&amp;D",
    "{{ 7 * 7 }}",
]
ODD = [*MARKUP, "👩\u200d👩\u200d👧 family", "שלום", "two  spaces", "W" * 90]
ARMS = ["", *ODD, *(f"offer {k}" for k in range(30)), WINNER]
NAME, COLUMN, METRIC = "</title><b>Spring", '"><u>region', "<em>refund"
DESKTOP, PHONE = {"width": 1200, "height": 800}, {"width": 320, "height": 640}

# For each piece of visible text: its colour, the colour behind it, its size and box.
TEXTS = """() => [...document.querySelectorAll('.skn *')]
  .filter(e => e.checkVisibility())
  .filter(e => [...e.childNodes].some(n => n.nodeType == 3 && n.data.trim()))
  .map(e => {
    let back = e;
    while (getComputedStyle(back).backgroundColor == 'rgba(0, 0, 0, 0)')
      back = back.parentElement;
    const style = getComputedStyle(e), box = e.getBoundingClientRect();
    return {colour: style.color, back: getComputedStyle(back).backgroundColor,
            size: parseFloat(style.fontSize), left: box.left, right: box.right};
  })"""


def forty_arms():
    rng = np.random.default_rng(0)
    bandit = ArmBandit(arms=ARMS, random_state=0)  # it never learns, so shares are even
    options = {"control": MARKUP[1], "guardrails": {METRIC: (None, 0.5)}}
    test = Experiment(NAME, bandit, url="sqlite://", **options)
    rates = dict(zip(ARMS, rng.uniform(0.02, 0.2, 40), strict=True)) | {WINNER: 0.6}
    limits = Limits(cost={"offer 1": 0.000038}, budget=1000)
    for day in range(5):
        X = {COLUMN: rng.choice([*MARKUP[:2], None], 2000)}
        sent = test.decide(X, limits=limits, now=day * DAY)
        clicks = rng.random(2000) < [rates[arm] for arm in sent.action]
        test.reward(sent.id[clicks], 1, now=day * DAY)
        test.reward(sent.id[::10], 0.00038, metric=METRIC, now=day * DAY)
    return test.report(by=COLUMN, now=4.5 * DAY)


@pytest.fixture(scope="module")
def report():
    return forty_arms()


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        stop = pytest.fail if os.environ.get("REQUIRE_CHROMIUM") else pytest.skip
        stop("Chromium is not installed.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


@pytest.fixture
def show(browser, report, tmp_path):
    """Open the page from a file. It must ask for nothing else, and log no error."""
    report.to_html(path := tmp_path / "report.html")
    context, requests, messages = browser.new_context(offline=True), [], []
    page = context.new_page()
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))

    def show(size=DESKTOP, **media):
        page.set_viewport_size(size)
        page.emulate_media(**media)
        page.goto(path.as_uri())
        return page

    yield show
    context.close()
    assert (set(requests), messages) == ({path.as_uri()}, [])


def luminance(colour):
    levels = np.array(re.findall(r"\d+", colour)[:3], float) / 255
    linear = np.where(
        levels < 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4
    )
    return linear @ [0.2126, 0.7152, 0.0722]


def least_contrast(page):
    """Return the lowest contrast ratio of any text, as WCAG defines it."""
    texts = page.evaluate(TEXTS)
    pairs = 0.05 + np.array(
        [[luminance(t[k]) for k in ("colour", "back")] for t in texts]
    )
    return np.min(pairs.max(axis=1) / pairs.min(axis=1))


def styles(page, selector, name):
    return page.eval_on_selector_all(
        selector, f"e => e.map(e => getComputedStyle(e).{name})"
    )


def test_names_stay_text_and_are_shown_as_typed(show):
    page = show()
    assert page.title() == page.inner_text("h1") == NAME
    shown = page.locator(".arms tbody th").all_inner_texts()
    assert sorted(shown) == sorted(arm or "''" for arm in ARMS)
    assert {COLUMN, METRIC} <= set(page.locator("th").all_inner_texts())
    assert page.locator("script, img, b, u, em, [src], [href]").count() == 0
    assert not re.search(r"\de[-+]\d|\\x|\\u|\bnan\b|\binf\b", page.inner_text("body"))
    assert "0.000038" in page.inner_text("body")


def test_forty_arms_are_ranked_and_the_winner_stands_out(show, report):
    page = show()
    assert report.winner == WINNER
    assert page.locator(".arms .winner th").all_inner_texts() == [WINNER]
    rewards = page.locator(".arms td[data-title=Reward]").all_inner_texts()
    rewards = [float(reward.strip("% \n")) for reward in rewards]
    assert len(rewards) == 40
    assert rewards == sorted(rewards, reverse=True)
    colours = styles(page, ".arms .swatch", "color")
    assert colours.count(colours[0]) == 1
    assert styles(page, ".shares polygon", "fill") == styles(page, ".legend i", "color")


@pytest.mark.parametrize("size", [PHONE, {"width": 700, "height": 900}, DESKTOP])
def test_it_fits_the_screen_and_leads_with_what_to_do(show, size):
    page = show(size)
    assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
    texts = page.evaluate(TEXTS)
    assert all(0 <= text["left"] <= text["right"] <= size["width"] for text in texts)
    assert min(text["size"] for text in texts) >= 12
    assert all(cell.is_visible() for cell in page.locator(".winner td").all())
    assert page.inner_text(".action h2") == f"Ship '{WINNER}' to everyone."
    box = page.locator(".action").bounding_box()
    assert box["y"] + box["height"] < size["height"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_follows_the_colour_scheme_and_stays_legible(show, scheme):
    page = show(color_scheme=scheme)
    (paper,) = styles(page, ".skn", "backgroundColor")
    assert (luminance(paper) < 0.05) == (scheme == "dark")
    assert least_contrast(page) >= 4.5


def test_print_is_dark_on_white_and_keeps_the_legend_and_the_headers(show):
    page = show({"width": 650, "height": 900}, media="print", color_scheme="dark")
    assert styles(page, ".skn", "backgroundColor") == ["rgb(255, 255, 255)"]
    assert set(styles(page, "thead", "display")) == {"table-header-group"}
    assert page.evaluate("document.documentElement.scrollWidth") <= 650
    # Printers drop backgrounds. The legend must look the same without them.
    legend = page.locator(".legend")
    before = legend.screenshot()
    page.add_style_tag(content=".skn * { background: transparent !important }")
    assert legend.screenshot() == before
    page.add_style_tag(content=".legend i { visibility: hidden }")
    assert legend.screenshot() != before
    assert least_contrast(page) >= 4.5
    assert 2 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 5
