"""Usage: tidy.py BUILD_DIR [FILE...]

Runs clang-tidy on the C files of a configured build, or on those of them that are named.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# A file that is built several times is checked once, unless its code differs with the instruction
# set. The CPU's loops differ only in lanes.h, so one small file stands for them all.
CHECKED_IN_EVERY_FORM = re.compile(r"kernels/cpu/scan\.c|proto/codec/shuffle\.c")


def commands_by_file(build: Path) -> dict[Path, list[dict[str, str]]]:
    """Without the generated files."""
    found: dict[Path, list[dict[str, str]]] = {}
    for command in json.loads((build / "compile_commands.json").read_text()):
        path = Path(command["directory"], command["file"]).resolve()
        if not path.is_relative_to(build):
            others = found.get(path, []) if CHECKED_IN_EVERY_FORM.search(str(path)) else []
            found[path] = [*others, command]
    return found


def passes(path: Path, commands: list[dict[str, str]]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "compile_commands.json").write_text(json.dumps(commands))
        done = subprocess.run(["clang-tidy", "--quiet", "-p", folder, path], capture_output=True)
    if done.returncode:
        sys.stderr.buffer.write(done.stdout + done.stderr)
        sys.stderr.flush()
    return not done.returncode


def main() -> int:
    found = commands_by_file(Path(sys.argv[1]).resolve())
    named = {Path(name).resolve() for name in sys.argv[2:]}
    chosen = {path: each for path, each in found.items() if not named or path in named}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return not all(list(pool.map(passes, chosen, chosen.values())))


if __name__ == "__main__":
    sys.exit(main())
