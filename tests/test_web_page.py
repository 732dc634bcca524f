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
QUOTA = "QuotaError: the ostrich pool has no free slots"
SCRIPT = "\n".join(f"pool add --slot {number} --kind ostrich" for number in range(60))
MORE = [
    issue("acme/web", 2, "Pool is full", QUOTA, f"Run this to add slots:\n\n```sh\n{SCRIPT}\n```\n\nThat is all."),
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

    expect.set_options(timeout=30_000)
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


def test_a_pasted_log_shows_its_error_and_a_fix_with_copyable_code(visit, url):
    page = visit(url, permissions=["clipboard-read", "clipboard-write"])
    first = search(page, LOG)
    expect(first.get_by_role("link", name=THREADS[0].id)).to_have_attribute("href", THREADS[0].comments[0].url)
    expect(first).to_contain_text(re.compile(r"\d+% likely to help"))
    expect(page.locator(".sought pre")).to_have_text(OOM)
    first.get_by_role("button", name="Copy").click()
    expect(first.get_by_role("button")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == "train --batch 8"


def test_a_search_survives_reload_and_back_and_a_colleague_sees_its_result_but_not_its_log(visit, url):
    page = visit(url)
    page.select_option("#repo", "acme/train")
    first = search(page, LOG)
    expect(first).to_contain_text("acme/train#1")
    address = page.url
    values, seen = parse_qs(urlsplit(address).fragment), page.locator("article").all_text_contents()
    assert (urlsplit(address).query, values["q"], set(values)) == ("", [OOM], {"q", "repo", "r"})
    page.reload()
    expect(first).to_contain_text("acme/train#1")
    expect(search(page, "Segmentation fault in the loader")).to_contain_text("acme/train#6")
    page.go_back()
    expect(first).to_contain_text("acme/train#1")
    expect(page.locator("#query")).to_have_value(LOG)
    colleague = visit(address)
    expect(colleague.locator("article")).to_have_text(seen)
    expect(colleague.locator("#repo")).to_have_value("acme/train")
    expect(colleague.locator("#query")).to_have_value(OOM)


@pytest.mark.parametrize(
    "opening", ["Hi all,", "请教一个问题：", "INFO started on secret-7\n" * 40], ids=["en", "zh", "log"]
)
def test_a_text_without_an_error_is_shared_whatever_its_first_line(visit, url, opening):
    page = visit(url)
    search(page, f"{opening}\nthe walrus cache is corrupt")
    expect(page.locator("#view")).to_contain_text("Walrus cache")
    expect(page.locator("#view")).not_to_contain_text("Searched for")
    assert "secret" not in page.url
    listed = "#view > article, #view h2"
    expect(visit(page.url).locator(listed)).to_have_text(page.locator(listed).all_text_contents())


def test_typed_text_outlasts_tabs_threads_back_failures_and_reloads(visit, url):
    page = visit(url)
    box, first = page.locator("#query"), search(page, LOG)
    for leave, come_back in [("#top-tab", "#search-tab"), ("article h2 a", ".back a")]:
        expect(first).to_contain_text("acme/train#1")
        page.click(leave)
        expect(box).to_be_hidden()
        page.click(come_back)
        expect(box).to_have_value(LOG)
    expect(first).to_contain_text("acme/train#1")
    box.fill("half a thought")
    page.route("**/page/search*", lambda route: route.abort())
    page.click("#submit")
    expect(page.locator("#notes")).to_contain_text("does not answer")
    page.unroute_all()
    for step in (page.reload, page.go_back, page.go_back, page.go_forward, lambda: page.click("#language")):
        step()
        if box.is_visible():
            expect(box).to_have_value("half a thought")


def test_a_key_pressed_during_a_search_loses_neither_the_result_nor_the_key(visit, url):
    page, held = visit(url), []
    page.route("**/page/search*", lambda route: held.append(route))
    with page.expect_request("**/page/search*"):
        first = search(page, OOM)
    page.locator("#query").press("x")
    held[0].continue_()
    expect(first).to_contain_text("acme/train#1")
    assert len(page.input_value("#query")) == len(OOM) + 1


def test_copy_on_a_shortened_answer_gives_the_whole_block_and_leaves_a_phone_its_width(visit, url):
    page = visit(url, viewport={"width": 360, "height": 700}, permissions=["clipboard-read", "clipboard-write"])
    first = search(page, QUOTA)
    first.get_by_role("button", name="Copy").click()
    expect(first.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == SCRIPT
    assert first.locator(".code pre").bounding_box()["width"] == first.locator(".code").bounding_box()["width"]
    press(page, "Read the whole answer")
    expect(first).to_contain_text("That is all.")


def test_every_hit_opens_as_a_thread_with_its_answer_first(visit, url):
    page = visit(url)
    search(page, LIBGL).get_by_role("link", name="acme/vision#7").click()  # "also reported as"
    expect(page.locator("article").first).to_contain_text(re.compile("No libGL.*opencv-python-headless"))
    expect(page.locator(".post")).to_contain_text("Traceback")
    assert page.get_by_text("Correct the answer").count() == 0
    expect(page.locator("article").first).to_contain_text("read-only")
    page.go_back()
    search(page, "the walrus cache is corrupt")
    page.get_by_role("link", name="Walrus cache").click()
    expect(page.locator(".post")).to_contain_text("delete its folder")
    page.goto(f"{url}#thread=acme/web%231")
    press(page, "Show more")
    expect(page.locator(".post").last).to_contain_text(re.compile("Comment 102.*Reply 102"))
    expect(page.locator(":focus")).to_contain_text("Comment 101")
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
    expect(page.locator("article").nth(10)).to_be_focused()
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
    expect(page.locator("#query")).to_have_value(f"my own words\n\n{LOG}")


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
    for step in (page.reload, lambda: page.click("#search-tab"), lambda: page.click("#top-tab")):
        step()
    expect(page.locator("article")).to_contain_text(["3 threads"])
    expect(hang.locator(".threads li").first).to_contain_text("Hang 12")
    expect(hang.locator(".scale")).to_have_text("peak: 1")
    page.fill("#since", "2030-01-01")
    expect(page.locator("#view")).to_contain_text("since 2030-01-01")
    page.go_back()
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
        search(page, SHAPE)  # ends that search, so its reply can never take this one's place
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
    for view in (".fix", ".post"):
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
    expect(page.locator(".remark", has_text="kb index")).to_contain_text("关键词")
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
        expect(page.locator("#advice")).to_contain_text(f"KB_HOME={tmp_path} kb sync OWNER/REPO")
        first.locator("h2 a").click()
        expect(page.locator(".post").first).to_contain_text("Question")

        make_home(tmp_path)
        page.goto(f"{client.base_url}#thread=acme/train%231")
        expect(page.locator("#repo option")).to_have_text(["All repositories", "acme/train", "acme/vision"])
        expect(page.locator("#advice")).to_be_hidden()
        page.get_by_text("Correct the answer").click()
        page.fill(".correcting textarea", "Use **checkpointing**.")
        for step in ("#language", "#language", "#sign-out"):
            page.click(step)
        expect(page.locator("#view")).to_be_empty()
        page.fill("#token", "sesame")
        press(page, "Unlock")
        expect(page.locator(".correcting textarea")).to_have_value("Use **checkpointing**.")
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
                page.click(".correcting summary")
                expect(page.locator(".correcting textarea")).to_have_value("Use **checkpointing**." * (kind == "text"))
            base.remove("acme/vision")
        page.evaluate("dispatchEvent(new Event('focus'))")
        expect(page.locator("#repo option")).to_have_text(["All repositories", "acme/train"])
    page.click("#search-tab")
    search(page, OOM)
    expect(page.locator("#notes")).to_contain_text("does not answer")


def test_github_and_the_judge_are_offered_only_where_the_home_allows_and_are_asked_only_once(visit, url, tmp_path):
    plain = visit(url)
    expect(plain.locator("#size")).to_contain_text("threads")
    expect(plain.locator(".sending")).to_be_hidden()
    with bystander() as judge, bystander() as github:
        settings = f'live = true\njudge_url = "{judge.url}/v1"\njudge_model = "any"\n'
        (make_home(tmp_path) / "kb.toml").write_text(settings, encoding="utf-8")
        with served(tmp_path, env={"GITHUB_API_URL": github.url}) as client:
            page = visit(str(client.base_url))
            page.get_by_label("Also ask GitHub").uncheck()
            expect(search(page, LIBGL)).to_contain_text("acme/vision#2")
            assert judge.requests == github.requests == []
            page.get_by_label("Also ask GitHub").check()
            page.get_by_label("sends your text to 127.0.0.1").check()
            expect(search(page, OOM)).to_contain_text("acme/train#1")
            sent = len(judge.requests), len(github.requests)
            assert all(sent)
            page.reload()
            for reader in (page, visit(page.url)):
                expect(reader.locator("article").first).to_contain_text("acme/train#1")
            assert (len(judge.requests), len(github.requests)) == sent


def test_a_maintainer_triages_by_key_and_click_and_answers_an_error_for_good(visit, tmp_path):
    backlog = [
        issue("acme/train", 7, "Out of memory again", OOM, None, state="open", author="newcomer"),
        issue("acme/vision", 8, "cv2 fails to import", LIBGL, None, state="open", author="newcomer"),
        *(issue("acme/jobs", number, f"Hang {number}", HANG, None, state="open") for number in (1, 2, 3)),
    ]
    with served(make_home(tmp_path, [*THREADS, *backlog]), "--token", "sesame") as client:
        client.headers["Authorization"] = "Bearer sesame"
        listed = client.get("/triage").json()["items"]
        unlocked = "sessionStorage.setItem('token', 'sesame')"
        page = visit(f"{client.base_url}#triage=1", unlocked, permissions=["clipboard-read", "clipboard-write"])
        items = page.locator("article.item")
        expect(items.locator("h2")).to_have_text([each["title"] for each in listed])
        page.keyboard.press("c")
        expect(items.first.get_by_role("button", name="Copied")).to_be_visible()
        assert page.evaluate("navigator.clipboard.readText()") == listed[0]["reply"].rstrip("\n")
        for key in "aau":
            page.keyboard.press(key)
        items.nth(1).get_by_role("button", name="Reject").click()
        page.check("#decided")
        expect(items).to_have_count(2)
        expect(page.locator("#tally")).to_contain_text("right in")
        decided = {each["id"]: each["verdict"] for each in client.get("/triage?decided=true").json()["items"]}
        assert decided == {listed[0]["id"]: "accepted", listed[1]["id"]: "rejected"}

        page.click("#top-tab")
        problem = page.locator("article", has_text=HANG)
        problem.get_by_text("Answer this error").click()
        problem.get_by_label("The answer, in Markdown").fill("Restart the scheduler.")
        page.reload()
        problem.get_by_role("button", name="Save this answer").click()
        expect(page.locator("#notes")).to_have_text("Saved.")
        page.click("#search-tab")
        expect(search(page, HANG)).to_contain_text("Restart the scheduler.")
        page.click("#answers-tab")
        press(page, "Edit the answer")
        expect(page.locator(".correcting textarea")).to_have_value("Restart the scheduler.")
        page.fill(".correcting textarea", "Raise the timeout.")
        press(page, "Save this answer")
        expect(page.locator("#notes")).to_have_text("Saved.")
        page.click(".back a")
        for action, shown in [("Undo", "Restart the"), ("Withdraw", "withdrawn"), ("Restore", "Edit the answer")]:
            press(page, action)
            expect(page.locator("article")).to_contain_text(shown)
        assert [each["text"] for each in client.get("/answers").json()["answers"]] == ["Restart the scheduler."]
