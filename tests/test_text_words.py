"""Normalising and cutting text."""

import os
import random
import signal
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kb import KbError
from kb.indexing.terms import Kind, TermCollector, hashed
from kb.text import jieba_words
from kb.text.jieba_words import cut_chinese
from kb.text.language import han_runs, is_chinese
from kb.text.normalise import PREFIXES, RULES, fold, normalise, plain, split_prefix
from kb.text.report import Report, read_query
from kb.text.words import Splitter

NORMALISED = {
    "url": ("cannot get https://host.example/a/b/model.tar now", "cannot get model.tar now"),
    "raised_at": ("dims differ (at /src/add.cc:33)", "dims differ"),
    "folders": ("open /home/a/data/x.bin or C:\\data\\y.bin, and/or", "open x.bin or y.bin, and/or"),
    "bus_address": ("card 0000:c6:00.0 needs gradle:3.2.1", "card needs gradle:3.2.1"),
    "line_number": ("a.cc:3:14: bad", "a.cc: bad"),
    "time": ("died 2024-03-01 10:00:00,123 here", "died here"),
    "address": ("地址0x7ffe1234处 status 0xC0000005", "地址 处 status 0xC0000005"),
    "uuid": ("job 123e4567-e89b-12d3-a456-426614174000 lost", "job lost"),
    "hash": ("commit 9fceb02d0ae5 broke E0308", "commit broke E0308"),
    "process": ("sent by PID 4242 with code 139", "sent by with code 139"),
    "gpu_thread": ("block: [1,0,0], thread: [2,0,0] Assertion", "Assertion"),
    "amount": ("wanted 20.00 MiB with torch 2.1.0", "wanted with torch 2.1.0"),
}
PREFIXED = {
    "pytest": "ERROR    shop.cart:test_cart.py:31 ",
    "valgrind": "==4411== ",
    "spring": "2024-03-01 10:00:00.123 ERROR 4411 --- [shop] [    main] o.s.b.Application    : ",
    "logger": "2024-03-01 10:00:00.123 | ERROR    | app.main:load:33 - ",
    "process": "[ERROR] GE(1234,python3):2024-03-01-10:00:00.123.456 [task.cc:12]1234 ",
    "glog": "W0101 10:00:00.000001  77 net.cc:10] ",
    "glog_in_brackets": "[E412 10:02:11.101202303 Group.cpp:607] ",
    "chromium": "[77:0301/100000.123:ERROR:bus.cc(407)] ",
    "syslog": "Mar  1 10:00:00 desk kernel: ",
    "logcat": "03-01 10:00:00.418 293 293 E Runtime: \t",
    "uptime": "[   57.129281] ",
    "device": "NCCL 0000:c6:00.0: ",
    "level_and_time": "warn 10:00:00.123: ",
    "build_step": "##[error]",
    "time": "[2024-03-01 10:00:00,123] ",
    "long_time": "Fri Mar  1 10:00:00 2024",
    "rank": "[1,9]<stderr>:",
    "nccl": "node1:101:202 [0] ",
    "level_in_brackets": "[ WARNING] ",
    "level": "INFO:root:",
    "source_place": "[train.py: 88]: ",
    "android": "E/Runtime( 123): ",
    "container": "web_1  | ",
    "quote": "> ",
}


@pytest.mark.parametrize("rule", RULES)
def test_each_rule(rule):
    text, expected = NORMALISED[rule]
    assert normalise(text) == expected


@pytest.mark.parametrize("kind", PREFIXES)
def test_each_prefix(kind):
    assert split_prefix(PREFIXED[kind] + "NCCL: up")[0] == "NCCL: up"


def test_folding():
    assert fold("ＣＵＤＡ　記憶體不足：１２") == "CUDA 记忆体不足:12"
    assert plain("\x1b[31ma\x1b[0m\r\nb\x00") == "a\nb"


def test_identifiers_are_indexed_whole_and_in_parts():
    words, forms = Splitter().split("torch.batch_norm getDeviceCount")
    assert words == ["torch", "batch", "norm", "get", "devic", "count"]
    assert {"torch.batch_norm", "batch_norm", "getdevicecount"} <= set(forms)


@pytest.mark.slow
@pytest.mark.parametrize("tokenizer", ["rjieba", "jieba"])
def test_chinese_is_cut_into_words_apart_from_latin(tokenizer):
    assert Splitter(tokenizer).split("安装mmcv之后模型训练失败")[0] == ["安装", "mmcv", "之后", "模型", "训练", "失败"]


def test_part_of_the_dictionary_cuts_as_the_whole_does():
    import rjieba

    entries = Path(find_spec("jieba").origin).with_name("dict.txt").read_text(encoding="utf-8").split()
    words, chance = han_runs(" ".join(entries[::3])), random.Random(0)
    # The first and last words in order, two that are out of order, and characters that start no word.
    runs = ["一一", words[-1], "高富帅", "高姓大名", "㐀鿿"]
    runs += ["".join(word[: chance.randint(1, 4)] for word in chance.choices(words, k=5)) for _ in range(500)]
    assert list(map(cut_chinese, runs)) == list(map(rjieba.cut, runs))


def test_pairs_that_start_no_word_are_not_remembered():
    cutter, run = jieba_words._Cutter(), "".join(map(chr, range(0x3400, 0x3500)))
    assert "".join(cutter.cut(run)) == run and not cutter._added


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_cuts_chinese_although_a_thread_was_cutting_at_the_fork():
    with jieba_words._shared_cutter()._lock:
        if (child := os.fork()) == 0:
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL), signal.alarm(20)
                os._exit(cut_chinese("模型训练") != ["模型", "训练"])
            finally:
                os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.slow
def test_a_user_dictionary_is_used_and_named(tmp_path):
    words = tmp_path / "words.txt"
    words.write_text("\ufeff动转静图 100000\r\n", encoding="utf-8")
    splitter = Splitter("jieba", words)
    assert "动转静图" in splitter.split("使用动转静图失败")[0]
    assert splitter.name.startswith("jieba+")
    with pytest.raises(KbError, match="needs tokenizer"):
        Splitter("rjieba", words)


def test_each_word_of_a_long_post_counts_as_often_as_it_stands():
    collector = TermCollector(Splitter())
    collector.add_thread(Report(prose=["zebra", *["it stops"] * 500, "yak"]))
    terms, _, counts = collector.finish()
    assert counts[terms.searchsorted(hashed(Kind.WORD, ["zebra", "yak"]))].tolist() == [1, 1]
    assert set(hashed(Kind.WORD, ["zebra", "yak"])) <= set(terms)


def test_one_chinese_sentence_makes_a_log_chinese():
    assert is_chinese("RuntimeError: out of memory\n" * 50 + "请问这个问题怎么解决")
    assert not is_chinese("The button says 确定 and nothing happens when I press it twice")


PIECES = ["Error:", "```", "\n", "\r", " ", "<!--", "-->", 'File "', "at ", "0x1f2e3d", "/", "\\", "[", "]", "段错误"]
PIECES += ["\x1b[", "10:00:00", "\ud800", "＃", "panicked at", "![", "](", "ERROR", "- [x]", "(", ")", "\x85", "İ"]


@pytest.mark.slow
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=40).map("".join))
def test_any_text_reads_the_same_with_other_line_ends_and_colours(text):
    text = plain(plain(text))
    report = read_query(text)
    assert read_query("\x1b[0m" + text.replace("\n", "\r\n")) == report
    assert len(report.errors) == len(report.errors_as_written)
    assert all(Splitter().split(report.condensed())[0])
