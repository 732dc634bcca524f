"""Install kb into the running Python without the CUDA libraries that torch and FAISS bring on Linux.

python scripts/install_cpu.py [EXTRA...]
"""

import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def pip(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "pip", "install", *map(str, arguments)], check=True)


if __name__ == "__main__":
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [need for extra in sys.argv[1:] for need in project["optional-dependencies"][extra]]
    if sys.platform == "linux":
        pip("torch", "--index-url", "https://download.pytorch.org/whl/cpu")
    pip("faiss-cpu", *(need for need in project["dependencies"] if not need.startswith("faiss")), *extras)
    pip("--no-deps", ROOT)
