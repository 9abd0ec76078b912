"""Measures regulation and denoising against a known truth, and the `fluoro` preset's rate
on two CPU cores. The exit status is 1 if a goal is missed."""

import argparse
import os
import sys
from pathlib import Path

from quality import anatomy, regulation, speed, wire

PARTS = ("regulation", "wire", "anatomy", "speed")


def main() -> int:
    parser = argparse.ArgumentParser("tools/quality", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (all)")
    parser.add_argument("--size", default="1024x1024", help="for the speed (%(default)s)")
    parser.add_argument("--pictures", type=Path, help="a folder for those of the anatomy")
    flags = parser.parse_args()
    if unknown := [part for part in flags.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}, only {', '.join(PARTS)}")

    data = os.environ.get("FLUOROD_TEST_DATA")
    reports = {
        "regulation": ("the loop at its defaults, with a delay of 3 frames", regulation.report),
        "wire": ("2 pixels wide, at 4 pixels a frame", wire.report),
        "anatomy": (
            "PSNR of the square roots",
            lambda: anatomy.report(Path(data) if data else None, flags.pictures),
        ),
        "speed": (f"fluoro at {flags.size} on two cores", lambda: speed.report(flags.size)),
    }
    all_met = True
    for part in flags.parts or PARTS:
        title, report = reports[part]
        print(f"{part}: {title}", flush=True)
        for finding in report():
            print(finding, flush=True)
            all_met &= finding.met
    return 0 if all_met else 1


sys.exit(main())
