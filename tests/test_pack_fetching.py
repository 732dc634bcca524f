"""Packs by URL, from the hub and from a release, against a server on loopback; and the sync that follows."""

import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import yaml
from packing import state

from kb import KbError, KnowledgeBase
from scripts.stand_ins.github import TOKEN, Reply

pytest_plugins = ["github_fixtures"]

PACK_FILE = Path(__file__).parent / "released/format-1.pack"
PACK = PACK_FILE.read_bytes()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.path, self.headers["Authorization"]))
        reply = self.server.pages.get(self.path, 404)
        body, headers = reply if isinstance(reply, tuple) else (reply, {})
        self.send_response(body if isinstance(body, int) else 200)
        body = b"" if isinstance(body, int) else body
        for name, value in ({"Content-Length": len(body)} | headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def serve():
    """Starts servers whose `pages` are a body or a status by path, perhaps with headers."""
    servers = []

    def start(pages):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.pages, server.seen, server.url = pages, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def site(serve, monkeypatch):
    """It stands for GitHub and the hub too, so that nothing leaves this machine."""
    server = serve({})
    monkeypatch.setenv("GITHUB_API_URL", f"{server.url}/api/v3")
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.delenv("HF_TOKEN", raising=False)
    return server


@pytest.mark.parametrize(
    ("source", "path"),
    [
        ("hf://acme/issues", "/datasets/acme/issues/resolve/main/kb.pack"),
        ("hf://datasets/acme/issues@v2/old/a b.pack", "/datasets/acme/issues/resolve/v2/old/a%20b.pack"),
        ("hf://acme/model/kb.pack", "/acme/model/resolve/main/kb.pack"),
        ("acme/trainer", "/acme/trainer/releases/download/kb-pack/kb.pack"),
        ("acme/trainer", "/acme/trainer/releases/latest/download/kb.pack"),
    ],
)
def test_a_pack_is_found(base, site, source, path):
    site.pages[path] = PACK
    assert base.pull(source).imported.added == 11
    assert base.status()["followed"] == ([] if source.startswith("hf:") else [source])


def test_a_url_gets_no_token_and_shows_progress(base, site, monkeypatch):
    for name in ("GITHUB_TOKEN", "HF_TOKEN"):
        monkeypatch.setenv(name, "secret")
    site.pages |= {"/a": (302, {"Location": "/b"}), "/b": (PACK, {"Content-Length": None})}
    stages = []
    base.pull(f"{site.url}/a", progress=lambda stage, done, total: stages.append((stage, done == total)))
    assert site.seen == [("/a", None), ("/b", None)]
    assert ("Downloading the pack (kB)", True) in stages


def test_a_private_release_is_read_with_the_token_which_the_file_host_never_sees(base, site, serve, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "secret")
    files, api = serve({"/signed": PACK}), "/api/v3/repos/acme/trainer/releases"
    assets = [{"id": 4, "name": "app.zip"}, {"id": 5, "name": "kb.pack"}]
    site.pages[f"{api}/tags/kb-pack"] = json.dumps({"assets": assets}).encode()
    site.pages[f"{api}/assets/5"] = (302, {"Location": f"{files.url}/signed"})
    assert base.pull("acme/trainer").imported.added == 11
    assert site.seen[-1] == (f"{api}/assets/5", "Bearer secret") and files.seen == [("/signed", None)]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (404, "no such pack"),
        (401, "no such pack, or it is private"),
        ((403, {"x-ratelimit-remaining": 0}), "rate limit"),
        (503, "HTTP 503"),
        ((302, {"Location": "/p?key=secret"}), "redirects"),
        ((302, {"Location": "file:///nowhere"}), "Cannot download"),
        (b"<html>Sign in</html>", "not a pack"),
        ((PACK[:2000], {"Content-Length": len(PACK)}), "Cannot download"),
        ((PACK[:-1], {"Content-Length": None}), "cut short"),
        ((PACK + b"more", {"Content-Length": None}), "not listed"),
        ((b"", {"Content-Length": 10**12}), "may have 4 GB"),
    ],
)
def test_a_failed_download_changes_nothing_and_repeats_no_secret(base, site, reply, message):
    site.pages["/p?key=secret"] = reply
    before = state(base)
    with pytest.raises(KbError, match=message) as refusal:
        base.pull(site.url.replace("//", "//me:secret@") + "/p?key=secret")
    assert "secret" not in str(refusal.value) and state(base) == before


def test_a_missing_file_is_not_asked_of_github_and_a_missing_release_leads_to_sync(base, site):
    for name in ("dist/kb.pack", "kb.pack", "./acme/trainer", ""):
        with pytest.raises(KbError, match="no file"):
            base.pull(name)
    assert not site.seen
    with pytest.raises(KbError, match="kb sync acme/trainer"):
        base.pull("acme/trainer")


def test_a_home_with_an_encoder_does_not_download_another(base, site):
    site.pages["/p"] = (PACK[: PACK.index(b"encoder/encoder.json.gz")], {"Content-Length": len(PACK)})
    with pytest.raises(KbError, match="Cannot download"):
        base.pull(f"{site.url}/p")
    base.pull(PACK_FILE)
    assert base.pull(f"{site.url}/p").imported.unchanged == 11


@pytest.mark.slow
def test_a_sync_after_a_pull_fetches_only_what_changed(base, github, api, repo, tmp_path):
    repo.fill(230)
    with KnowledgeBase.open(tmp_path / "source", create=True) as source:
        source.sync(repo.name)
        source.pack(tmp_path / "kb.pack")
    base.pull(tmp_path / "kb.pack")
    repo.fill(1)
    report = base.sync(repo.name)
    assert report.added == 1 and report.unchanged < 20


@pytest.mark.parametrize("private", [False, True])
def test_the_newest_immutable_release_is_pulled(base, github, repo, monkeypatch, private):
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN if private else "expired")
    repo.immutable_releases, repo.private = True, private
    for tag, content in (("kb-pack", b"stale"), ("kb-pack-2", PACK)):
        repo.publish(repo.upload(repo.release(tag, draft=True, prerelease=True), "kb.pack", content))
    repo.release("v1.0")
    assert base.pull(repo.name).imported.added == 11


def test_a_bad_token_or_a_rate_limit_is_not_taken_for_no_pack(base, github, repo, monkeypatch):
    repo.private = True
    github.fail(Reply(403, {"message": "API rate limit exceeded."}))
    with pytest.raises(KbError, match="too many"):
        base.pull(repo.name)
    monkeypatch.setenv("GITHUB_TOKEN", "expired")
    with pytest.raises(KbError, match="rejected the token"):
        base.pull(repo.name)


@pytest.mark.skipif(os.name == "nt", reason="the workflow's script is bash")
def test_the_pack_workflow_gets_past_immutable_releases(tmp_path, repo):
    workflow = yaml.safe_load((Path(__file__).parents[1] / "docs/examples/kb-pack.yml").read_text(encoding="utf-8"))
    [script] = [step["run"] for step in workflow["jobs"]["publish"]["steps"] if "run" in step]
    recorder = 'gh() { if [ "$2" = list ]; then printf "%s\\n" $TAGS; else echo "$2 $3 $4" >>calls; fi; }\n'
    repo.immutable_releases = True
    repo.release("v1.0")
    for night in ("1", "2"):
        tags = " ".join(each.tag for each in repo.releases)
        variables = {"KB": "true", "TAGS": tags, "GITHUB_RUN_ID": night, "GITHUB_RUN_ATTEMPT": "1"}
        (tmp_path / "calls").write_text("")
        subprocess.run(["bash", "-ec", recorder + script], cwd=tmp_path, env=os.environ | variables, check=True)
        for verb, tag, argument in map(str.split, (tmp_path / "calls").read_text().splitlines()):
            if verb == "create":
                repo.release(tag, draft=argument == "--draft")
                continue
            [release] = [each for each in repo.releases if each.tag == tag]
            if verb == "upload":
                repo.upload(release, argument, night.encode())
            else:
                {"edit": repo.publish, "delete": repo.releases.remove}[verb](release)
    newest, other = repo.releases
    assert (newest.draft, newest.assets["kb.pack"][1], other.tag) == (False, b"2", "v1.0")
