import pytest
from hypothesis import given
from hypothesis import strategies as st

from kb.text.machine import this_machine
from kb.text.setup import Setup, compare, read_setup, without_setup


@pytest.mark.parametrize(
    ("text", "card", "architecture"),
    [
        ("AMD Radeon RX 6600", "RX 6600", "gfx1032"),
        ("my 6700xt hangs", "RX 6700 XT", "gfx1031"),
        ("RX9070XT", "RX 9070 XT", "gfx1201"),
        ("Instinct MI300X", "MI300X", "gfx942"),
        ("Radeon(TM) 8060S Graphics", "Radeon 8060S", "gfx1151"),
        ("it crashes on a 4090 here", "RTX 4090", "sm_89"),
        ("8xA100-SXM4-80GB", "A100", "sm_80"),
        ("Tesla T4, 16 GB", "T4", "sm_75"),
        ("在昇腾910B上报错", "Ascend 910B", "ascend910b"),
        ("soc is Ascend310P3", "Ascend 310P", "ascend310p"),
        ("a Navi 31 board", None, "gfx1100"),
        ("Strix Halo", None, "gfx1151"),
        ("Ryzen 7 7840HS w/ Radeon 780M, and an RX 7600", "RX 7600", "gfx1102"),
        ("no library for gfx1103, only for these targets: gfx900, gfx906, gfx1030", None, "gfx1103"),
    ],
)
def test_a_card_is_known_however_it_is_written(text, card, architecture):
    setup = read_setup(text)
    assert (setup.cards, setup.architectures) == ((card,) if card else (), (architecture,))


@pytest.mark.parametrize(
    "text",
    [
        'File "a.py", line 4090, in run',
        "see main.cc#L40 and template <class T4> at 0xa100",
        "request 7157-46fe-a800-084e964f on an AMD A10-7850K",
        "Ryzen 5 7600 with port 6600",
        "-gencode arch=compute_70,code=sm_70 -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90",
        "| MI100 | yes |\n| MI250 | yes |\n| MI300X | yes |\n| RX 6800 | no |",
        "OS (e.g., Ubuntu 16.04): <!-- Windows 10? -->",
        "at android.view.View in x86_64-linux-gnu with std::ios",
    ],
)
def test_other_numbers_lists_and_hints_are_nobodys_setup(text):
    assert not read_setup(text)


def test_a_form_counts_and_a_package_list_does_not():
    packages = "\n".join(f"{name} 3.1.6" for name in ["attrs", "click", "idna", "jinja2", "six", "tqdm", "widget"])
    form = "### System\n\nLinux, Ubuntu 22.04.4 LTS\n\n### GPU\n\nRX 7900 XTX\n\n### ROCm Version\n\nROCm 6.2.4"
    names = read_setup(f"widget fails to load\n{form}\n\n{packages}").names()
    assert names == ("RX 7900 XTX", "Ubuntu 22.04", "rocm 6.2.4", "widget 3.1.6")
    assert read_setup("Driver Version: 535.104.05 under win11 and WSL2").names() == (
        "Windows 11",
        "WSL",
        "driver 535.104.05",
    )


@pytest.mark.parametrize(
    ("theirs", "set_features"),
    [
        ("nothing", set()),
        ("RX 6600", {"same_architecture", "same_family"}),
        ("RX 6800 on Fedora 40", {"same_family", "other_architecture", "same_system"}),
        ("RTX 3060, Windows", {"other_architecture", "other_system"}),
        ("ROCm 5.7", {"version_closeness"}),
    ],
)
def test_setups_are_compared_on_what_both_name(theirs, set_features):
    comparison = compare(read_setup("RX 6600, Ubuntu 24.04, ROCm 6.2"), read_setup(theirs))
    assert {name for name, value in comparison._asdict().items() if value} == set_features


@pytest.mark.parametrize(
    ("text", "rest"),
    [
        ("kernel launch failed on my RX 6600 with ROCm 6.2", "kernel launch failed"),
        ("MI300X: kernel launch failed\nOS: Ubuntu 22.04", "kernel launch failed"),
        ("我的显卡是4090\n启动时报错", "启动时报错"),
        ("no library for gfx1103", None),
        ("安卓上图片不显示", None),
        ("RX 6600", None),
    ],
)
def test_the_setup_is_kept_out_of_a_query_unless_it_is_the_subject(text, rest):
    assert without_setup(text) == (rest or text)


def test_this_machine_is_one_line_that_reads_back(tmp_path):
    files = {
        "etc/os-release": 'PRETTY_NAME="Ubuntu 24.04.1 LTS (built for alice)"',
        "opt/rocm/.info/version": "6.2.4-139",
        "sys/class/kfd/kfd/topology/nodes/0/properties": "gfx_target_version 0",
        "sys/class/kfd/kfd/topology/nodes/1/properties": "gfx_target_version 90010",
        "proc/driver/nvidia/gpus/0/information": "Model: \t NVIDIA GeForce RTX 4090\nGPU UUID: GPU-12ab",
        "sys/module/nvidia/version": "550.54.14",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    line = this_machine(tmp_path)
    assert line == "Set-up: RTX 4090, Ubuntu 24.04, driver 550.54.14, ROCm 6.2.4, gfx90a"
    assert read_setup(line).architectures == ("sm_89", "gfx90a")
    log = "[ 1.25] it fails\n" * 300
    assert without_setup(log + line) == log.strip()
    assert "rocm 6.2.4" in read_setup(log + line).versions


PIECES = ["RX", "6600", "xt", "4090", "8x", "T", "4", "gfx", "昇腾", "910B", "rocm", "6.2", "İ", "win", " ", "\n", "٣"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_can_be_read_and_compared(text):
    setup = read_setup(text)
    assert not any(compare(setup, Setup()))
    assert not compare(setup, setup).other_architecture
    assert set(without_setup(text)) <= set(text)
