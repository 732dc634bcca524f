import json
import logging

import pytest
from fronts import LIBGL, assert_one_sentence, here, make_home

from kb.cli import app, terminal
from kb.language import say
from kb.text.language import is_chinese

PLAIN = {"LC_ALL": "", "LC_MESSAGES": "", "LANG": "C", "LANGUAGE": ""}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return make_home(tmp_path_factory.mktemp("language"))


@pytest.mark.parametrize(
    ("arguments", "env", "chinese"),
    [
        (["status"], {}, False),
        (["status", "--lang", "zh"], {}, True),
        (["--lang=zh", "status"], {}, True),
        (["--lang", "zh", "status", "--lang", "en"], {}, False),
        (["status"], {"KB_LANG": "zh-CN"}, True),
        (["status", "--lang", "en"], {"KB_LANG": "zh"}, False),
        (["status"], {"LANG": "zh_CN.UTF-8"}, True),
        (["status"], {"LANG": "zh_CN.UTF-8", "LC_ALL": "C"}, False),
        (["status"], {"LANG": "zh_TW.UTF-8", "KB_LANG": "en"}, False),
        (["status"], {"LANG": "en_US.UTF-8", "LANGUAGE": "zh_CN:en"}, True),
        (["status"], {"LANG": "de_DE.UTF-8"}, False),
    ],
)
def test_the_flag_beats_the_variable_which_beats_the_locale(home, arguments, env, chinese):
    shown = here(*arguments, "--home", home, env=PLAIN | env).stdout
    assert shown.startswith("知识库" if chinese else "Home")


@pytest.mark.parametrize("command", [["search", LIBGL], ["show", "acme/vision#2"]])
def test_json_is_english_unless_a_language_is_asked_for(home, command):
    def reason(*flags, **env):
        values = json.loads(here(*command, "--json", "--home", home, *flags, env=PLAIN | env).stdout)
        return values.get("hits", [values])[0]["answer"]["evidence"]

    assert reason(LANG="zh_CN.UTF-8").isascii()
    assert not reason("--lang", "zh").isascii()
    assert reason(KB_LANG="zh") == reason("--lang", "zh")


def test_hits_are_told_in_chinese_and_the_issues_own_words_stay(home):
    shown = here("search", LIBGL, "--full", "--lang", "zh", "--home", home).stdout
    assert all(part in shown for part in ["搜索的报错", "可能管用", "已采纳的解答", "cv2 fails to import in Docker"])


@pytest.mark.parametrize("command", [[], *([name] for name in app.commands)])
def test_help_is_in_both_languages(command):
    assert here(*command, "-h").stdout.startswith(" ".join(["Usage: kb", *command]))
    assert is_chinese(here(*command, "--help", "--lang", "zh").stdout.splitlines()[2])


@pytest.mark.parametrize(
    ("arguments", "english", "chinese"),
    [
        (["serch"], "did you mean `search`", "没有 'serch' 这个命令"),
        (["KeyError: boom"], "put `search` before it", "加上 `search`"),
        (["status", "--json=1"], "--json takes no value", "--json 不带值"),
        (["tune", "--home", "mistyped"], "no kb home", "--home"),
        (["status", "--jsn"], "did you mean `--json`", "没有 '--jsn' 这个选项"),
        (["show"], "ID is missing", "缺少 ID"),
        (["pack"], "--output is missing", "缺少 --output"),
        (["show", "a", "b"], "no place for 'b'", "多了参数 'b'"),
        (["export", "--repo"], "--repo needs a value", "--repo 需要一个值"),
        (["sync", "--limit", "few"], "--limit needs a whole number", "--limit 需要一个整数"),
        (["sync", "--limit", "0"], "--limit cannot be 0", "--limit 不能是 0"),
        (["search", "--file", "no-such.log"], "Cannot read", "无法读取"),
    ],
)
def test_a_mistake_is_named_in_both_languages(arguments, english, chinese):
    assert_one_sentence(here(*arguments), english)
    assert_one_sentence(here(arguments[0], "--lang", "zh", *arguments[1:]), chinese)


def test_an_unknown_language_is_refused():
    assert_one_sentence(here("status", "--lang", "fr"), "zh and en", "'fr'")


def test_what_the_library_logs_is_translated(monkeypatch, capsys):
    monkeypatch.setattr("kb.cli.language._asked", "zh")
    for message, values in [(say("No match."), ()), ("%s 100%%", (say("No match."),))]:
        terminal._LogLines().emit(logging.makeLogRecord({"msg": message, "args": values, "levelno": logging.INFO}))
    assert capsys.readouterr().err == "没有匹配的结果。\n没有匹配的结果。 100%\n"
