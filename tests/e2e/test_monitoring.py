"""/metrics, /healthz and the sample alert rules."""

import re
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import zmq

from e2e.dialects import sls
from e2e.rig import numbered, receive_numbers, run, send_numbered
from e2e.web import HTTP, Web
from fluorod import Receiver, Sender
from harness.daemon import wait_until

ROOT = Path(__file__).parents[2]
RULES = ROOT / "systemd/alerts.yml"


def promtool(*arguments, text=""):
    program = shutil.which("promtool") or shutil.which("promtool", path=Path(sys.executable).parent)
    if not program:
        pytest.skip("promtool is not installed")
    done = subprocess.run([program, *arguments], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def scrape(daemon):
    reply = Web(daemon).ask("/metrics", Host="as-the-scraper-knows-it")
    assert reply.status == 200
    assert reply.getheader("Content-Type").startswith("text/plain; version=0.0.4")
    return reply.body.decode()


def samples(text):
    pairs = [line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#")]
    found = {name.removeprefix("fluorod_"): float(value) for name, value in pairs}
    assert len(found) == len(pairs)
    assert all(name.startswith("fluorod_") for name, _ in pairs)
    return found


def test_losses_are_counted_by_cause(connect, plain_socket):
    rig = connect(*HTTP, "--max-frame-bytes", 1000)
    send_numbered(rig.sender, [0, 1, 4])
    rig.sender.send(numbered(5, (40, 40)), 5)
    other = plain_socket(zmq.PUSH, rig.daemon.inputs[0])
    for _ in range(2):
        other.send_multipart([b"{", b""])
    receive_numbers(rig.receiver, 3)
    rig.daemon.await_counts(processed=3, rejected=3)

    text = scrape(rig.daemon)
    expected = {
        "frames_received_total": 6,
        "frames_processed_total": 3,
        'frames_rejected_total{cause="size"}': 1,
        'frames_rejected_total{cause="header"}': 2,
        'frames_rejected_total{cause="length"}': 0,
        'frames_dropped_total{cause="overload"}': 0,
        "frames_missing": 2,
        "frames_in_flight": 0,
        'pixel_bytes_total{direction="in"}': 3 * 48,
        f'output_sent_total{{index="0",endpoint="{rig.daemon.outputs[0]}"}}': 3,
        f'output_lossless{{index="0",endpoint="{rig.daemon.outputs[0]}"}}': 1,
    }
    assert {name: samples(text)[name] for name in expected} == expected
    promtool("check", "metrics", text=text)


def test_what_a_detector_loses_is_counted(foreign):
    rig = foreign(*HTTP)
    for number in 0, 1, 0:
        rig.send(sls(numbered(0), number, completeImage=number))
    rig.daemon.await_counts(processed=3)
    found = {name.partition("{")[0]: value for name, value in samples(scrape(rig.daemon)).items()}
    assert (found["input_series_aborted_total"], found["input_incomplete_total"]) == (1, 2)


def test_a_recording_that_fails_is_counted(connect, tmp_path):
    rig = connect(*HTTP, "--record-dir", tmp_path)
    rig.control.record_start("whole")
    rig.control.record_stop()
    assert samples(scrape(rig.daemon))["recordings_failed_total"] == 0

    rig.control.record_start("cut")
    resource.prlimit(rig.daemon.process.pid, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
    rig.through(numbered(1, (1024, 1024)))
    wait_until(lambda: not rig.control.status()["recording"])
    assert samples(scrape(rig.daemon))["recordings_failed_total"] == 1


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["latency", "compute"])
def test_a_histogram_holds_the_times_of_the_results_across_a_reset(connect, kind):
    rig = connect(*HTTP, chain="median size=5")
    results = [rig.through(numbered(1, (side, side))) for side in range(4, 400, 8)]
    seconds = np.array([result.header["timing"][f"{kind}_us"] for result in results]) / 1e6
    rig.control.timing(reset=True)

    found = samples(scrape(rig.daemon))
    assert found[f"{kind}_seconds_count"] == len(results)
    assert found[f"{kind}_seconds_sum"] == pytest.approx(seconds.sum(), abs=1e-5)
    buckets = {name: n for name, n in found.items() if name.startswith(f"{kind}_seconds_bucket")}
    assert len(buckets) == 20
    for name, count in buckets.items():
        bound = float(name.split('"')[1])
        # Headers are rounded to a tenth of a microsecond.
        assert (seconds <= bound - 1e-7).sum() <= count <= (seconds <= bound + 1e-7).sum()


def test_busy_shares_are_served_only_while_frames_flow(connect):
    rig = connect(*HTTP)
    name = 'busy_ratio{part="kernels"}'
    found = wait_until(
        lambda: rig.through(numbered(1)) and samples(scrape(rig.daemon)),
        lambda found: name in found,
    )
    assert 0 <= found[name] <= 1
    wait_until(lambda: time.sleep(0.1) or name not in samples(scrape(rig.daemon)))


def test_users_text_stays_in_its_label(start, tmp_path):
    name = f'ipc://@{tmp_path.name}{time.monotonic_ns()}"}} 1 \\ é'
    text = scrape(start(*HTTP, "--output", name))
    escaped = name.replace("\\", "\\\\").replace('"', '\\"')
    assert samples(text)[f'output_readers{{index="0",endpoint="{escaped}"}}'] == 0
    promtool("check", "metrics", text=text)


def test_the_rules_and_the_manual_name_real_metrics(start):
    served = set(re.findall(r"# TYPE fluorod_(\w+)", scrape(start(*HTTP))))
    used = set(re.findall(r"fluorod_(\w+?)(?:_bucket)?\b", RULES.read_text()))
    assert set() < used <= served
    page = (ROOT / "docs/reference/figures.md").read_text()
    table = page.split("## Metrics")[1].split("\n## ")[0]
    first_cells = "".join(re.findall(r"(?m)^\|([^|]*)", table))
    assert set(re.findall(r"`fluorod_(\w+)`", first_cells)) == served


def test_promtool_accepts_the_rules_and_they_fire_when_they_should():
    promtool("check", "rules", "--lint-fatal", RULES)
    promtool("test", "rules", ROOT / "tests/daemon/alerts_test.yml")


@pytest.mark.gpu
@pytest.mark.parametrize("overload", ["block", "drop"])
def test_health_fails_while_frames_are_stuck_and_not_while_idle(start, stack, overload):
    daemon = start(*HTTP, "--stuck-ms", 200, "--overload", overload)
    web = Web(daemon)
    time.sleep(0.4)
    assert (web.ask("/healthz").status, daemon.control.status()["stuck"]) == (200, None)

    sender = stack.enter_context(Sender(daemon.inputs))

    def send_and_ask():
        # Frames that are dropped meanwhile are no sign of life.
        sender.send(numbered(1))
        return web.ask("/healthz")

    said = wait_until(send_and_ask, lambda reply: reply.status == 503).body.decode()
    assert f"{daemon.outputs[0]}, which has no reader" in said
    assert samples(scrape(daemon))["stuck"] == 1
    assert "STUCK" in run("fluorod-ctl", "--control", daemon.control.address, "status").stdout
    wait_until(daemon.log, lambda log: "no frame has left for" in log)

    sender.end()
    assert list(stack.enter_context(Receiver(daemon.outputs)).series(30))
    daemon.await_counts(in_flight=0)
    time.sleep(0.4)
    assert (web.ask("/healthz").status, samples(scrape(daemon))["stuck"]) == (200, 0)


def test_waiting_for_a_frame_that_is_out_of_order_is_healthy(connect):
    rig = connect(*HTTP, "--stuck-ms", 100, "--reorder", 4, "--reorder-ms", 20000)
    send_numbered(rig.sender, [0, 2])
    receive_numbers(rig.receiver, 1)
    rig.daemon.await_counts(processed=1, in_flight=1)
    time.sleep(0.3)
    assert Web(rig.daemon).ask("/healthz").status == 200
    send_numbered(rig.sender, [1])
    assert receive_numbers(rig.receiver, 2) == [1, 2]
