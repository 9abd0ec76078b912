"""Usage: reference_pages.py FOLDER

Writes the reference. A page is made of sections, which come from the tables that the programs print
and from the sources. There a comment that opens with `/** reference: PAGE TITLE`, or a Python
string that opens with `reference: PAGE TITLE`, is Markdown for the section of that title.
"""

import ast
import inspect
import itertools
import json
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from generate import Entry, read_help

import fluorod
from harness import find_program

ROOT = Path(__file__).resolve().parents[1]
SOURCES = ("base", "proto", "kernels", "streams", "daemon", "clients")
NOTICE = "<!-- Written by tools/reference. To change it, edit the source that has the text. -->"

# Each page's heading, and its line in the index.
PAGES = {
    "flags": ("The daemon's flags", "Flags, the configuration file, exit statuses and memory."),
    "stages": ("Stages", "Every stage and preset, with its options and a picture."),
    "calibration": ("Calibration", "What references must satisfy, and how defects are found."),
    "commands": ("Commands", "`fluorod-ctl` and the requests that it sends."),
    "figures": ("Status, timing and metrics", "Every figure that the daemon reports."),
    "alerts": ("Alert rules", "The rules for Prometheus that come with fluorod."),
    "http": ("The HTTP server", "The live page in the browser, and the routes."),
    "access": ("Access rules", "Who may connect to which socket."),
    "protocol": ("The protocol", "Endpoints, and the messages for frames and results."),
    "dialects": ("Dialects", "The streams of detectors and other programs."),
    "ring": ("The shared ring", "Exchanging frames through shared memory."),
    "files": ("Files that are read", "The formats of frames, references and defect lists."),
    "formats": ("Files that are written", "Recordings, calibration sets, DICOM and NXtomo."),
    "client-command": ("fluorod-client", "Sending, receiving, processing and converting files."),
    "measuring": ("Measuring a detector", "MTF, NPS, DQE, response and classes of defects."),
    "python": ("The Python package", "Senders, receivers and control in Python."),
    "clients": ("The C library", "Senders, receivers and control in C and C++."),
    "simulator": ("The simulator", "`fluorod-sim`, which stands in for a flat panel."),
}

# The sections that open a page. The others follow in the order of their table or their files.
FIRST = {
    "calibration": "When a dark or flat is refused, When a file is refused, Classes of defects",
    "figures": "Status, Timing, The bottleneck, Health",
    "http": "The live page, Access",
    "access": "What each socket allows, Users of this host, Keys and addresses",
    "protocol": "Endpoints, Header keys, Meta, The end of a series, Frame numbers and gaps, Order, "
    "Bad input, Dropped connections, Proof of delivery, Viewers, Lossless readers",
    "dialects": "All dialects, native, dectris-v2, dectris-v1, array-1.0",
    "files": "Naming a file, Formats, The order of files, Axes and channels, HDF5, Scans, "
    "Missing data in HDF5, Averaging, Defects and masks",
    "client-command": "send, receive, process, convert, store",
    "measuring": "mtf, nps, response, defects",
    "python": "process, Daemon, Dask, Sender, Receiver, Frame, GpuArray, End, Gap, Rejection, "
    "Control, Regulation, ControlError, DeliveryError, DaemonWarning, Delivery, "
    "Several connections",
    "clients": "Sending, Receiving",
}

Item = dict[str, Any]
Block = tuple[str, str, str]  # page, title of the section, Markdown


def code(value: object) -> str:
    return "" if value in (None, "") else f"`{number(value)}`"


def number(value: object) -> str:
    is_number = isinstance(value, int | float)
    return f"{value:.13g}".replace("e+", "e") if is_number else str(value)


def anchor(title: str) -> str:
    return re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")


def link(name: str) -> str:
    return f"[`{name}`](#{anchor(name)})"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Columns that are empty throughout are left out."""
    columns = [each for each in zip(headings, *rows, strict=True) if any(each[1:])]
    lines = [[cell.replace("|", r"\|") for cell in row] for row in zip(*columns, strict=True)]
    lines[1:1] = [["---"] * len(columns)] * bool(lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def allowed(option: Item) -> str:
    if "choices" in option:
        return ", ".join(map(code, option["choices"]))
    limits = f", {number(option['min'])} to {number(option['max'])}" if "min" in option else ""
    return f"{option['type']}{limits}"


def option_cells(option: Item) -> list[str]:
    default = "required" if option["required"] else code(option.get("default"))
    return [code(option["name"]), allowed(option), default, option["help"]]


def flag_table(entries: Iterable[Entry]) -> str:
    rows = []
    for entry in entries:
        text, *default = re.split(r" \[([^\[]*)\]$", entry.text.strip())
        rows.append([code(entry.term), code("".join(default)), text])
    return table(["Argument", "Default", "Meaning"], rows)


def flags(tables: Item) -> Iterator[Block]:
    for group, items in itertools.groupby(tables["flags"], lambda flag: flag["group"]):
        rows = []
        for flag in (each for each in items if each["as_flag"]):
            name = code(" ".join(filter(None, [f"--{flag['name']}", flag["value"]])))
            notes = [f"{number(flag['min'])} to {number(flag['max'])}"] if "min" in flag else []
            notes += ["may be repeated"] * flag["repeats"] + ["can be reloaded"] * flag["reloads"]
            rows.append([name, code(flag["default"]), flag["help"], "; ".join(notes)])
        yield "flags", group, table(["Flag", "Default", "Meaning", "Notes"], rows)


def simulator() -> Iterator[Block]:
    entries = [each for each in read_help([find_program("fluorod-sim")]).entries if each.term]
    for heading, group in itertools.groupby(entries, lambda entry: entry.heading):
        yield "simulator", heading, flag_table(group)


def protocol(tables: Item) -> Iterator[Block]:
    rows = [
        [
            code("=".join(filter(None, [each["name"], each["value"]]))),
            ", ".join(each["for"]),
            each["help"],
        ]
        for each in tables["endpoint_options"]
    ]
    yield "protocol", "Endpoints", table(["Option", "For", "Meaning"], rows)
    for group, keys in itertools.groupby(tables["header_keys"], lambda key: key["group"]):
        rows = [[code(key["name"]), key["type"], key["help"]] for key in keys]
        yield "protocol", "Header keys", table([group, "Type", "Meaning"], rows)
    rows = [
        [link(each["name"]), each["summary"], "yes" if each["output"] else "no"]
        for each in tables["dialects"]
    ]
    yield "dialects", "All dialects", table(["`format`", "Sender", "Also for outputs"], rows)


def client_commands() -> Iterator[Block]:
    program = [sys.executable, "-m", "fluorod"]
    for name in read_help(program).commands():
        found = read_help([*program, name])
        entries = [each for each in found.entries if each.term and "--help" not in each.term]
        yield "client-command", name, flag_table(entries)


def stages(tables: Item) -> Iterator[Block]:
    for title, items in ("All stages", tables["stages"]), ("Presets", tables["presets"]):
        rows = ([link(i["name"]), i["summary"]] for i in items)
        yield "stages", title, table(["Name", "What it does"], rows)
    for item in tables["stages"] + tables["presets"]:
        options = map(option_cells, item.get("options", []))
        for text in (
            item["summary"] + ".",
            f"    {item['chain']}" if "chain" in item else "",
            table(["Option", "Values", "Default", "Meaning"], options),
            f"On a [cue](commands.md#cue), it {item['cue']}." if item.get("cue") else "",
            f"Its {item['image']} can be [saved and loaded](commands.md#image)."
            if item.get("image")
            else "",
        ):
            yield "stages", item["name"], text


def pictures(tables: Item) -> Iterator[Block]:
    for name in (item["name"] for item in tables["stages"] + tables["presets"]):
        yield "stages", name, f"![Before and after {name}](../pictures/{name}.png)"


def commands(tables: Item) -> Iterator[Block]:
    program = [find_program("fluorod-ctl")]
    overview = read_help(program).entries
    common = [each for each in overview if each.heading == "Options" and each.term]
    yield "commands", "Options of every command", flag_table(common)
    members = {command["name"]: command["members"] for command in tables["commands"]}
    for entry in (each for each in overview if each.heading == "Commands"):
        found = read_help([*program, entry.term])
        own = [each for each in found.entries if each.term and each not in common]
        rows = [option_cells(member) for member in members.get(entry.term, [])]
        for text in (
            f"{entry.text}.\n\n    {found.usage}",
            flag_table(each for each in own if each.text),
            "\n".join(f"    {each.term}" for each in own if not each.text),  # examples
            table(["Member of the JSON request", "Values", "Default", "Meaning"], rows),
        ):
            yield "commands", entry.term, text


def figures(tables: Item) -> Iterator[Block]:
    rows = []
    for top in (each for each in tables["figures"] if not each["group"]):
        rows.append([code(top["key"]), top["help"], code(top["metric"])])
        for each in (each for each in tables["figures"] if each["group"] == top["key"]):
            rows.append([code(f"{top['key']}.{each['key']}"), each["help"], code(each["metric"])])
    yield "figures", "Status", table(["Member", "Meaning", "Metric"], rows)
    rows = [
        [code(each["name"]), each["type"], ", ".join(map(code, each["labels"])), each["help"]]
        for each in tables["metrics"]
    ]
    yield "figures", "Metrics", table(["Name", "Type", "Labels", "Meaning"], rows)
    rows = [[code(f"{each['method']} {each['path']}"), each["help"]] for each in tables["routes"]]
    yield "http", "Routes", table(["Request", "Reply"], rows)


def alerts() -> Iterator[Block]:
    opening, *rules = (ROOT / "systemd/alerts.yml").read_text().split("- alert: ")
    yield "alerts", "introduction", "\n".join(re.findall(r"(?m)^# ?(.*)", opening))
    rows = []
    for rule in rules:
        keys = dict(re.findall(r'\b(expr|for|severity|summary): "?(.*?)["}]?\n', rule))
        summary = re.sub(r"{{ \$labels\.(\w+) }}", lambda label: label[1].upper(), keys["summary"])
        condition = code(keys["expr"]) + (f" for {keys['for']}" if "for" in keys else "")
        rows.append([rule.split()[0], keys["severity"], summary, condition])
    yield "alerts", "Rules", table(["Alert", "Severity", "Message", "Condition"], rows)


def signature(name: str, function: ast.FunctionDef) -> str:
    for argument in ast.walk(function.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    arguments = ast.unparse(function.args).removeprefix("self").removeprefix(", ")
    is_property = "property" in map(ast.unparse, function.decorator_list)
    return f"`{name}`" if is_property else f"`{name}({arguments})`"


def python_names() -> Iterator[Block]:
    for name in fluorod.__all__:
        (definition,) = ast.parse(inspect.getsource(getattr(fluorod, name))).body
        if isinstance(definition, ast.FunctionDef):
            yield "python", name, signature(name, definition)
        assert isinstance(definition, ast.ClassDef | ast.FunctionDef)
        # The last definition of a name is the real one, after its overloads.
        methods = {each.name: each for each in definition.body if isinstance(each, ast.FunctionDef)}
        if "close" in methods:  # what users make themselves
            yield "python", name, signature(name, methods["__init__"])
        yield "python", name, ast.get_docstring(definition) or ""
        for method in methods.values():
            if not method.name.startswith("_"):
                yield "python", name, f"### {signature(method.name, method)}"
                yield "python", name, ast.get_docstring(method) or ""


def comments() -> Iterator[Block]:
    for path in (path for folder in SOURCES for path in sorted((ROOT / folder).rglob("*.*"))):
        if path.suffix == ".py":
            yield from re.findall(r'(?s)"""reference: (\S+) (.*?)\n(.*?)"""', path.read_text())
        elif path.suffix in (".c", ".h", ".cu", ".cuh", ".js"):
            pattern = r"(?s)/\*\* reference: (\S+) (.*?)\n(.*?)\*/"
            for page, title, text in re.findall(pattern, path.read_text()):
                yield page, title, re.sub(r"(?m)^ *\* ?", "", text)


def render(page: str, sections: dict[str, list[str]]) -> str:
    heading, first = PAGES[page][0], FIRST.get(page, "")
    introduction = sections.pop("introduction", [])
    titles = dict.fromkeys([*filter(None, first.split(", ")), *sections])
    if absent := titles.keys() - sections.keys():
        sys.exit(f"FIRST expects sections that {page} does not have: {', '.join(absent)}")
    contents = " · ".join(f"[{title}](#{anchor(title)})" for title in titles)
    blocks = [NOTICE, f"# {heading}", contents * (len(titles) > 3), *introduction]
    for title in titles:
        blocks += [f"## {title}", *sections[title]]
    return "\n\n".join(filter(None, blocks)) + "\n"


def write(folder: Path) -> None:
    tables = json.loads(subprocess.check_output([find_program("fluorod"), "--describe"]))
    pages: dict[str, dict[str, list[str]]] = {page: {} for page in PAGES}
    for page, title, text in (
        *flags(tables),
        *simulator(),
        *stages(tables),
        *commands(tables),
        *figures(tables),
        *alerts(),
        *python_names(),
        *comments(),
        *protocol(tables),
        *client_commands(),
        *pictures(tables),
    ):
        if page not in pages:
            sys.exit(f"the section '{title}' is for the page '{page}', which is not in PAGES")
        pages[page].setdefault(title, []).append(text.strip("\n").rstrip())

    folder.mkdir(exist_ok=True)
    for page, sections in pages.items():
        (folder / f"{page}.md").write_text(render(page, sections))
    rows = ([f"[{heading}]({page}.md)", line] for page, (heading, line) in PAGES.items())
    index = table(["Page", "Contents"], rows)
    (folder / "README.md").write_text(f"{NOTICE}\n\n# Reference\n\n{index}\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
