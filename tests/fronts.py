"""Real `kb` processes and a small home, for the tests of the command line and the servers."""

import io
import os
import re
import subprocess
import sys
import threading
from contextlib import chdir, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

import httpx

from kb import Comment, KnowledgeBase, Thread
from kb.cli import exit_code

KB = [sys.executable, "-m", "kb"]
OOM = "RuntimeError: CUDA out of memory. Tried to allocate 2.00 GiB"
LIBGL = "ImportError: libGL.so.1: cannot open shared object file: No such file or directory"
SHAPE = "ValueError: 输入图片的通道数不匹配，期望 3 个通道"
HOSTILE = "KeyError: 'frobnicator_gadget' is missing from the registry"
NCCL = "RuntimeError: NCCL watchdog timed out waiting for allreduce"
ESCAPES = "\x1b]0;owned\x07\x1b[2J\x9b31m\u202e"


def issue(repo, number, title, error, answer, **fields):
    url = f"https://github.com/{repo}/issues/{number}"
    comments = [Comment(body=answer, author="maintainer", accepted=True, url=f"{url}#issuecomment-1")] if answer else []
    body = f'Traceback (most recent call last):\n  File "main.py", line {number}, in step_{number}\n{error}'
    values = {"state": "closed", "author": "asker", "created_at": f"2024-{number:02}-01", "comments": comments}
    return Thread(url=url, title=title, body=body, **values | fields)


THREADS = [
    issue("acme/train", 1, "Out of memory", OOM, "Halve the batch:\n\n```sh\ntrain --batch 8\n```", labels=["gpu"]),
    issue("acme/vision", 2, "cv2 fails to import in Docker", LIBGL, "Install `opencv-python-headless` instead."),
    issue("acme/vision", 3, "灰度图片训练时报错", SHAPE, "先把灰度图片转换成三通道的彩色图片，再送进网络。" * 4),
    issue("acme/train", 4, f"[bold red]Registry[/] {ESCAPES}broken", HOSTILE, f"Use [link=x]it[/link] {ESCAPES}now."),
    issue("acme/train", 5, "Training hangs on two nodes", NCCL, None, state="open"),
    issue("acme/train", 6, "Segmentation fault in the loader", "Segmentation fault", "Set `workers=0`."),
]


def make_home(path, threads=THREADS):
    with KnowledgeBase.open(path, create=True) as base:
        base.add(threads)
        base.build(vectors=False)
    return path


def environment(**changes):
    return {**os.environ, "KB_NO_VECTORS": "1", "LANGUAGE": "en", **changes}


def kb(*arguments, stdin="", env=None, **options):
    """Run the command to its end. It speaks bytes if `stdin` is bytes."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 120, **options}
    encoding = None if isinstance(stdin, bytes) else "utf-8"
    command = [*KB, *map(str, arguments)]
    return subprocess.run(command, input=stdin, encoding=encoding, env=environment(**env or {}), **options)


def here(*arguments, stdin="", env=None, cwd=".", is_terminal=False):
    """As `kb`, in this process, which is far quicker. What the library logs is not shown."""
    data = stdin if isinstance(stdin, bytes) else stdin.encode()
    streams = [io.TextIOWrapper(io.BytesIO(each), encoding="utf-8", write_through=True) for each in (data, b"", b"")]
    streams[1].isatty = lambda: is_terminal
    with (
        patch.multiple(sys, stdin=streams[0], stdout=streams[1], stderr=streams[2]),
        patch.dict(os.environ, environment(**env or {})),
        patch("kb.cli.language._asked"),
        chdir(cwd),
    ):
        code = exit_code([*map(str, arguments)])
    return subprocess.CompletedProcess(arguments, code, *(each.buffer.getvalue().decode() for each in streams[1:]))


def assert_one_sentence(result, *words):
    lines = [line for line in result.stderr.splitlines() if not line.startswith("Home: ")]
    assert result.returncode == 2, result.stderr
    assert len(lines) == 1, result.stderr
    assert all(word in lines[0] for word in words), lines[0]


def imported_by(*arguments):
    """The top-level modules that a command loads."""
    result = kb(*arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0, result.stderr
    return set(re.findall(r"(?m)^import time:.*\| +(\w+)", result.stderr))


def on_terminal(*arguments, columns=80, env=None):
    """What the command shows on a terminal of that width."""
    import termios

    screen, line = os.openpty()
    termios.tcsetwinsize(line, (24, columns))
    command, shown = [*KB, *map(str, arguments)], b""
    env = environment(**{"TERM": "xterm", "NO_COLOR": ""} | (env or {}))
    with subprocess.Popen(command, stdin=line, stdout=line, stderr=line, env=env), os.fdopen(screen, "rb", 0) as output:
        os.close(line)
        try:
            while data := output.read(4096):
                shown += data
        except OSError:  # how Linux ends a pseudo-terminal
            pass
    return shown.decode().replace("\r\n", "\n")


@contextmanager
def served(home, *arguments, env=None):
    """A client of `kb serve` on a free port; its `process` is the server."""
    command = [*KB, "serve", "--home", str(home), "--port", "0", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8", env=environment(**env or {})) as process:
        try:
            said = ""
            while not (found := re.search(r"Serving on (\S+)", said)):
                line = process.stderr.readline()
                assert line, said
                said += line
            with httpx.Client(base_url=found[1], trust_env=False, timeout=60) as client:
                client.process = process
                yield client
        finally:
            process.terminate()


@contextmanager
def bystander(port=0):
    """Another program on loopback. It says yes to everything, and its `requests` lists what it was sent."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            self.server.requests.append(f"{self.command} {self.path} {self.headers}")
            body = b'{"hits": [], "notes": []}'
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
