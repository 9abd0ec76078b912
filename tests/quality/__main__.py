"""Prints the quality figures."""

import argparse

from quality import phantom, regulation, wire


def main():
    parser = argparse.ArgumentParser("tools/quality", description=__doc__)
    parser.add_argument("--size", default="1024x1024", help="of the phantom (%(default)s)")
    parser.add_argument("--dose", default=500, type=float, help="its photons in air (%(default)s)")
    flags = parser.parse_args()

    parts = {
        "Exposure regulation": regulation.report,
        "A wire 2 pixels wide and 5 sigma deep, at 4 pixels a frame": wire.report,
        f"PSNR on the moving phantom, {flags.size}, {flags.dose:g} photons": lambda: phantom.report(
            flags.size, flags.dose
        ),
    }
    for title, report in parts.items():
        print(title, flush=True)
        print(*(f"  {line}" for line in report()), sep="\n")


main()
