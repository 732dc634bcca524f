"""What leaves the machine: a live query holds only what is public, and a text for the judge no secret."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kb.live.query import wordings
from kb.live.vocabulary import shipped_vocabulary
from kb.text.secrets import without_secrets
from scripts.checks.leaks import all_that_could_be_sent
from scripts.fit.live_vocabulary import Counts, fitted


def leaked(log, private):
    sent = " ".join(all_that_could_be_sent(log)).lower()
    return [text for text in private if text.lower() in sent]


@pytest.mark.parametrize(
    ("error", "private"),
    [
        ("FileNotFoundError: [Errno 2] No such file or directory: '/srv/mei/客户 A/data.csv'", "mei 客户 csv"),
        (r"OSError: Unable to open C:\Users\Li Lei\Big Models\net.pdparams because it is locked", "Lei Models net"),
        ("ValueError: cannot parse 客户名单.xlsx at row 3", "客户 名单"),
        ("ImportError: /opt/acme/lib/libcudnn.so.8: undefined symbol: acmeCreate", "acme"),
        ("ImportError: libledger.so.2: cannot open shared object file", "ledger"),
        ("ImportError: a.so: undefined symbol: _ZN5torch7payroll4loadEv", "payroll"),
        ("ConnectionError: HTTPSConnectionPool(host='models.acme.example', port=443): url: /v1?sig=abc", "acme abc"),
        ("RuntimeError: Connection to gpu-node-17.cluster.local:29500 refused by 10.2.3.4", "gpu cluster 29500 10"),
        ("RuntimeError: NCCL error on host window rank 3: unhandled system error", "window"),
        ("ssh: Could not resolve hostname storage: Name or service not known", "storage"),
        ('OperationalError: FATAL: password authentication failed for user "master"', "master"),
        ("ValueError: invalid literal for int() with base 10: 'open the table'", "open table"),
        ("Could not connect to master", "master"),
        ("ValueError: Unknown customer: Open Source", "Source"),
        ("KeyError: 'account'", "account"),
        ("RuntimeError: Command failed: deploy --region north --name image", "deploy north image"),
        ("OperationalError: syntax error in SELECT salary FROM staff WHERE team = memory", "salary staff memory"),
        ("ValueError: invalid value for the setting mode=production owner=Black Box", "production Black Box"),
        ("ModuleNotFoundError: No module named 'billing.models'", "billing models"),
        ("ImportError: cannot import name 'load_model' from 'scoring'", "scoring"),
        ("AttributeError: 'CustomerOrder' object has no attribute 'discount_rate'", "Customer discount"),
        ("shop.errors.RefundLimitError: the operation is not supported", "shop Refund"),
        ("ValueError: the verification code 4821 is not valid", "4821"),
        ("RuntimeError: 连接服务器 db01.acme.example 失败，密码：swordfish", "db01 acme swordfish"),
        ("why does the export for Northwind Traders crash on android?", "Northwind Traders"),
    ],
)
def test_private_words_stay_behind(error, private):
    assert all_that_could_be_sent(error) and leaked(error, private.split()) == []


@pytest.mark.parametrize(
    "shown",
    [
        "mei@server:~$ ./run",
        "\x1b[01;32mserver@box\x1b[00m:~$ ./run",
        json.dumps({"log": "starting\nserver@box:~$ ./run"}),
        "ｓｅｒｖｅｒ＠box:~$ ./run",
        "server@10.0.0.7's password:",
        "GET http://server.internal:8080/health",
        r"copying to \\SERVER\share",
        "Pool(host='server', port=80)",
        '{"username": "server"}',
        "ssh: connect to host server port 22",
        "waiting on server:29500",
        "Jan  2 14:40:25 server sshd[91]: started",
        "server:812:812 [0] NCCL INFO started",
        r"reading C:\Users\Server",
        "reading /srv/apps/server/a.txt",
    ],
)
def test_a_name_that_the_log_shows_is_withheld_even_from_a_public_phrase(shown):
    error = "RuntimeError: the server is not running"
    assert leaked(error, ["server"])
    assert leaked(f"{shown}\n{error}", ["server", "not running"]) == ["not running"]


def test_a_user_called_like_a_project_is_not_taken_for_it():
    prompt = "keras@box:~$ python /home/keras/run.py\n"
    assert leaked(prompt + "OSError: No space left on device", ["keras", "space"]) == ["space"]
    assert leaked(prompt + "ModuleNotFoundError: No module named 'keras'", ["named 'keras"])


def test_the_word_after_localhost_is_no_name():
    assert leaked("curl: (7) Failed to connect to localhost: Connection refused", ["Connection refused"])


def test_the_folders_of_public_code_withhold_nothing():
    log = "reading /home/mei/env/lib/site-packages/torch/cuda/memory/a.py\nRuntimeError: CUDA out of memory"
    assert leaked(log, ["CUDA out of memory"])


def test_none_of_the_known_leaks(shared_data):
    rows = map(json.loads, (shared_data.parent / "cases/live-leaks.jsonl").read_bytes().splitlines())
    assert [text for row in rows for text in leaked(row["log"], row["must_not_be_sent"])] == []


_SLOTS = [
    "for user '{}'",
    'in table "{}"',
    "with name={}",
    "from /srv/{}/a.txt",
    "by `run {}`",
    "at {}.example",
    "-x {}",
]


@given(
    st.sampled_from(_SLOTS),
    st.sampled_from(sorted(filter(str.isalpha, shipped_vocabulary().commonest | shipped_vocabulary().topics))),
)
def test_no_word_is_common_enough_to_be_sent_as_a_value(slot, word):
    def sent(value):
        return set(
            re.findall(r"\w+", " ".join(all_that_could_be_sent(f"OSError: Permission denied {slot.format(value)}")))
        )

    assert word in sent("zzyzx") or word not in sent(word)


@pytest.mark.parametrize(
    ("error", "kept"),
    [
        ("ModuleNotFoundError: No module named 'paddle.fluid'", "No module named 'paddle.fluid"),
        ("ImportError: /opt/lib/libcudnn.so.8: undefined symbol: _ZN2at4_ops5zerosE", "so.8: undefined symbol: _ZN2"),
        (
            "ImportError: cannot import name 'cached_download' from 'huggingface_hub'",
            "cannot import name 'cached_download",
        ),
        ("AttributeError: 'NoneType' object has no attribute 'shape'", "'NoneType' object has no attribute 'shape"),
        ("PermissionError: [Errno 13] Permission denied: '/srv/a'", "PermissionError: [Errno 13] Permission denied"),
        ("RuntimeError: CUDA error: device-side assert triggered", "CUDA error: device-side assert triggered"),
        ("error[E0308]: mismatched types", "E0308]: mismatched types"),
        ("ValueError: 模型加载失败", "加载失败"),
    ],
)
def test_what_identifies_an_error_is_sent(error, kept):
    assert kept in wordings(error)[0].levels()[0]


def test_a_question_is_sent_as_keywords():
    assert wordings("why does the list not scroll on android")[0].levels() == ["list scroll android", "scroll android"]


def test_the_fit_takes_only_what_many_people_said():
    counts = Counts()
    for number in range(6):
        counts.add_message((f"project {number}", f"author {number}"), "DiskError: no space left in notes.txt")
        counts.add_message((f"project {number}", "one author"), "LedgerError: no payroll left")
    vocabulary = fitted(counts)
    assert (
        "space left" in vocabulary.pairs and vocabulary.names == {"DiskError"} and "no payroll" not in vocabulary.pairs
    )


_BITS = [*"\" \\(\n7'\0`", " OR ", " NOT ", "-x", "repo:a/b", "is:pr", "失败", " not found", "x" * 150, "std::string "]


@given(st.lists(st.sampled_from(_BITS), max_size=30).map("".join))
def test_any_error_stays_plain_words_within_githubs_limits(text):
    for line in wordings(f"ValueError: {text}"):
        for words in (*line.levels(), line.sentence()):
            unquoted = re.sub(r'"[^"\\]+"', "", words).split()
            assert len(words) <= 256
            assert all(re.fullmatch(r"\w[\w.'-]*", word) and word not in ("AND", "OR", "NOT") for word in unquoted)


@pytest.mark.parametrize(
    "line",
    [
        "cannot open postgres://mei:marmalade@db/shop",
        "password:   orange marmalade",
        'settings {"api_key": "marmalade", "retries": 3}',
        "DRIVER=x;PWD={orange marmalade};",
        "Command '['login', '--token', 'marmalade']' failed",
        "mysql -u mei -pmarmalade shop",
        "CREATE USER mei IDENTIFIED BY 'marmalade'",
        "Authorization: Bearer marmalade",
        "-----BEGIN RSA PRIVATE KEY-----\nmarmalade\n-----END RSA PRIVATE KEY-----",
        "mail to marmalade@shop.example bounced",
        "/home/marmalade/run.py",
        "登录失败，密码：marmalade",
    ],
)
def test_a_text_for_the_judge_loses_its_secrets_and_keeps_the_rest(line):
    rest = (
        "\nSyntaxError: Unexpected token: x in torch 2.4.0.1 on gfx1030, eos_token=2, Qwen2VLForConditionalGeneration"
    )
    cleared = without_secrets(line + rest)
    assert "marmalade" not in cleared and cleared.endswith(rest)


def test_this_machines_names_and_secrets_are_cleared(monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "walrus.lab.example")
    monkeypatch.setenv("SERVICE_PASSWORD", "marmalade")
    assert without_secrets("walrus refused marmalade and q7Xw2Lp9Zk4Rv8Tn").count("[redacted]") == 3
