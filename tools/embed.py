"""Usage: embed.py OUTPUT FILE...

Writes the files as the C table of base/embedded.h. The build runs it.
"""

import sys
from pathlib import Path

TYPES = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".json": "application/json",
    ".svg": "image/svg+xml",
}


def entry(file: Path) -> str:
    path = "/" if file.name == "index.html" else f"/{file.name}"
    data = file.read_bytes()
    array = f"(const unsigned char[]){{{','.join(map(str, data))}}}"
    return f'{{"{path}", "{TYPES[file.suffix]}", {array}, {len(data)}}},\n'


if __name__ == "__main__":
    output, *files = map(Path, sys.argv[1:])
    output.write_text(
        '#include "base/embedded.h"\n'
        "const struct fl_embedded_file fl_embedded_files[] = {\n"
        f"{''.join(map(entry, files))}{{0}}}};\n"
    )
