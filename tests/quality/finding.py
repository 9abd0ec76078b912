"""One line of the benchmark's report."""

from dataclasses import dataclass


@dataclass
class Finding:
    text: str
    goal: str = ""  # empty for a figure that is only shown
    met: bool = True

    def __str__(self) -> str:
        verdict = f"\n      {'met' if self.met else 'MISSED'}: {self.goal}" if self.goal else ""
        return f"  {self.text}{verdict}"
