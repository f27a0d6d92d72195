"""Install loopd from a wheel and from a git URL, with pip, pipx and uv, and run the demo outside the checkout.

    python -m bench.package python3.11 python3.12 python3.13

It needs pipx and uv on the PATH, and installs the committed HEAD into temporary folders only.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

GIT_URL = f"git+{Path(__file__).resolve().parent.parent.as_uri()}"


def commands(installer: str, python: str, source: str, home: Path) -> list[list[str]]:
    """Each leaves the command in home/bin."""
    return {
        "pip": [[python, "-m", "venv", str(home)], [str(home / "bin/pip"), "install", source]],
        "pipx": [["pipx", "install", "--python", python, source]],
        "uv": [["uv", "tool", "install", "--python", python, source]],
    }[installer]


def works(installer: str, python: str, source: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        env = os.environ | dict.fromkeys(("PIPX_BIN_DIR", "UV_TOOL_BIN_DIR"), str(home / "bin"))
        env |= dict.fromkeys(("PIPX_HOME", "PIPX_MAN_DIR", "UV_TOOL_DIR"), str(home / "tools"))
        for command in (*commands(installer, python, source, home), [str(home / "bin/loopd"), "demo", "market"]):
            done = subprocess.run(
                command, cwd=home, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
            )
            if done.returncode:
                break
    said = done.stdout.strip()[-2000:] if done.returncode else done.stdout.splitlines()[-1]
    print(f"{installer}, {python}, {'git URL' if source == GIT_URL else 'wheel'}: {said}", flush=True)
    return said.startswith("fixed")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="+", metavar="PYTHON")
    pythons = parser.parse_args().pythons
    with tempfile.TemporaryDirectory() as wheels, ThreadPoolExecutor(2) as pool:
        subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", wheels, GIT_URL], check=True)
        cases = itertools.product(("pip", "pipx", "uv"), pythons, (str(next(Path(wheels).iterdir())), GIT_URL))
        results = list(pool.map(lambda case: works(*case), cases))
    print(f"{sum(results)} of {len(results)} work.")
    sys.exit(not all(results))
