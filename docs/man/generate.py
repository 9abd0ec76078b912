"""Usage: generate.py TEMPLATE VERSION PROGRAM...

Prints a manual page: the template, with what the program's --help says in place of @HELP@.
"""

import itertools
import os
import re
import subprocess
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Entry:
    """A flag, an argument, a command or an example; or, without a term, a paragraph."""

    heading: str
    term: str
    text: str


@dataclass
class Help:
    usage: str
    entries: list[Entry]

    def commands(self) -> list[str]:
        return [entry.term for entry in self.entries if entry.heading == "Commands"]


def read_help(command: list[str]) -> Help:
    unwrapped = os.environ | {"COLUMNS": "10000", "NO_COLOR": "1"}
    text = subprocess.check_output([*command, "--help"], text=True, env=unwrapped)
    usage, *lines = text.splitlines()
    found = Help(usage.partition(" ")[2], [])
    heading = ""
    for before, line in itertools.pairwise(["", *lines]):
        if line == "  COMMAND":
            heading = "Commands"
        elif re.match(r" {2,4}\S", line):
            term, _, words = line.strip().partition("  ")
            found.entries.append(Entry(heading, term, words.strip()))
        elif line.startswith(" ") and found.entries:
            found.entries[-1].text += line
        elif not before and re.fullmatch(r"[\w ]{1,30}:", line):
            heading = line[:-1].capitalize()
        elif line and before and not found.entries[-1].term:
            found.entries[-1].text += f" {line}"
        elif line:
            found.entries.append(Entry("", "", line))
    return found


def escaped(text: str) -> str:
    signs = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", "~": r"\(ti", "^": r"\(ha"}
    return r"\&" + " ".join(text.split()).translate(str.maketrans(signs))


def as_syntax(text: str) -> str:
    """What is typed as it stands is bold, and what stands for something else is italic."""
    return r"\fB" + re.sub(r"\b[A-Z][A-Z_]*\b", r"\\fI\g<0>\\fB", escaped(text)) + r"\fR"


def as_roff(entry: Entry) -> list[str]:
    if entry.term and entry.text:
        return [".TP", as_syntax(entry.term), escaped(entry.text)]
    if entry.term:
        return [".IP", as_syntax(entry.term)]
    stop = "" if entry.text.endswith((".", ":")) else "."
    return [".PP", escaped(entry.text[0].upper() + entry.text[1:] + stop)]


def command_section(program: list[str], name: str, common: Collection[Entry]) -> Iterator[str]:
    found = read_help([*program, name])
    yield from (f".SS {name}", as_syntax(found.usage))
    for entry in found.entries:
        if entry not in common:
            yield from as_roff(entry)


def sections(program: list[str]) -> Iterator[str]:
    found = read_help(program)
    yield from (".SH SYNOPSIS", as_syntax(found.usage), ".SH DESCRIPTION")
    for entry in found.entries:
        if not entry.term:
            yield from as_roff(entry)

    yield ".SH OPTIONS"
    options = [entry for entry in found.entries if entry.term and entry.heading != "Commands"]
    for heading, group in itertools.groupby(options, lambda entry: entry.heading):
        if heading not in ("", "Options"):
            yield f".SS {heading}"
        for entry in group:
            yield from as_roff(entry)

    if found.commands():
        yield ".SH COMMANDS"
    for name in found.commands():
        yield from command_section(program, name, options)


if __name__ == "__main__":
    template, version, *program = sys.argv[1:]
    page = Path(template).read_text().replace("@VERSION@", version)
    print(page.replace("@HELP@", "\n".join(sections(program))), end="")
