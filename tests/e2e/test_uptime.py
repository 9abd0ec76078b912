"""The whole daemon on the simulated device, after its clock has skipped a month."""

import pytest

from e2e import checked
from e2e.rig import Rig, run
from e2e.web import HTTP, Web

MONTH_S = 31 * 86400
SHAPE = (40, 50)
# The simulated device copies a byte in a nanosecond, and the tally's 1024 come down too. It takes
# 25 ns for a row, and the chain is one pass.
EXPECTED_US = {"upload_us": 4, "compute_us": 1, "download_us": 5.024}


def test_figures_and_counts_are_right_after_a_month(faults, stack):
    faults["first_count"] = first = 2**32 - 15
    daemon = stack.enter_context(
        faults.start("--mode", "serial", "--output-type", "uint16", *HTTP, chain=checked.CHAIN)
    )
    rig = stack.enter_context(Rig(daemon))

    def process(numbers):
        for number in numbers:
            result = rig.through(checked.frame(number, SHAPE), number)
            assert checked.check(result) == number
            timing = result.header["timing"]
            assert {key: timing[key] for key in EXPECTED_US} == pytest.approx(EXPECTED_US, abs=0.05)
        return daemon.await_counts(in_flight=0)

    process(range(first, first + 10))
    faults["skipped_ns"] = MONTH_S * 10**9
    status = process(range(first + 12, first + 32))
    assert MONTH_S < status["uptime_s"] < MONTH_S + 600
    assert status["stuck"] is None
    counts = status["frames"]
    assert (counts["processed"], counts["missing"], counts["repeated"]) == (first + 30, 2, 0)

    timing = rig.control.timing()
    assert 0 < timing["frames"] <= 20
    assert timing["overlap"] == 0
    assert timing["latency_us"]["max"] < 600e6
    for key, expected in EXPECTED_US.items():
        assert [timing[key]["p50"], timing[key]["max"]] == pytest.approx([expected] * 2, abs=0.05)

    assert (
        f"fluorod_frames_processed_total {first + 30}\n"
        in Web(daemon).ask("/metrics").body.decode()
    )
    shown = run("fluorod-ctl", "--control", rig.control.address, "status").stdout
    assert str(first + 30) in shown.replace(",", "")
