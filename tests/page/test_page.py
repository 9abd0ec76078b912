"""The live page in Chromium, against the real daemon."""

import base64
import contextlib
import json
import re
import signal
import threading

import h5py
import numpy as np
import pytest
import zmq
from playwright.sync_api import expect

from e2e.calibrating import ctl
from e2e.rig import meanwhile, start_daemon
from e2e.web import HTTP, Web
from fluorod import Sender
from harness import find_program, launch, wait_until
from harness.browser import chromium
from harness.daemon import PATIENCE_S

MARKUP = '<img src=x onerror="document.title=1"><b>'
expect.set_options(timeout=PATIENCE_S * 1000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def stack():
    with contextlib.ExitStack() as entered:
        yield entered


@pytest.fixture
def visit(browser, stack):
    """Starts a daemon and opens its page, which must raise no error and ask no other site."""
    errors, asked = [], set()

    def visited(*flags, chain="", token=True):
        daemon = stack.enter_context(start_daemon(*HTTP, *flags, chain=chain, outputs=["ipc,pub"]))
        page = stack.enter_context(browser.new_page(viewport={"width": 1000, "height": 700}))
        page.on("pageerror", errors.append)
        page.on("console", lambda said: "Policy" in said.text and errors.append(said.text))
        page.on("request", lambda request: asked.add(request.url.split("/")[2]))
        page.goto(Web(daemon).url if token else Web(daemon).url.partition("#")[0])
        return daemon, page

    yield visited
    assert errors == []
    assert len(asked) == 1


@pytest.fixture
def stream(stack):
    """Sends one frame again and again, until the test ends."""

    def send(daemon, pixels, header, done):
        with Sender(daemon.inputs) as sender:
            while not done.wait(0.05):
                sender.send(pixels, **header)

    def started(daemon, pixels, **header):
        done = threading.Event()
        stack.enter_context(meanwhile(send, daemon, pixels, header, done))
        stack.callback(done.set)

    return started


def simulate(stack, daemon, *flags):
    command = [find_program("fluorod-sim"), "--size", "128x128", "--input", daemon.inputs[0]]
    simulator = stack.enter_context(launch([*command, *flags]))
    stack.callback(simulator.kill)
    return simulator


def pixels_of(page, canvas="#view"):
    """As rows, columns and colours."""
    read = """(canvas) => {
      const {data} = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
      return [canvas.width, btoa(Array.from(data, (byte) => String.fromCharCode(byte)).join(''))];
    }"""
    width, text = page.locator(canvas).evaluate(read)
    return (
        np.frombuffer(base64.b64decode(text), np.uint8).reshape(-1, width, 4)[..., :3].astype(int)
    )


def coloured(pixels, channel):
    """Where red (0), green (1) or blue (2) stands out."""
    return pixels[..., channel] > np.delete(pixels, channel, 2).max(axis=2) + 20


def pane(page, name):
    return page.get_by_role("group", name=name)


def test_the_picture_moves_and_a_stall_is_flagged(visit, stack):
    daemon, page = visit()
    expect(page.locator("#veil")).to_have_text("Waiting for the first frame")
    simulator = simulate(stack, daemon)
    expect(page.locator("#state")).to_have_text("Live")
    expect(page.locator("#veil")).to_be_hidden()
    first = wait_until(lambda: pixels_of(page), lambda seen: seen.std() > 20)
    wait_until(lambda: np.abs(pixels_of(page) - first).mean() > 1)
    expect(page.locator("#rate")).to_have_text(re.compile(r"^[1-9]"))
    expect(page.locator("#bottleneck")).not_to_be_empty()
    assert coloured(pixels_of(page, "#timeline"), 2).any()

    simulator.send_signal(signal.SIGSTOP)
    expect(page.locator("#veil")).to_have_text(re.compile(r"Stalled: no frame for \d+ s"))
    expect(page).to_have_title("Stalled · fluorod")
    expect(page.locator("#rate")).to_have_text("0")
    daemon.control.timing(reset=True)
    page.reload()
    expect(page.locator("#state")).to_have_text("Stalled")
    simulator.send_signal(signal.SIGCONT)
    expect(page.locator("#state")).to_have_text("Live")


def test_a_held_picture_is_not_called_live(visit, stack):
    daemon, page = visit(chain="regulate beam_min=2000 | hold")
    expect(page.locator("#state")).to_have_text("Waiting")
    simulator = simulate(stack, daemon, "--scene", "flat", "--pulse-every", "3")
    expect(page.locator("#state")).to_have_text("Live")
    simulator.terminate()
    expect(page.locator("#veil")).to_contain_text("Held: the series has ended")
    expect(page).to_have_title("Held · fluorod")

    simulator = simulate(stack, daemon, "--scene", "flat", "--beam-off-after", "5")
    expect(page.locator("#veil")).to_have_text("Held: the beam is off")
    expect(page.locator("#view")).to_have_css("opacity", "1")
    assert re.search("picture held +the beam is off", ctl(daemon, "status"))
    simulator.send_signal(signal.SIGSTOP)
    expect(page.locator("#veil")).to_contain_text("Held: the beam is off; no frame for")


@pytest.mark.parametrize(("low", "high"), [(0.0012, 0.0016), (20000.25, 20000.75)])
def test_the_window_fits_fractions(visit, stream, low, high):
    daemon, page = visit("--output-type", "float32")
    stream(daemon, np.tile(np.float32([low, high]).repeat(16), (32, 1)))
    shown = pane(page, "Processed")
    for label, value in ("Level", (low + high) / 2), ("Window", high - low):
        expect(shown.get_by_label(label)).to_have_value(f"{value:.6g}")
    wait_until(lambda: pixels_of(page), lambda seen: (seen == 255).mean() > 0.1)


def test_neither_a_silent_daemon_nor_an_old_picture_looks_live(visit, stream):
    daemon, page = visit()
    stream(daemon, np.eye(8, dtype=np.uint16))
    expect(page.locator("#veil")).to_be_hidden()
    expect(page.locator("#state")).to_have_text("Live")
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator("#state")).to_have_text("No connection")
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    expect(page.locator("#state")).to_have_text("Live")

    page.route("**/api/preview*", lambda route: route.abort())
    expect(page.locator("#veil")).to_have_text(re.compile(r"This picture is \d+ s old"))


def test_senders_text_stays_text(visit, stream):
    daemon, page = visit()
    stream(daemon, np.eye(8, dtype=np.uint16), series=MARKUP, meta={"note": MARKUP})
    with zmq.Context() as context, context.socket(zmq.PUSH) as socket:
        socket.connect(daemon.inputs[0])
        socket.send_multipart([json.dumps({"dtype": "<b>x", "shape": [1, 1]}).encode(), b"ab"])
    expect(page.locator("#series")).to_have_text(MARKUP)
    expect(page.locator("#meta")).to_have_text(f'{{"note":{json.dumps(MARKUP)}}}')
    expect(page.locator("#last-error")).to_contain_text("<b>x")
    expect(page.locator("#texts dd *")).to_have_count(0)
    expect(page.locator("#counts .loss")).to_have_text(["header1"])
    expect(page.locator("#lost")).to_have_text("1")


def test_options_are_changed_from_the_keyboard(visit):
    daemon, page = visit("--http-control", chain="gaussian sigma=1 | flip name=mirror")
    expect(page.locator("#links summary")).to_have_count(2)
    assert "token" not in page.url
    page.locator("#links summary").first.press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.type("2.5\n")
    expect(page.locator("#outcome")).to_have_text("Set gaussian.sigma=2.5.")
    assert daemon.control.status()["chain"] == "gaussian sigma=2.5 | flip name=mirror"

    page.keyboard.type("x\n")
    expect(page.locator("#outcome")).to_contain_text(re.compile("Failed.*2.5x"))
    page.locator("#links summary").last.press("Enter")
    page.get_by_label("axis").select_option("y")
    expect(page.locator("#links summary").last).to_contain_text("axis=y")

    page.get_by_text("As text").press("Enter")
    page.get_by_label("The chain").fill("median |\npeak")
    page.get_by_role("button", name="Replace the chain").press("Enter")
    expect(page.locator("#links b")).to_have_text(["median", "peak"])


def test_a_mode_with_its_own_chain_is_shown_and_edited(visit):
    daemon, page = visit("--http-control", chain="gaussian sigma=1")
    daemon.control.save_set("own", chain=True)
    daemon.control.chain("median")
    expect(page.locator("#links b")).to_have_text(["median"])
    with Sender(daemon.inputs) as sender:
        sender.send(np.ones((8, 8), np.uint16), mode="own")
    expect(page.locator("#links b")).to_have_text(["gaussian"])
    page.locator("#links summary").press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.type("2.5\n")
    expect(page.locator("#outcome")).to_have_text("Set gaussian.sigma=2.5.")
    page.get_by_text("As text").press("Enter")
    page.get_by_label("The chain").fill("peak")
    daemon.control.request("chain", chain="log", mode="own")  # which leaves what was typed
    expect(page.locator("#links b")).to_have_text(["log"])
    page.get_by_role("button", name="Replace the chain").press("Enter")
    expect(page.locator("#links b")).to_have_text(["peak"])
    assert daemon.control.status()["mode_chains"] == {"own": "peak"}

    page.get_by_label("Mode to edit").select_option("")
    expect(page.locator("#links b")).to_have_text(["median"])


def test_a_formula_is_edited_and_its_plane_is_listed(visit):
    daemon, page = visit("--http-control", chain='formula y="a * x" a=2')
    daemon.control.load("plane:scatter", np.ones((8, 8), np.float32))
    expect(page.locator("#references div").last).to_contain_text("plane:scatter")
    page.locator("#links summary").press("Enter")
    page.locator("[name=y]").fill("where(x >= scatter, a * x, 0)")
    page.keyboard.press("Enter")
    expect(page.locator("#links summary")).to_contain_text("x >= scatter")
    assert "where(x >= scatter, a * x, 0)" in daemon.control.status()["chain"]


def test_every_option_in_the_stage_tables_has_a_control(visit):
    daemon, page = visit(chain="fluoro")
    tables = {stage["name"]: stage["options"] for stage in daemon.control.stages()["stages"]}
    stages = [link.split()[0] for link in daemon.control.status()["chain"].split("|")]
    expect(page.locator("#links li")).to_have_count(len(stages))
    names = page.locator("#links [name]").evaluate_all("(all) => all.map((each) => each.name)")
    assert names == [option["name"] for stage in stages for option in tables[stage]]


@pytest.mark.parametrize(
    ("flags", "reason"), [((), "no --http-control"), (("--http-control",), "fluorod-ctl page")]
)
def test_an_onlooker_is_told_why_nothing_can_be_changed(visit, flags, reason):
    _, page = visit(*flags, chain="gaussian", token=False)
    expect(page.locator("#access")).to_contain_text(reason)
    expect(page.locator("[name=sigma]")).to_be_disabled()
    expect(page.get_by_role("button", name="Start")).to_be_disabled()


def test_a_calibration_is_started_and_cancelled(visit, stream):
    daemon, page = visit("--http-control")
    page.get_by_role("button", name="Start").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("button", name="Cancel")).to_be_hidden()
    stream(daemon, np.full((8, 8), 100, np.uint16))
    page.get_by_label("Frames to average").fill("3")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#outcome")).to_contain_text("Calibrated the dark.")
    expect(page.locator("#references div").first).to_have_text("dark3 frames")


def test_zoom_reaches_single_pixels_and_the_pointer_reads_them(visit, stream, rng):
    daemon, page = visit(chain="flip")
    pixels = rng.integers(0, 1000, (64, 1400), np.uint16)
    stream(daemon, pixels)
    expect(pane(page, "Raw")).to_contain_text("64 uint16, 1 : 3")
    for key in ("+", "+", "+", "Shift+ArrowRight", "Shift+ArrowUp"):
        page.locator("#view").press(key)
    expect(pane(page, "Raw")).to_contain_text(f"(701, 31) = {pixels[31, 701]}")
    expect(pane(page, "Processed")).to_contain_text(f"(701, 31) = {pixels[31, -702]}")
    page.keyboard.press("0")
    expect(pane(page, "Raw")).to_contain_text("(701, 31) ≈")

    box = page.locator("#view").bounding_box()
    page.mouse.move(box["x"] + 1, box["y"] + box["height"] / 2)
    expect(pane(page, "Raw")).to_contain_text(re.compile(r"\(\d, 3\d\)"))


def test_window_level_wipe_and_overlays(visit, stream):
    daemon, page = visit(chain="regulate roi=16,16,32,16")
    daemon.control.load_list("defects", [[8, 48]])
    stream(daemon, np.full((64, 64), 1000, np.uint16))
    expect(pane(page, "Raw").get_by_label("Level")).to_have_value("1000")
    for name, level in (("Raw", "900"), ("Processed", "1100")):
        for label, value in (("Window", "400"), ("Level", level)):
            pane(page, name).get_by_label(label).fill(value)
            page.keyboard.press("Enter")
    expect(pane(page, "Raw").get_by_label("Auto")).not_to_be_checked()
    assert pixels_of(page, ".pane:first-child .bar canvas").any()

    def square():
        """The image in the middle of the canvas, where the wipe has it."""
        seen = pixels_of(page)
        return seen[:, (seen.shape[1] - len(seen)) // 2 :][:, : len(seen)]

    def bounds(where):
        places = np.argwhere(where)[:, ::-1] * 64 / len(where)
        return np.rint([*places.min(axis=0), *places.max(axis=0)]).tolist()

    assert not coloured(pixels_of(page), 0).any()
    for key in "wd":
        page.locator("#view").press(key)
    seen = wait_until(square, lambda it: coloured(it, 0).any())
    assert (seen[10, 10, 0], seen[10, -10, 0]) == (191, 64)
    assert bounds(coloured(seen, 0)) == [8, 48, 9, 49]
    assert bounds(coloured(seen, 1)) == [16, 16, 48, 32]
    for key in "]" * 9 + "f":
        page.keyboard.press(key)
    wait_until(square, lambda it: it[10, -10, 0] == 191 and not coloured(it, 1).any())


@pytest.mark.parametrize(("dtype", "white"), [("auto", 65535), ("uint8", 255), ("float32", 1)])
def test_a_windowed_result_is_shown_as_it_is(visit, stream, dtype, white):
    daemon, page = visit("--output-type", dtype, chain="window low=0 high=1000 | flip")
    stream(daemon, np.tile(np.uint16([200, 600]).repeat(16), (32, 1)))
    shown = float(wait_until(pane(page, "Processed").get_by_label("Window").input_value))
    assert shown == pytest.approx(white, rel=1e-3)

    def greys():
        seen = pixels_of(page)
        return set(seen[len(seen) // 2, seen.shape[1] // 2 + 10 :, 0].tolist())

    wait_until(greys, lambda seen: {51, 153} <= seen and 255 not in seen)


def test_rejected_frames_are_named_with_their_cause(visit, stream):
    daemon, page = visit(chain="offset")
    daemon.control.load("dark", np.zeros((8, 8), np.uint16))
    stream(daemon, np.ones((4, 4), np.uint16))
    expect(page).to_have_title("Rejected · fluorod")
    expect(page.locator("#veil")).to_have_text(re.compile(r"Frames were rejected \(.*4 ?x ?4"))
    page.reload()
    expect(page.locator("#state")).to_have_text("Rejected")

    stream(daemon, np.ones((8, 8), np.uint16))
    expect(page.locator("#state")).to_have_text("Live")
    expect(page.locator("#losing")).to_have_text(
        re.compile("Frames were rejected .*: the .*4 ?x ?4")
    )
    expect(page.locator("#veil")).to_be_hidden()


def test_a_stream_that_turns_bad_is_not_called_stalled(visit):
    daemon, page = visit(chain="offset")
    daemon.control.load("dark", np.zeros((8, 8), np.uint16))
    with Sender(daemon.inputs) as sender:
        sender.send(np.ones((8, 8), np.uint16))
        expect(page.locator("#state")).to_have_text("Stalled")
        sender.send(np.ones((4, 4), np.uint16))
        expect(page.locator("#state")).to_have_text("Rejected")
        sender.send(np.ones((8, 8), np.uint16))
        expect(page.locator("#state")).to_have_text("Stalled")


def test_a_changed_set_is_replaced_after_a_question_and_keeps_a_chain(visit, tmp_path):
    daemon, page = visit("--http-control", "--state-dir", tmp_path, chain="offset")
    daemon.control.save_set("own", chain=True)
    daemon.control.load("dark", np.full((8, 8), 10, np.uint16))
    questions = []
    page.on("dialog", lambda dialog: (questions.append(dialog.message), dialog.accept()))
    page.get_by_label("Name of a new set").fill("own")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#outcome")).to_contain_text("Saved own.")
    assert questions == ["Replace the set own?"]
    (saved,) = daemon.control.request("sets", action="list")["sets"]
    assert (saved["settings"]["chain"], "dark" in saved["references"]) == ("offset", True)


def test_a_run_is_recorded_with_the_chosen_set_and_a_new_mask(visit, tmp_path):
    flags = "--http-control", "--record-dir", tmp_path, "--state-dir", tmp_path / "state"
    daemon, page = visit(*flags, chain="offset | subtract")
    outcome, choice = page.locator("#outcome"), page.get_by_label("The set in use")
    for name, dark in ("low", 10), ("high", 50):
        daemon.control.load("dark", np.full((8, 8), dark, np.uint16))
        page.get_by_label("Name of a new set").fill(name)
        page.get_by_role("button", name="Save").click()
        expect(outcome).to_contain_text(f"Saved {name}.")
    expect(choice).to_have_value("high")
    choice.select_option("low")
    expect(outcome).to_contain_text("Using low.")
    assert daemon.control.status()["set"]["name"] == "low"

    def send(*levels):
        before = daemon.control.status()["frames"]["processed"]
        for level in levels:
            sender.send(np.full((8, 8), level, np.uint16), beam=True)
        wait_until(lambda: daemon.control.status()["frames"]["processed"] == before + len(levels))

    daemon.control.set({"subtract.frames": 1})
    with Sender(daemon.inputs) as sender:
        send(1010)
        page.get_by_label("Name of the recording").fill("<b>run")
        page.get_by_role("button", name="Record").click()
        expect(page.locator("#recording")).to_contain_text("Recording <b>run")
        send(510)
        page.get_by_role("button", name="subtract takes a new mask").click()
        expect(outcome).to_have_text("subtract takes a new mask.")
        send(510, 510)
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#recording")).to_have_text("Recorded <b>run.h5: 3 frames")
    with h5py.File(tmp_path / "<b>run.h5") as file:
        first, _, last = file["entry/data/data"][:, 4, 4]
    assert abs(first) > 0.5 > abs(last) == 0


def figures_in(text):
    return {name: float(value) for name, value in re.findall(r"(\w+) [=≈] (\S+)", text)}


def statistics_of(pixels):
    pixels = pixels[np.isfinite(pixels)]
    right = {
        "mean": pixels.mean(),
        "sd": pixels.std(ddof=1),
        "min": min(pixels),
        "max": max(pixels),
    }
    return pytest.approx(right, rel=1e-4)


@pytest.mark.parametrize(("shape", "step"), [((48, 64), 1), ((600, 1400), 3)])
def test_a_region_has_the_statistics_of_its_pixels(visit, stream, rng, shape, step):
    daemon, page = visit(chain="flip")
    pixels = rng.normal(500, 30, shape).astype(np.float32)
    pixels[shape[0] // 2] = np.nan
    stream(daemon, pixels)
    expect(pane(page, "Raw")).to_contain_text("float32")
    page.get_by_label("Region").check()
    box = page.locator("#view").bounding_box()
    page.mouse.move(box["x"] + 0.4 * box["width"], box["y"] + 0.6 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + 0.1 * box["width"], box["y"] + 0.4 * box["height"])
    page.mouse.up()

    raw = pane(page, "Raw")
    expect(raw.locator(".statistics")).to_contain_text("sd ≈" if step > 1 else "sd =")
    expect(raw.locator(".place")).to_contain_text("without data")
    width, height, x, y = map(int, re.findall(r"\d+", raw.locator(".place").inner_text())[:4])
    assert (x, width) == pytest.approx((0.2 * shape[1], 0.6 * shape[1]), abs=0.03 * shape[1])
    inside = np.zeros(shape, bool)
    inside[y : y + height, x : x + width] = True
    sampled = pixels[::step, ::step][inside[::step, ::step]]
    assert figures_in(raw.locator(".statistics").inner_text()) == statistics_of(sampled)
    expect(pane(page, "Processed").locator(".measure")).to_be_hidden()  # it lies elsewhere there
    page.keyboard.press("Escape")
    expect(raw.locator(".measure")).to_be_hidden()


def test_a_line_is_drawn_with_keys_and_has_its_profile(visit, stream):
    daemon, page = visit()
    pixels = np.add.outer(np.arange(32) * 10, np.arange(32) ** 2 // 4).astype(np.uint16)
    stream(daemon, pixels)
    expect(pane(page, "Raw")).to_contain_text("uint16")
    for key in ("l", "Shift+ArrowLeft", "Enter", *["ArrowRight", "ArrowDown"] * 3, "Enter"):
        page.locator("#view").press(key)
    for name in "Raw", "Processed":
        shown = pane(page, name)
        expect(shown.locator(".place")).to_have_text("(15, 16) to (21, 22) · 7 pixels")
        along = pixels[range(16, 23), range(15, 22)]
        assert figures_in(shown.locator(".statistics").inner_text()) == statistics_of(along)
    rows, columns = np.nonzero(coloured(pixels_of(page, ".pane:first-child .measure canvas"), 0))
    assert np.corrcoef(rows, columns)[0, 1] < -0.98  # it rises to the right


def test_overlap_is_shaded_where_a_copy_meets_a_kernel(visit):
    """The CPU copies nothing, so this trace is made up."""

    def frame(seq, **spans):
        return {"seq": seq, "frame": seq, "receive": [], "send": [], **spans}

    frames = [
        frame(0, upload=[[0, 20]], compute=[[20, 50]], download=[[50, 70]]),
        frame(1, upload=[[30, 60]], compute=[[60, 80]], download=[[80, 100]]),
    ]
    _, page = visit()
    page.route("**/api/trace", lambda route: route.fulfill(json={"frames": frames}))
    expect(page.locator("#timeline-note")).to_contain_text("shaded")
    shaded = coloured(pixels_of(page, "#timeline"), 0).any(axis=0)[72:-68]
    edges = np.flatnonzero(np.diff(shaded)) * 100 / len(shaded)
    np.testing.assert_allclose(edges, [30, 50, 60, 70], atol=0.5)
