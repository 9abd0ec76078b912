"""Usage: gather_stages.py STAGE_LIST_H STAGE_OPS_H STAGE_C...

Makes two headers of the stages' files. The build runs it. The first header names the stages and
their ops. The second has what each file holds between "begin ops" and "end ops", for the back ends
to compile. A header that would not change is left alone, so that a change to a stage's options or
text does not rebuild the kernels.
"""

import re
import sys
from pathlib import Path

OPS = re.compile(r"^/\* begin ops \*/\n(.*?)^/\* end ops \*/$", re.MULTILINE | re.DOTALL)


def write(path: Path, body: str) -> None:
    guard = f"FL_{path.stem.upper()}_H"
    text = f"#ifndef {guard}\n#define {guard}\n\n{body}\n#endif\n"
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


def main() -> None:
    list_header, ops_header, *stages = map(Path, sys.argv[1:])
    lists, uses, code = "", "", ""
    for stage in stages:
        text = stage.read_text()
        ops = OPS.search(text)
        if not ops and "FL_OPS_" not in text:
            continue
        macro = f"FL_OPS_{stage.stem}(POINT, NEAR, WIDE, EACH)"
        found = ops and re.search(rf"#define {re.escape(macro)}(.*\\\n)*.*\n", ops[1])
        if not ops or not found:
            sys.exit(f"{stage}: expected #define {macro} between /* begin ops */ and /* end ops */")
        lists += found[0]
        uses += f" {macro}"
        line = text.count("\n", 0, ops.start(1)) + 1
        code += f'#line {line} "{stage}"\n{ops[1]}'

    names = " ".join(f"X({stage.stem})" for stage in stages)
    lists += f"#define FL_STAGES(X) {names}\n#define FL_STAGE_OPS(POINT, NEAR, WIDE, EACH){uses}\n"
    write(list_header, lists)
    write(ops_header, code)


if __name__ == "__main__":
    main()
