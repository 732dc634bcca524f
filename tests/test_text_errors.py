"""Finding the error in a noisy log. All logs here are model-written."""

import json

import pytest

from kb.text.errors import Strength, find_codes
from kb.text.logs import MAX_CHARS, excerpt
from kb.text.report import read_errors, read_query, read_report
from kb.text.scorer import Scorer
from kb.text.vocabulary import shipped_vocabulary, total

NOISE = "epoch 3 step 120 loss: 0.4412 top1 error: 0.3312\nsaving to out/ckpt\n"
TRACEBACK = """Traceback (most recent call last):
  File "/srv/job/run.py", line 9, in main
    raise ValueError(message)
"""

LOGS = {
    "python": (TRACEBACK + "ValueError: bad shape", "ValueError: bad shape"),
    "chained": (
        f"{TRACEBACK}KeyError: 'a'\n\nDuring handling of the above exception, another exception occurred:\n\n"
        f"{TRACEBACK}LookupError: no such layer",
        "LookupError: no such layer",
    ),
    "launcher's wrapper": (
        f"{TRACEBACK}IndexError: list is short\ntorch.distributed.elastic.errors.ChildFailedError:\ntrain.py FAILED",
        "IndexError: list is short",
    ),
    "message on the next line": (TRACEBACK + "RuntimeError:\nweights are missing", "RuntimeError: weights are missing"),
    "no message": (TRACEBACK + "AssertionError", "AssertionError"),
    "module's exception": (
        TRACEBACK + "socket.gaierror: [Errno -2] Name unknown",
        "socket.gaierror: [Errno -2] Name unknown",
    ),
    "glog": (
        "I0101 10:00:00.000001 77 net.cc:10] starting\nF0101 10:00:01.000001 77 conv.cu:81] Check failed: n > 0\n"
        "*** Check failure stack trace: ***\n    @ 0x7f00aa11bb22 google::LogMessage::Fail()",
        "Check failed: n > 0",
    ),
    "c++": (
        "terminate called after throwing an instance of 'std::bad_alloc'\n  what():  std::bad_alloc\nAborted",
        "what(): std::bad_alloc",
    ),
    "paddle": (
        "C++ Traceback (most recent call last):\n0   paddle::Op::Run(int)\n------\nError Message Summary:\n------\n"
        "InvalidArgumentError: dims differ (at /paddle/ops/add.cc:33)\n  [Hint: Expected a == b.]",
        "InvalidArgumentError: dims differ",
    ),
    "nccl": ("node1:101:202 [0] NCCL WARN Connect to peer failed", "NCCL WARN Connect to peer failed"),
    "cudnn": ("conv returned CUDNN_STATUS_NOT_INITIALIZED", "conv returned CUDNN_STATUS_NOT_INITIALIZED"),
    "signal": ("run.sh: line 3: 4242 Segmentation fault (core dumped)", "Segmentation fault (core dumped)"),
    "exit code": ("Process finished with exit code -1073741819 (0xC0000005)",) * 2,
    "chinese": ("run.sh: 行 3: 4242 段錯誤（核心已轉儲）", "段错误(核心已转储)"),
    "prefix on each line": (
        "".join(f"2024-03-01T10:00:00.123Z [rank3]: {line}\n" for line in f"{TRACEBACK}OSError: gone".split("\n")),
        "OSError: gone",
    ),
    "colours": ("\x1b[1;31mTypeError\x1b[0m: not callable", "TypeError: not callable"),
    "java": (
        'Exception in thread "main" java.lang.IllegalStateException: outer\n\tat a.B.run(B.java:4)\n'
        "Caused by: java.io.IOException: inner\n\tat a.C.read(C.java:9)",
        "java.io.IOException: inner",
    ),
    "go": (
        "panic: assignment to entry in nil map\n\ngoroutine 1 [running]:\nmain.main()",
        "panic: assignment to entry in nil map",
    ),
    "rust": ("thread 'main' panicked at src/main.rs:2:5:\nno config found", "panicked at main.rs: no config found"),
    "node": ("Error: Cannot find module 'x'\n    at load (node:internal/loader:10:3)", "Error: Cannot find module 'x'"),
    "compiler, first of two": (
        "a.cc:3:1: error: 'foo' was not declared\na.cc:9:1: error: expected ';'\nmake: *** [all] Error 1",
        "error: 'foo' was not declared",
    ),
    "pip": ("Collecting x\nERROR: No matching distribution found for x", "No matching distribution found for x"),
    "cleanup at exit": (
        f"{TRACEBACK}OSError: the index is locked\nException ignored in: <function Reader.__del__ at 0x7f00aa11bb22>\n"
        f"{TRACEBACK}AttributeError: 'Reader' object has no attribute 'handle'",
        "OSError: the index is locked",
    ),
    "suppressed": (
        "java.lang.ArithmeticException: rate is zero\n\tat a.B.run(B.java:4)\n"
        "\tSuppressed: java.io.IOException: socket is closed\n\t\tat a.C.close(C.java:9)",
        "java.lang.ArithmeticException: rate is zero",
    ),
    "echoed warning": (
        "lib.py:3: UserWarning: the cache is old\n  warnings.warn('error: the cache is old')\nKeyError: 0",
        "KeyError: 0",
    ),
    "none in the message": (TRACEBACK + "ValueError: None is no colour", "ValueError: None is no colour"),
    "exception without the word": (
        TRACEBACK + "shop.models.OutOfStock: item 12 is sold out",
        "shop.models.OutOfStock: item 12 is sold out",
    ),
    "cmake": (
        "CMake Error at CMakeLists.txt:7 (message):\n  A Fortran compiler is needed\n\n-- Configuring incomplete",
        "CMake Error at CMakeLists.txt (message): A Fortran compiler is needed",
    ),
    "gradle": (
        "FAILURE: Build failed with an exception.\n* What went wrong:\nExecution failed for task ':web:jar'.\n"
        "> Entry LICENSE is a duplicate but no duplicate handling strategy has been set.\nBUILD FAILED in 3s",
        "Entry LICENSE is a duplicate but no duplicate handling strategy has been set.",
    ),
    "one-line chain": (
        "System.AggregateException: One or more errors occurred. ---> System.TimeoutException: The queue is silent.",
        "System.TimeoutException: The queue is silent.",
    ),
    "go build": (
        "# example.org/app\n./db.go:9:2: undefined: pool.Take\nmake: *** [all] Error 1",
        "undefined: pool.Take",
    ),
    "shell": ("sh: 1: rollup: not found\nnpm error code 127", "sh: 1: rollup: not found"),
    "docker": (
        "#7 3.120 E: Unable to locate package libfrob\n"
        '#7 ERROR: process "/bin/sh -c apt-get install libfrob" did not complete successfully: exit code: 100',
        "Unable to locate package libfrob",
    ),
    "kernel": (
        "[   12.000100] usb 1-1: new device\n[   14.100200] BUG: unable to handle kernel paging request",
        "BUG: unable to handle kernel paging request",
    ),
    "logcat": ("03-01 10:00:00.123  811  811 E Camera: cannot open the lens", "cannot open the lens"),
    "logger's level": ("10:00:01 INFO ready\n10:00:02 ERROR the licence has expired", "the licence has expired"),
    "logfmt": ('level=info msg=ready\nlevel=error msg="volume is not mounted"', "volume is not mounted"),
    "chinese program": ("2024-01-01 10:00:00 ERROR 找不到字体文件\n程序异常退出", "找不到字体文件"),
    "cleanup after a bare exception": (
        f"{TRACEBACK}NotImplementedError\nException ignored in: <function Job.__del__ at 0x7f00aa11bb22>\n"
        f"{TRACEBACK}AttributeError: 'Job' object has no attribute 'pool'",
        "NotImplementedError",
    ),
    "a bare class ends a traceback": (TRACEBACK + "queue.Full", "queue.Full"),
    "cmake's second heading": (
        "CMake Error at CMakeLists.txt:4 (add_library):\n  Cannot find source file:\n\n    lost.cc",
        "CMake Error at CMakeLists.txt (add_library): Cannot find source file: lost.cc",
    ),
    "gradle's reason in harmless words": (
        "FAILURE: Build failed with an exception.\n* What went wrong:\nA problem occurred configuring project ':a'.\n"
        "> Set ndkVersion in the module's build file.",
        "Set ndkVersion in the module's build file.",
    ),
    "go test": ("--- FAIL: TestAdd (0.00s)\n    add_test.go:9: got 2, want 3\nFAIL", "got 2, want 3"),
    "powershell": (
        "Remove-Item : Cannot find path 'out' because it does not exist.\n"
        "    + CategoryInfo          : ObjectNotFound: (out:String) [Remove-Item], ItemNotFoundException",
        "Remove-Item : Cannot find path 'out' because it does not exist.",
    ),
    "the speaker's name": ("rocFFT error: the plan is too large",) * 2,
    "nested reasons": (
        "* What went wrong:\nCould not determine the dependencies of task ':web:jar'.\n> Could not resolve a.b:c:1.2.\n"
        "  Required by:\n      project :web\n   > Could not HEAD 'https://m.example/c.pom'.\n      > Read timed out",
        "Read timed out",
    ),
    "a labelled reason": (
        "ncclInternalError: Internal check failed.\nLast error:\nDuplicate GPU detected on one bus",
        "Duplicate GPU detected on one bus",
    ),
    "numbered reasons": (
        "Error: the import stopped\n\nCaused by:\n    0: could not open the ledger\n    1: Too many open files",
        "Too many open files",
    ),
    "a tree of reasons": (
        "error: Failed to fetch the index\n  ├─▶ the request was not sent\n  ╰─▶ dns error: no such host",
        "dns error: no such host",
    ),
    "a detail stays with its error": (
        "dyld: Library not loaded: libpq.5.dylib\n  Reason: image not found",
        "dyld: Library not loaded: libpq.5.dylib Reason: image not found",
    ),
    "a command's own output": (
        "HookError: the install hook of shop failed\nstdout:\nstderr: wget: unable to resolve host address",
        "wget: unable to resolve host address",
    ),
    "fatal beats error": (
        "[9:0301/100000.100:ERROR:audio.cc(12)] Failed to open the mixer\n"
        "[9:0301/100000.900:FATAL:zygote.cc(80)] No usable sandbox!\nAborted (core dumped)",
        "No usable sandbox!",
    ),
    "a staircase of headings": (
        "Error: the plugin failed to load:\n unable to open 'geo.so':\n  libproj.so.9: cannot open shared object file",
        "libproj.so.9: cannot open shared object file",
    ),
    "another system's error": (
        'Error: M2041\nThe migration was not applied.\nDatabase error:\nERROR: relation "carts" already exists',
        'relation "carts" already exists',
    ),
    "a type with its place": (
        "Exception Type: NoMatch at /cart/\nException Value: no such view",
        "NoMatch: no such view",
    ),
    "a table": ("| Exception | IOException |\n| Message | the disk is gone |", "IOException: the disk is gone"),
    "a coded line": (
        "RuntimeError: Sync of the stream failed, see the message below.\n-----\nEE9001: The stream was destroyed.",
        "EE9001: The stream was destroyed.",
    ),
    "labelled fields": (
        "- **Exception Type:** ZeroDivisionError\n- **Exception Message:** the scale is zero",
        "ZeroDivisionError: the scale is zero",
    ),
    "fields in Chinese": ("异常信息：库存不足\n异常类型：StockException", "StockException: 库存不足"),
    "an event's chain": (
        json.dumps(
            {
                "exception": {
                    "values": [{"type": "SeatTaken", "value": "row 4 is gone"}, {"type": "Abort", "value": "no"}]
                }
            },
            indent=2,
        ),
        "SeatTaken: row 4 is gone",
    ),
    "a function's result": (
        json.dumps({"errorMessage": "the handler is missing", "errorType": "Runtime.HandlerNotFound"}),
        "Runtime.HandlerNotFound: the handler is missing",
    ),
    "a corrected error": (
        "[ 10.000100] ata2: link reset failed, giving up\n[ 90.000100] pcieport: PCIe Bus Error: severity=Corrected",
        "ata2: link reset failed, giving up",
    ),
    "registers": (
        "[ 10.000100] gpu: Warp Exception on SM 1: Illegal Opcode\n[ 10.000200] gpu: Exception: a=0x1f b=0x20 c=0x3",
        "gpu: Warp Exception on SM 1: Illegal Opcode",
    ),
    "within a sentence": (
        "运行时报错ModuleNotFoundError: No module named 'cv2'",
        "ModuleNotFoundError: No module named 'cv2'",
    ),
}


@pytest.mark.parametrize("fence", ["", "```"])
@pytest.mark.parametrize("kind", LOGS)
def test_the_error_is_found(kind, fence):
    log, error = LOGS[kind]
    assert read_report("It broke", f"I ran the demo.\n{fence}\n{NOISE}{log}\n{fence}\nAny ideas?").errors[0] == error


def test_code_and_measurements_are_no_errors():
    code = "try:\n    run()\nexcept ValueError:\n    raise RuntimeError('x')\n"
    assert read_report("", NOISE + code).errors == []


def test_a_listing_of_devices_is_no_error():
    listing = "ROCk module version 6.7.0 is loaded\nCompute Unit: 12\nSIMDs per CU: 0\nShader Engines: 0\n"
    assert read_report("Training is slow", listing).errors == []


def test_a_warning_ranks_below_the_error():
    log = "KeyError: 'a'\nlib.py:3: UserWarning: this failed softly"
    report = read_report("", log)
    assert read_errors(log, report.certainty - 0.01) == report.errors
    assert read_errors(log, report.certainty + 0.01) == []
    assert report.errors == ["KeyError: 'a'", "UserWarning: this failed softly"]
    assert report.strength == Strength.CAUSE


@pytest.mark.parametrize(
    ("line", "frame"),
    [
        ('File "C:\\job\\run.py", line 9, in main', "run.py main"),
        ("at a.B.run(B.java:4)", "a.B.run B.java"),
        ("at load (/app/lib/loader.js:10:3)", "load loader.js"),
        ("@ 0x7f00aa11bb22 google::LogMessage::Fail()", "google::LogMessage::Fail"),
        ("3   paddle::Op::Run(int)", "paddle::Op::Run"),
        ("4: 0x55d0aa11bb22 - core::panicking::panic", "core::panicking::panic"),
        ("at Shop.Cart.Add(String name, Int32 count) in C:\\a\\Cart.cs:line 9", "Shop.Cart.Add"),
        ("#01 pc 0004a1b8  /system/lib/libart.so (art::Run+12)", "libart.so art::Run"),
        ("[   14.100200]  ? ext4_lookup+0x1a/0x90 [ext4]", "ext4_lookup"),
        ("net/http.(*conn).serve(0xc000012345)", "http.(*conn).serve"),
    ],
)
def test_frames(line, frame):
    assert read_report("", line).frames == [frame]


def test_frames_come_innermost_first_in_either_order_of_printing():
    python = f'{TRACEBACK}  File "/srv/job/io.py", line 2, in load\n    open(path)\nOSError: gone'
    java = "java.io.IOException: gone\n\tat a.Io.load(Io.java:2)\n\tat a.Run.main(Run.java:9)"
    assert read_report("", python).frames == ["io.py load", "run.py main"]
    assert read_report("", java).frames == ["a.Io.load Io.java", "a.Run.main Run.java"]


def test_a_wrapper_is_no_error_beside_a_cause_and_a_weak_one_alone():
    wrapper = "subprocess.CalledProcessError: Command '['make', 'docs']' returned non-zero exit status 2."
    assert read_query(f"doc.c:1:1: error: stray byte\n{TRACEBACK}{wrapper}").errors == ["error: stray byte"]
    alone = read_query(TRACEBACK + wrapper)
    assert (alone.errors_as_written, alone.strength) == ([wrapper], Strength.WEAK)


def test_a_warning_alone_is_searched_for_as_a_weak_error():
    report = read_query("app.py:3: DeprecationWarning: the old reader goes soon")
    assert (report.errors, report.strength) == (["DeprecationWarning: the old reader goes soon"], Strength.WEAK)


def test_a_score_does_not_depend_on_the_order_of_a_set_of_words():
    weights = {"a": 0.1, "b": 0.2, "c": 0.3}
    assert total(weights, "abc") == total(weights, "cba")


def test_the_wrappers_of_a_chain_follow_its_cause_from_the_inside_out():
    errors = read_query("Error: no report\n\nCaused by:\n  0: cannot read the sheet\n  1: bad zip header").errors
    assert errors == ["bad zip header", "cannot read the sheet", "Error: no report"]


def test_a_long_report_is_embedded_in_passages_and_a_short_one_is_not():
    filler = [f"In step {name} we looked through the settings and found nothing odd." for name in "abcdefghijkl"]
    report = read_report("Odd", " ".join([*filler, "In the end the fan turned out to stop whenever the lid was shut."]))
    assert "lid was shut" in report.passages()[-1] and "step a " not in "".join(report.passages())
    assert read_report("Odd", " ".join(filler[:6])).passages() == []


def test_the_shared_cases_which_the_fit_never_reads(shared_data):
    cases = map(json.loads, (shared_data.parent / "cases/logs.jsonl").read_text(encoding="utf-8").splitlines())
    right = [case["expect"] in "".join(read_query(case["text"]).errors_as_written[:1]) for case in cases]
    assert sum(right) >= 0.95 * len(right)


def test_codes():
    assert find_codes("OSError: [Errno 28] after SIGSEGV, E0308") == ["oserror", "errno 28", "sigsegv", "e0308"]
    assert find_codes("训练时段错误") == find_codes("it ends in a segmentation fault") == ["sigsegv"]


def test_templates_and_images_go_and_content_stays():
    body = (
        "<!-- Say what happened -->\n### Describe the bug\n- [x] I searched\n![shot](http://a/b.png)\nThe menu is gone."
    )
    report = read_report("Menu", body)
    assert (report.prose, report.code) == (["The menu is gone."], [])


def test_a_query_has_a_title_only_if_its_first_line_stands_alone():
    assert read_query("Crash on save\n\nIt dies.").title == "Crash on save"
    assert read_query(f"{TRACEBACK}OSError: gone").title == ""


def test_the_error_leads_the_embedded_text():
    report = read_report("It broke", "Some words come first here.\n" + NOISE * 50 + "OSError: gone")
    assert report.condensed().startswith("It broke\nOSError: gone\nSome words")


@pytest.mark.slow
@pytest.mark.parametrize("place", [0.0, 0.4, 1.0])
def test_an_error_anywhere_in_a_huge_log_is_kept(place):
    lines = [f"step {step} loss {step / 7:.5f} error: 0.{step}" for step in range(10_000)]
    lines.insert(int(place * len(lines)), f"{TRACEBACK}FloatingPointError: loss is NaN")
    cut = excerpt("\n".join(lines))
    assert len(cut) <= MAX_CHARS
    report = read_query(cut)
    assert (report.errors, report.frames) == (["FloatingPointError: loss is NaN"], ["run.py main"])


@pytest.mark.slow
def test_the_fit_learns_from_our_own_logs(monkeypatch):
    from scripts.fit import error_examples
    from scripts.fit import errors as fit_errors

    logs = error_examples.own_data(with_hindsight=True).logs
    held_out = logs[::5]
    vocabularies = [shipped_vocabulary()] * fit_errors.FOLDS
    weights = fit_errors.fit_weights([log for log in logs if log not in held_out], vocabularies)

    def right(weights):
        reports = [read_query(log.text, Scorer(shipped_vocabulary(), weights)) for log in held_out]
        firsts = ["".join(report.errors_as_written[:1]) for report in reports]
        return sum(error_examples.is_right(first, log.errors) for first, log in zip(firsts, held_out, strict=True))

    assert right(weights) > 0.7 * len(held_out) > right({bag: {} for bag in weights})
