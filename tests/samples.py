"""Model-written threads for tests."""

from kb import Comment, Thread


def issue(number, title, body="", answer=None, *, repo="acme/trainer", state="closed", comments=(), **more):
    url = f"https://github.com/{repo}/issues/{number}"
    if answer:
        comments = [
            Comment(id="1", body=answer, author="maintainer", association="MEMBER", url=f"{url}#issuecomment-1"),
            Comment(id="2", body="That fixed it, thanks!", author="asker", url=f"{url}#issuecomment-2"),
        ]
    more.setdefault("created_at", f"2024-01-{number % 28 + 1:02}T00:00:00Z")
    return Thread(url=url, title=title, body=body, state=state, author="asker", comments=comments, **more)


OUT_OF_MEMORY = """Traceback (most recent call last):
  File "/home/a/train.py", line 12, in main
    loss.backward()
RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB (GPU 0; 7.79 GiB total capacity)"""

THREADS = [
    issue(1, "Training stops in the first epoch", OUT_OF_MEMORY, "Set `batch_size: 8` in the config.", labels=["gpu"]),
    issue(
        2,
        "导入时报错",
        "安装之后无法导入：\n```\nImportError: libcudnn.so.8: cannot open shared object file: No such file\n```",
        "需要安装 cuDNN 8，然后执行 `export LD_LIBRARY_PATH=/usr/local/cuda/lib64`。",
        labels=["gpu", "install"],
    ),
    issue(3, "How do I resume training from a checkpoint?", "", "Pass `--resume last.ckpt` to the train command."),
    issue(
        4, "识别竖排文字的效果很差", "图片里的文字是竖着写的，识别结果全是乱的。", "请设置 `use_angle=True` 再运行。"
    ),
    issue(5, "Export hangs", "ValueError: opset 9 lacks the operator grid_sampler", state="open"),
    issue(6, "Dark theme for the dashboard", "The charts are hard to read at night.", repo="acme/board"),
    issue(
        7,
        "Server will not start",
        "OSError: [Errno 98] Address already in use",
        "Another process has the port; start it with `--port 8081`.",
        repo="acme/board",
    ),
    issue(8, "Typo in the tutorial", "The second chapter links to a page that is gone.", repo="acme/board"),
]
