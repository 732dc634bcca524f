"""The page in a real browser."""

import gzip
import json
import os
import re
import shutil
from urllib.parse import parse_qs, urlsplit

import pytest
from fronts import LIBGL, OOM, SHAPE, THREADS, bystander, issue, make_home, served
from playwright.sync_api import expect, sync_playwright

from kb import Comment, KnowledgeBase, Thread

pytestmark = pytest.mark.slow

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
LOG = f"epoch 1 done on host secret-7\nepoch 2 done\n{OOM}"
HANG = "TimeoutError: the heartbeat of the scheduler was not received"
MORE = [
    Thread(id="walrus-notes", title="Walrus cache", body="When the walrus cache is corrupt, delete its folder."),
    issue("acme/vision", 7, "No libGL", LIBGL, None, duplicate_of="acme/vision#2"),
    *(issue("acme/jobs", number, f"Hang {number}", HANG, None, state="open") for number in range(1, 13)),
    Thread(id="acme/web#1", title="Endless pelican", comments=[Comment(body=f"Reply {n}.") for n in range(1, 103)]),
]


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
    with served(make_home(tmp_path_factory.mktemp("page"), [*THREADS, *MORE, hostile])) as client:
        yield str(client.base_url)


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test on any error in its scripts."""
    pages, errors = [], []

    def opened(url, script="", **options):
        page = browser.new_page(**{"locale": "en-US", **options})
        page.on("pageerror", lambda error: errors.append(error))
        pages.append(page)
        page.add_init_script(script or "0")
        page.goto(url)
        return page

    expect.set_options(timeout=60_000)
    yield opened
    for page in pages:
        page.close()
    assert not errors


def search(page, text):
    page.fill("#query", text)
    page.click("#submit")
    return page.locator("article").first


def press(page, name):
    page.get_by_role("button", name=name).last.click()


def give(page, event, name, data):
    """Drop a file on the page's margin, or paste it. Returns whether the browser was left to open it."""
    return page.evaluate(
        """([type, name, bytes]) => {
            const files = new DataTransfer();
            files.items.add(new File([new Uint8Array(bytes)], name));
            const options = { bubbles: true, cancelable: true, dataTransfer: files, clipboardData: files };
            return document.body.dispatchEvent(new (type === "drop" ? DragEvent : ClipboardEvent)(type, options));
        }""",
        [event, name, list(data)],
    )


def test_a_pasted_log_shows_its_error_the_matched_line_and_copyable_code(visit, url):
    page = visit(url, permissions=["clipboard-read", "clipboard-write"])
    first = search(page, LOG)
    expect(first.get_by_role("link", name=THREADS[0].id)).to_have_attribute("href", THREADS[0].url)
    expect(first).to_contain_text(re.compile("same problem.*2024-01-01"))
    expect(page.locator(".sought pre")).to_have_text(OOM)
    expect(first.locator("mark").first).to_contain_text("CUDA out of memory")
    first.get_by_role("button", name="Copy").click()
    expect(first.get_by_role("button")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "train --batch 8"


def test_a_search_survives_reload_and_back_and_its_address_holds_only_the_error(visit, url):
    page = visit(url)
    page.select_option("#repo", "acme/train")
    first = search(page, LOG)
    expect(first).to_contain_text("acme/train#1")
    address = page.url
    assert (urlsplit(address).query, parse_qs(urlsplit(address).fragment)) == ("", {"q": [OOM], "repo": ["acme/train"]})
    page.reload()
    expect(first).to_contain_text("acme/train#1")
    expect(search(page, "Segmentation fault in the loader")).to_contain_text("acme/train#6")
    page.go_back()
    expect(first).to_contain_text("acme/train#1")
    expect(page.locator("#query")).to_have_value(LOG)
    colleague = visit(address)
    expect(colleague.locator("article").first).to_contain_text("acme/train#1")
    expect(colleague.locator("#repo")).to_have_value("acme/train")
    expect(colleague.locator("#query")).to_have_value(OOM)


def test_every_hit_opens_as_a_thread_with_its_answer_first(visit, url):
    page = visit(url)
    search(page, LIBGL).get_by_role("link", name="acme/vision#7").click()  # "also reported as"
    expect(page.locator("article").first).to_contain_text(re.compile("No libGL.*opencv-python-headless"))
    expect(page.locator(".post")).to_contain_text("Traceback")
    assert page.get_by_text("Correct the answer").count() == 0
    page.go_back()
    search(page, "the walrus cache is corrupt").get_by_role("link", name="Walrus cache").click()
    expect(page.locator(".post")).to_contain_text("delete its folder")
    page.goto(f"{url}#thread=acme/web%231")
    press(page, "Show more")
    expect(page.locator(".post").last).to_contain_text(re.compile("Comment 102.*Reply 102"))
    page.goto(f"{url}#thread=gone")
    expect(page.locator("#notes")).to_contain_text("not in this home")


def test_no_match_is_plain_and_the_filters_and_more_search_again(visit, url):
    page = visit(url)
    first = search(page, "ORA-01034: the Oracle listener refuses shared servers on this port")
    expect(page.locator(".verdict")).to_have_text("No match.")
    expect(first).to_be_hidden()
    page.click("summary")
    expect(first).to_be_visible()
    page.fill("#query", HANG)
    page.check("#all")
    expect(page.locator("article")).to_have_count(10)
    press(page, "Show more")
    expect(page.locator("article", has_text="acme/jobs#")).to_have_count(12)
    page.select_option("#repo", "acme/train")
    expect(page.locator(".verdict")).to_be_visible()
    expect(page.locator("#view")).not_to_contain_text("acme/jobs")


def test_logs_are_read_in_their_forms_and_other_files_leave_the_text_alone(visit, url, tmp_path):
    page = visit(url)
    log = f"开始训练\r\n{SHAPE}\r\n"
    for data in (log.encode("gbk"), log.encode("utf-16"), json.dumps({"message": log}).encode()):
        page.goto(f"{url}#top")
        assert not give(page, "drop", "train.log", data)
        expect(page.locator(".sought pre")).to_contain_text("输入图片的通道数不匹配")
        expect(page.locator("article").first).to_contain_text("acme/vision#3")
    page.fill("#query", "my own words")
    for data, words in [(gzip.compress(b"log"), "binary"), (b"", "no text"), (b"\x89PNG\r\n\x1a\n", "damaged")]:
        give(page, "drop", "some.file", data)
        expect(page.locator("#notes")).to_contain_text(re.compile(f"some.file .*{words}"))
    devtools = page.context.new_cdp_session(page)  # no script can make a folder
    for step in ("dragEnter", "dragOver", "drop"):
        folder = {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1}
        devtools.send("Input.dispatchDragEvent", {"type": step, "x": 5, "y": 5, "data": folder})
    expect(page.locator("#notes")).to_contain_text("not a folder")
    expect(page.locator("#query")).to_have_value("my own words")
    with page.expect_file_chooser() as chooser:
        press(page, "Open a file")
    chooser.value.set_files({"name": "a.log", "mimeType": "text/plain", "buffer": LOG.encode()})
    expect(page.locator(".sought pre")).to_have_text(OOM)


def test_a_pasted_screenshot_is_read(visit, url):
    page = visit(url, viewport={"width": 760, "height": 740})  # a strip would be enlarged, and take far longer
    page.fill("#query", LIBGL)
    page.locator("#query").blur()
    shot = page.screenshot()
    page.fill("#query", "")
    give(page, "paste", "image.png", shot)
    expect(page.locator("article").first).to_contain_text("acme/vision#2", timeout=150_000)


def test_the_top_problems_have_counts_charts_and_filters(visit, url):
    page = visit(url)
    page.get_by_role("link", name="Top problems").click()
    hang, library = page.locator("article").first, page.locator("article").nth(1)
    expect(hang).to_contain_text(re.compile(f"{HANG}12 threadsNo answer yet"))
    expect(library).to_contain_text("opencv-python-headless")
    expect(library.get_by_role("img")).to_have_accessible_name("Reports over time: 2024-01-29: 1, 2024-07-01: 1")
    page.check("#unanswered")
    page.fill("#since", "2024-10-01")
    expect(hang).to_contain_text("3 threads")
    page.reload()
    expect(page.locator("article")).to_contain_text(["3 threads"])
    hang.get_by_role("link", name=HANG).click()
    expect(page.locator("article h2").first).to_have_text("Hang 12")


def test_a_server_that_stalls_or_fails_gets_a_true_message(visit, url):
    page, held = visit(url), []
    page.clock.install()
    notes = page.locator("#notes")
    page.route("**/page/search*", lambda route: held.append(route))
    search(page, OOM)
    expect(notes).to_have_text("Searching…")
    page.clock.fast_forward("01:00")
    expect(notes).to_contain_text("timed out")
    with page.expect_event("requestfailed", lambda request: LIBGL in (request.post_data or "")):
        search(page, LIBGL)
        page.fill("#query", SHAPE)  # ends that search, so its reply can never stand under this text
    for status, body, words in [
        (500, "Oops", "status 500"),
        (502, "{}", "status 502"),
        (200, "<p>", "not come from kb"),
    ]:
        page.route(
            "**/page/search*", lambda route, _, status=status, body=body: route.fulfill(status=status, body=body)
        )
        search(page, OOM)
        expect(notes).to_contain_text(words)
    for route in held:
        route.abort()


def test_issue_markup_runs_nothing_and_loads_nothing_and_fits_a_phone(visit, url, stranger):
    page = visit(url, viewport={"width": 360, "height": 700}, bypass_csp=True)  # so that the sanitiser alone is tested
    first = search(page, "OSError: the zebra quota")
    for view in (".snippet", ".post"):
        expect(page.locator(view).first).to_be_visible()
        expect(first.locator("h2")).to_contain_text("<script>")
        expect(first.get_by_role("link", name="[shot]")).to_be_visible()
        expect(first.get_by_role("link", name=f"{stranger.url}/c")).to_have_attribute("href", f"{stranger.url}/c")
        assert page.locator("#view img, #view script, [href^=javascript]").count() == 0
        assert (page.evaluate("window.owned"), stranger.requests) == (None, [])
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.goto(f"{url}#thread=acme/web%239")


def test_language_and_theme_follow_the_browser_and_can_be_changed(visit, url):
    page = visit(url, locale="zh-CN", color_scheme="dark")
    first = search(page, SHAPE)
    expect(first).to_contain_text("已采纳的解答")
    assert re.findall("[a-z]+ [a-z]+", " ".join(first.locator(".facts span").all_inner_texts()[4:])) == []
    expect(page.locator(".note", has_text="kb index")).to_contain_text("关键词")
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 20, 21)")
    page.click("#language")
    page.click("#theme")
    expect(first).to_contain_text("Accepted answer")
    page.reload()
    expect(page.locator("#submit")).to_have_text("Search")
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 246)")


def test_a_maintainer_unlocks_an_empty_home_fills_it_and_corrects_an_answer(visit, tmp_path):
    blocked = """for (const area of ["localStorage", "sessionStorage"])
        Object.defineProperty(window, area, { get() { throw new DOMException("denied", "SecurityError"); } });"""
    with served(tmp_path, "--token", "sesame") as client:
        page = visit(str(client.base_url), blocked)
        page.click("#theme")
        page.fill("#query", OOM)
        page.fill("#token", "芝麻")
        press(page, "Unlock")
        expect(page.locator("#notes")).to_contain_text("Wrong token")
        expect(page.locator("#token")).to_have_value("芝麻")
        page.fill("#token", "sesame")
        press(page, "Unlock")
        first = page.locator("article").first
        expect(first).to_contain_text("model-written")
        expect(page.locator("#advice")).to_contain_text(f"kb sync OWNER/REPO --home {tmp_path}")
        first.locator("h2 a").click()
        expect(page.locator(".post").first).to_contain_text("Question")

        make_home(tmp_path)
        page.goto(f"{client.base_url}#thread=acme/train%231")
        expect(page.locator("#repo option")).to_have_text(["All repositories", "acme/train", "acme/vision"])
        expect(page.locator("#advice")).to_be_hidden()
        page.get_by_text("Correct the answer").click()
        page.fill(".correcting textarea", "Use **checkpointing**.")
        with KnowledgeBase.open(tmp_path) as base:
            for action, kind, shown in [
                ("Save this answer", "text", "Curated answer.*Use checkpointing"),
                ("It has no answer", "none", "No answer yet"),
                ("Make this the answer", "comment", "Curated answer.*Halve"),
                ("Undo the correction", None, "Accepted answer"),
            ]:
                press(page, action)
                expect(first).to_contain_text(re.compile(shown))
                assert getattr(base.get(THREADS[0].id).correction, "kind", None) == kind
                page.get_by_text("Correct the answer").click()
            base.remove("acme/vision")
        page.evaluate("dispatchEvent(new Event('focus'))")
        expect(page.locator("#repo option")).to_have_text(["All repositories", "acme/train"])
    page.click("#search-tab")
    search(page, OOM)
    expect(page.locator("#notes")).to_contain_text("does not answer")
