"""This machine's own set-up, which `kb run` adds to a failed command's output."""

import platform
import re
import threading
from collections.abc import Iterator
from pathlib import Path

from kb.text.cards import architecture_of
from kb.text.setup import read_setup

_MACHINE_SECONDS = 0.5  # A driver that has crashed can block whoever reads its files.
_HUAWEI, _AMD = "0x19e5", "0x1002"  # their numbers as makers of PCI devices
_ASCEND_DEVICES = {"0xd100": "310", "0xd500": "310P", "0xd801": "910", "0xd802": "910B", "0xd803": "910C"}
# Each product, the file that gives its version, and a pattern for what stands before the version there.
_VERSION_FILES = (
    ("driver", "sys/module/nvidia/version", ""),
    ("driver", "sys/module/amdgpu/version", ""),
    ("driver", "usr/local/Ascend/driver/version.info", "Version="),
    ("CUDA", "usr/local/cuda/version.json", '"version" *: *"'),
    ("ROCm", "opt/rocm/.info/version", ""),
    ("CANN", "usr/local/Ascend/ascend-toolkit/latest/version.cfg", r"toolkit_running_version=\[.*:"),
)


def this_machine(root: Path = Path("/")) -> str:
    """One line such as "Set-up: RX 6600, gfx1032, Ubuntu 22.04, ROCm 6.2.4", or "" when nothing is known.

    It holds only names from our own tables and version numbers, so never the name of a host or a user.
    """
    parts: list[str] = []

    def read() -> None:
        for part in _machine_parts(root):
            parts.append(part)  # What was read before a file blocked is thus kept.

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    reader.join(_MACHINE_SECONDS)
    setup = sorted(dict.fromkeys(parts), key=lambda part: not architecture_of(part))
    return f"Set-up: {', '.join(setup)}" if setup else ""


def _machine_parts(root: Path) -> Iterator[str]:
    system = _value(root / "etc/os-release", 'PRETTY_NAME="?(.*)')
    own = {"Darwin": f"macOS {platform.mac_ver()[0]}", "Windows": f"Windows {platform.release()}"}
    yield from read_setup(system).systems or read_setup(own.get(platform.system(), platform.system())).systems
    if "microsoft" in _value(root / "proc/sys/kernel/osrelease").lower():
        yield "WSL"
    for name, path, label in _VERSION_FILES:
        if version := _value(root / path, label + r"(\d+(?:\.\d+)+)"):
            yield f"{name} {version}"
    for path_of_node in sorted(root.glob("sys/class/kfd/kfd/topology/nodes/*/properties")):
        if target := int(_value(path_of_node, r"gfx_target_version (\d+)") or 0):
            # The kernel writes gfx90a as 90010: two decimal digits for each of the last two places.
            yield f"gfx{target // 10000}{target // 100 % 100:x}{target % 100:x}"
    for description in _card_descriptions(root):
        yield from read_setup(description).cards


def _card_descriptions(root: Path) -> Iterator[str]:
    for device in sorted(root.glob("sys/bus/pci/devices/*")):
        vendor = _value(device / "vendor")
        if vendor == _HUAWEI:
            yield f"Ascend {_ASCEND_DEVICES.get(_value(device / 'device'), '')}"
        elif vendor == _AMD:
            number, revision = (_value(device / name, r"0x(\w+)") for name in ("device", "revision"))
            yield _value(root / "usr/share/libdrm/amdgpu.ids", rf"(?im)^{number},\s*{revision},\s*(.*)")
    for path in sorted(root.glob("proc/driver/nvidia/gpus/*/information")):
        yield _value(path, r"Model:\s*(.*)")


def _value(path: Path, pattern: str = "(.*)") -> str:
    """The pattern's group in a file, or "" if the file or the match is missing."""
    try:
        found = re.search(pattern, path.read_text(encoding="utf-8", errors="replace"))
    except OSError:
        return ""
    return found[1] if found else ""
