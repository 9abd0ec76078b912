"""Runs fluorod-client for its --help, where the packages that it needs may not be installed."""

import builtins
import runpy
import sys
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

real_import = builtins.__import__


def import_or_pretend(name: str, *rest: Any, **named: Any) -> Any:
    importer = (rest[0] if rest and rest[0] else {}).get("__package__") or ""
    is_foreign = name.partition(".")[0] not in {"fluorod", *sys.stdlib_module_names}
    if is_foreign and importer.partition(".")[0] == "fluorod":
        return MagicMock()
    return real_import(name, *rest, **named)


sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "clients/python"))
vars(builtins)["__import__"] = import_or_pretend
runpy.run_module("fluorod", run_name="__main__")
