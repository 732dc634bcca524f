"""Remake docs/web.png from a home of invented threads, so that it shows nobody's text. Needs chromium on PATH."""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from kb import Comment, KnowledgeBase, Thread

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from fronts import THREADS, served  # noqa: E402
from test_web_page import OFFLINE  # noqa: E402

ERROR = "ImportError: libcudnn.so.9: cannot open shared object file: No such file or directory"
TRACEBACK = f'Traceback (most recent call last):\n  File "train.py", line 3, in <module>\n    import torch\n{ERROR}'
ANSWER = """The slim image leaves cuDNN out. Install it from pip, and tell the loader where it is:

```sh
pip install nvidia-cudnn-cu12
export LD_LIBRARY_PATH="$(python -c 'import nvidia.cudnn as c; print(c.__path__[0])')/lib"
```

#212 adds it to the image."""
URL = "https://github.com/example/trainer/issues/204"
SOLVED = Thread(
    url=URL,
    title="Training does not start in the slim Docker image",
    body=f"With torch 2.6.0:\n\n```\n{TRACEBACK}\n```",
    state="closed",
    created_at="2025-03-11",
    comments=[Comment(body=ANSWER, accepted=True, created_at="2025-03-12", url=f"{URL}#issuecomment-1")],
)
DUPLICATE = Thread(id="example/trainer#209", title="cuDNN is missing", body=ERROR, duplicate_of=SOLVED.id)


def main() -> None:
    with TemporaryDirectory() as home, sync_playwright() as playwright:
        with KnowledgeBase.open(home, create=True) as base:
            base.add([SOLVED, DUPLICATE, *THREADS[:1], *THREADS[4:]])
            base.build()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        with served(home, env={"KB_NO_VECTORS": ""}) as client:
            page = browser.new_page(locale="en-US", viewport={"width": 1000, "height": 600})
            page.goto(str(client.base_url))
            page.fill("#query", f"Loading config from train.yaml\n{TRACEBACK}")
            page.click("#submit")
            page.locator("article").first.wait_for()
            page.screenshot(path=ROOT / "docs" / "web.png", full_page=True)


if __name__ == "__main__":
    main()
