"""Which repositories a log involves, and the note that names them."""

import json
import shlex

import pytest
from fronts import OOM, THREADS, here, issue

from kb.live.projects import known_packages, projects_in
from kb.sources.trackers.github import Repo

pytest_plugins = ["github_fixtures"]


def traceback(*paths, error="RuntimeError: it broke"):
    frames = [f'  File "{path}", line 7, in step\n    go()' for path in paths]
    return "\n".join(["Traceback (most recent call last):", *frames, error])


SITE = "/opt/env/lib/python3.11/site-packages"
VLLM = traceback("serve.py", f"{SITE}/vllm/engine.py", f"{SITE}/torch/nn/module.py", error=OOM)

LAUNCHER = traceback(
    f"{SITE}/torch/distributed/run.py",
    f"{SITE}/torch/distributed/launcher/api.py",
    error="torch.distributed.elastic.multiprocessing.errors.ChildFailedError:",
)


@pytest.mark.parametrize(
    ("log", "repos"),
    [
        (f"ModuleNotFoundError: No module named 'paddle'\n{LAUNCHER}", ["PaddlePaddle/Paddle"]),
        (VLLM, ["vllm-project/vllm", "pytorch/pytorch"]),
        (json.dumps({"level": "error", "message": VLLM}), ["vllm-project/vllm", "pytorch/pytorch"]),
        (traceback(f"{SITE}/click/core.py", f"{SITE}/keras/layer.py", f"{SITE}/six.py"), ["keras-team/keras"]),
        (traceback(r"C:\Python311\Lib\site-packages\paddleocr\tools\infer.py"), ["PaddlePaddle/PaddleOCR"]),
        (traceback("/work/PaddleDetection-release-2.6/tools/train.py"), ["PaddlePaddle/PaddleDetection"]),
        ("ModuleNotFoundError: No module named 'torchvision.ops'", ["pytorch/vision"]),
        ("jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED", ["jax-ml/jax"]),
        ("terminate called after throwing an instance of 'c10::Error'", ["pytorch/pytorch"]),
        ("用 diffusers 加载模型时卡住", ["huggingface/diffusers"]),
        ("NCCL WARN hipIpcGetMemHandle failed on gfx942", ["ROCm/legacy-rocm-build", "ROCm/TheRock"]),
        ("How do I accelerate loading my datasets?", []),
        (traceback("/usr/lib/python3.11/json/decoder.py", "/work/datasets/load.py"), []),
    ],
)
def test_the_projects_of_a_log(log, repos):
    assert projects_in(log) == repos


def test_an_unlisted_package_is_looked_up_without_being_imported(tmp_path):
    site = tmp_path / "site-packages"
    (info := site / "py_zebra-1.0.dist-info").mkdir(parents=True)
    (site / "zebra.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w')", encoding="utf-8")
    (info / "RECORD").write_text("zebra.py,,\n", encoding="utf-8")
    links = {"Funding": "sponsors/someone", "Homepage": "zoo/site", "Bug Tracker": "zoo/zebra/issues"}
    lines = [f"Project-URL: {label}, https://github.com/{path}" for label, path in links.items()]
    (info / "METADATA").write_text("\n".join(["Metadata-Version: 2.1", "Name: py-zebra", *lines]), encoding="utf-8")
    assert projects_in(traceback(site / "zebra.py")) == ["zoo/zebra"]
    assert projects_in(traceback(site / "zebra.py"), only_listed=True) == []
    assert not (tmp_path / "imported").exists()


def test_a_package_of_this_environment_is_found_by_its_name():
    assert "hypothesis" not in known_packages()
    assert projects_in("hypothesis.errors.InvalidArgumentError: no such strategy") == ["HypothesisWorks/hypothesis"]


def test_the_table_holds_only_repositories():
    assert all(Repo.parse(repo).name == repo for repos in known_packages().values() for repo in repos)


def suggestion(hits):
    return next((note.message for note in hits.notes if note.code == "suggested_repos"), "")


def test_the_suggested_command_works_and_ends_the_suggestion(base, github):
    for name in ("vllm-project/vllm", "pytorch/pytorch"):
        github.repo(name).fill(2)
    command = suggestion(base.search(VLLM)).split("`")[1]
    assert not github.requests
    assert here(*shlex.split(command)[1:]).returncode == 0
    assert set(base.status()["repos"]) == {"vllm-project/vllm", "pytorch/pytorch"}
    assert not suggestion(base.search(VLLM))


def test_only_what_the_home_lacks_is_suggested_and_only_without_a_confident_hit(base):
    held = issue("pytorch/pytorch", 1, "Wrong dtype", "TypeError: mat1 and mat2 must have the same dtype", "Cast it.")
    base.add([held, *THREADS[1:]])
    base.build(vectors=False)
    message = suggestion(base.search(VLLM))
    assert "vllm-project/vllm" in message and "pytorch" not in message
    assert not suggestion(base.search(VLLM, repos=["pytorch/pytorch"]))
    hits = base.search(f"With vllm:\n{held.body}")
    assert hits[0].confident and not suggestion(hits)


def test_the_threads_of_a_live_search_do_not_pass_for_their_repository(base, github):
    github.repo("vllm-project/vllm").add("Port", "OSError: Address already in use").close()
    assert base.search("OSError: Address already in use", live=True)
    assert "vllm-project/vllm" in suggestion(base.search(VLLM))
