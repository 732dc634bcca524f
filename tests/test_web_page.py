import os
import re
import shutil

import pytest
from fronts import LIBGL, OOM, SHAPE, THREADS, bystander, issue, make_home, served
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect, sync_playwright

from kb.server.page import to_html

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*OFFLINE, "--disable-gpu", "--no-first-run"])


@pytest.fixture(scope="module")
def stranger():
    with bystander() as server:
        yield server


@pytest.fixture(scope="module")
def url(tmp_path_factory, stranger):
    markup = f'<img src="{stranger.url}/a.png" onerror="window.owned=1"><script>window.owned=1</script>'
    links = f"![shot]({stranger.url}/b.png) [run](javascript:window.owned=1) {stranger.url}/c."
    answer = f"{markup}\n\n{links}\n\n```\n{'wide ' * 99}\n```"
    hostile = issue("acme/web", 9, markup, f"OSError: the zebra {markup} quota", answer, fix_url="javascript:owned=1")
    with served(make_home(tmp_path_factory.mktemp("page"), [*THREADS, hostile])) as client:
        yield str(client.base_url)


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test on any error in its scripts."""
    pages, errors = [], []

    def opened(url, **options):
        page = browser.new_page(**{"locale": "en-US", **options})
        page.on("pageerror", lambda error: errors.append(error))
        pages.append(page)
        page.goto(url)
        return page

    expect.set_options(timeout=30_000)
    yield opened
    for page in pages:
        page.close()
    assert not errors


def search(page, text):
    page.fill("#query", text)
    page.click("#submit")
    return page.locator("article").first


def test_a_pasted_log_shows_its_error_the_matched_line_and_copyable_code(visit, url):
    page = visit(url, permissions=["clipboard-read", "clipboard-write"])
    first = search(page, f"epoch 1 done\nepoch 2 done\n{OOM}")
    expect(first.get_by_role("link", name="Out of memory")).to_have_attribute("href", THREADS[0].url)
    expect(page.locator("#error pre")).to_have_text(OOM)
    expect(first.locator("mark").first).to_contain_text("CUDA out of memory")
    first.get_by_role("button", name="Copy").click()
    expect(first.get_by_role("button")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "train --batch 8"


def test_the_repository_filter_searches_again(visit, url):
    page = visit(url)
    expect(search(page, f"{LIBGL} memory")).to_contain_text("acme/vision#2")
    page.select_option("#repo", "acme/train")
    expect(page.locator("#hits")).not_to_contain_text("acme/vision")
    expect(page.locator("#hits")).to_contain_text("acme/train#1")


def test_issue_markup_runs_nothing_and_loads_nothing_and_fits_a_phone(visit, url, stranger):
    page = visit(url, viewport={"width": 360, "height": 700}, bypass_csp=True)  # so that the sanitiser alone is tested
    first = search(page, "zebra quota")
    expect(first.locator("h2")).to_contain_text("<script>")
    expect(first.get_by_role("link", name="[shot]")).to_be_visible()
    expect(first.get_by_role("link", name="/c")).to_have_attribute("href", f"{stranger.url}/c")
    assert page.locator("#hits img, #hits script, [href^=javascript]").count() == 0
    assert (page.evaluate("window.owned"), stranger.requests) == (None, [])
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_language_and_theme_follow_the_browser_and_can_be_changed(visit, url):
    page = visit(url, locale="zh-CN", color_scheme="dark")
    expect(search(page, SHAPE)).to_contain_text("已采纳的解答")
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 20, 21)")
    page.click("#language")
    page.click("#theme")
    expect(page.locator("article").first).to_contain_text("Accepted answer")
    page.reload()
    expect(page.locator("#submit")).to_have_text("Search")
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 246)")


def test_the_page_asks_for_the_token_and_shows_examples_in_an_empty_home(visit, tmp_path):
    with served(tmp_path, "--token", "sesame") as client:
        page = visit(str(client.base_url))
        page.fill("#query", OOM)
        page.fill("#token", "sesame")
        page.press("#token", "Enter")
        expect(page.locator("article").first).to_contain_text("example")
        expect(page.locator("#notes")).to_contain_text("model-written")
    search(page, OOM)
    expect(page.locator("#notes")).to_contain_text("does not answer")


PIECES = ["<", ">", '"', "[", "](", ")", "![", "\n", "```", " ", "<img src=x>", "javascript:x", "http://a.test/", "//b"]


@given(st.lists(st.sampled_from([*PIECES, "[a](", "![a](", "&quot;", " onclick=x"]), max_size=12).map("".join))
def test_only_known_tags_and_web_links_come_out_of_markdown(markdown):
    for tag in re.findall("<[^>]*>", to_html(markdown)):
        link = 'a href="https?://[^"]*" target="_blank" rel="[a-z ]*"'
        assert re.fullmatch(f'</?(p|a|br /|pre|code|blockquote|code class="language-[^"]*"|{link})>', tag)
