"""Build shop/ with the probe and the Go on PATH, and keep what it writes: python -m tests.trace.go.record"""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from loopd.trace.redirect import BOOT
from loopd.trace.tracer import Tracer

HERE = Path(__file__).parent
INVARIANTS = ("a", "b", "exit")


def record(scratch):
    root, version = subprocess.check_output(["go", "env", "GOROOT", "GOVERSION"], text=True).split()
    added = {f"{root}/src/runtime/coverage/loopd_probe.go": str(BOOT / "probe.go")}
    (scratch / "overlay").write_text(json.dumps({"Replace": added}))
    flags = ["-cover", "-covermode=atomic", f"-overlay={scratch}/overlay"]
    subprocess.run(["go", "build", *flags, "-o", scratch / "shop", "."], cwd=HERE / "shop", check=True)
    with Tracer(HERE, HERE) as tracer:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([scratch / "shop"], env=tracer.env(os.environ), **pipes) as child:
            for name in ("", *INVARIANTS):
                if name:
                    tracer.switch(name)
                print(name, file=child.stdin, flush=True)
                child.stdout.readline()
        kept = HERE / "counters" / version
        shutil.rmtree(kept, ignore_errors=True)
        shutil.copytree(tracer.folder, kept, ignore=shutil.ignore_patterns("socket", "context"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(Path(folder))
