"""Measures regulation and denoising against the simulator's truth, and the `fluoro` preset's rate
on two CPU cores. The exit status is 1 if a goal is missed."""

import argparse
import sys

from quality import phantom, regulation, speed, wire

PARTS = ("regulation", "wire", "phantom", "speed")


def main() -> int:
    parser = argparse.ArgumentParser("tools/quality", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (all)")
    parser.add_argument("--size", default="1024x1024", help="of the phantom (%(default)s)")
    parser.add_argument("--dose", default=500, type=float, help="its photons in air (%(default)s)")
    flags = parser.parse_args()
    if unknown := [part for part in flags.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}, only {', '.join(PARTS)}")

    reports = {
        "regulation": ("the loop at its defaults, with a delay of 3 frames", regulation.report),
        "wire": ("2 pixels wide, at 4 pixels a frame", wire.report),
        "phantom": (
            f"PSNR at {flags.size} and {flags.dose:g} photons",
            lambda: phantom.report(flags.size, flags.dose),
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
