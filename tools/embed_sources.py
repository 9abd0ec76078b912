"""Writes a CUDA source and all that it includes as C arrays, for the compiler at run time.

Usage: embed_sources.py OUTPUT DEPFILE SOURCE LIBC ROOT...

SOURCE, LIBC and each "header" are looked for under the roots. LIBC stands in for every <header>.
"""

import hashlib
import re
import sys
from pathlib import Path

INCLUDE = re.compile(r'^\s*#\s*include\s+(["<])(.+)[">]', re.MULTILINE)


def locate(name: str, roots: list[Path]) -> Path:
    return next(root / name for root in roots if (root / name).exists())


def gather(source: str, libc: str, roots: list[Path]) -> dict[str, Path]:
    """Each file under the name that it is included by, the source first."""
    files = {source: locate(source, roots)}
    unread = [files[source]]
    while unread:
        for bracket, name in INCLUDE.findall(unread.pop().read_text()):
            if name not in files:
                files[name] = locate(libc if bracket == "<" else name, roots)
                unread.append(files[name])
    return files


def literal(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("?", "\\?")
    return "\n".join(f'"{line}\\n"' for line in escaped.splitlines())


def main() -> None:
    output, depfile, source, libc, *roots = sys.argv[1:]
    files = gather(source, libc, [Path(root) for root in roots])
    names = ", ".join(f'"{name}"' for name in files)
    texts = ",\n".join(literal(path.read_text()) for path in files.values())
    digest = hashlib.sha256((names + texts).encode()).hexdigest()
    Path(output).write_text(
        '#include "kernels/cuda/sources.h"\n'
        f"static const char *const names[] = {{{names}}};\n"
        f"static const char *const texts[] = {{\n{texts}}};\n"
        "const struct fl_cuda_sources fl_cuda_sources =\n"
        f'    {{"{digest}", {len(files)}, names, texts}};\n'
    )
    paths = (str(path).replace(" ", "\\ ") for path in files.values())
    Path(depfile).write_text(f"{output}: {' '.join(paths)}\n")


if __name__ == "__main__":
    main()
