"""`formula` against NumPy, its mistakes, and the life of its planes."""

import random
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal

import fluorod
from e2e.calibrating import ctl
from e2e.compare import check_chain
from e2e.rig import BACKEND, detector, noise, run
from e2e.test_replay import process
from fluorod import ControlError
from harness import find_program
from reference import Calibration, Chain
from reference.stages.formula import evaluate

pytestmark = pytest.mark.gpu

SHAPE = (9, 37)
CHAINS = [
    'formula y="(x - a) * b"',
    'formula y="b * (x - a) + row" | defect | median | formula y="x / b - column"',
    'offset | gain | formula y="x[-3, 2] - x[1, 0] / k" k=3 border=zero | recursive weight=0.5',
    'formula y="0.5 * (x + previous)" | defect | formula y="max(x[0, 1], previous - 9)" name=b',
    'flip axis=x | formula y="abs(x - 9000)" | rotate turns=1 | formula y="x + 100 * column"',
]
FORMS = [
    *(f"{{}} {sign} {{}}" for sign in "+-*/"),
    *(f"({{}} {sign} {{}})" for sign in ("+", "-", "*", "/", "<", "<=", ">", ">=", "==", "!=")),
    *("min({}, {})", "max({},{})", "where({}, {}, {})", "where({} > 1, {}, {})"),
    *("-{}", "+{}", "abs({})", "sqrt({})", "floor({})"),
]
LEAVES = ["x", "x", "previous", "row", "column", "a", "k", "0", "2.", ".3", "1e30", "x[{}, {}]"]
SPECIAL = [0, -0.0, 1, -1, 0.5, -2.5, 1e-45, 1e-38, 3e38, -3e38, 2**23 + 1, 0.49999997]


def planes(**images):
    return Calibration(others={f"plane:{name}": image for name, image in images.items()})


def draw(chance, depth):
    if depth == 0 or chance.random() < 0.15:
        return chance.choice(LEAVES).format(chance.randint(-3, 3), chance.randint(-3, 3))
    form = chance.choice(FORMS)
    return form.format(*(draw(chance, depth - 1) for _ in range(form.count("{}"))))


def awkward(rng):
    return np.where(
        rng.random(SHAPE) < 0.3, rng.choice(SPECIAL, SHAPE), rng.normal(0, 3, SHAPE)
    ).astype(np.float32)


def refusal(call, *arguments):
    with pytest.raises(ControlError) as caught:
        call(*arguments)
    return str(caught.value)


@pytest.mark.arithmetic
def test_random_expressions_give_the_bits_of_numpy(rig, rng):
    chance, a, frames = random.Random(19), awkward(rng), [awkward(rng) for _ in range(2)]
    a[0, :3] = np.nan, np.inf, -np.inf
    rig.configure("", planes(a=a))
    for _ in range(200):
        y, border = draw(chance, 4), chance.choice(["replicate", "zero"])
        number = " k=-0.7" if "k" in y else ""
        rig.control.chain(f'formula y="{y}" border={border}{number}')
        previous = frames[0]
        for x, result in zip(frames, rig.process(frames), strict=True):
            previous = evaluate(y, x, {"a": a, "k": -0.7, "previous": previous}, border)
            assert_array_equal(result.pixels, previous, err_msg=y)


@pytest.mark.parametrize("name", ["log", "exp"])
@pytest.mark.arithmetic
def test_log_and_exp_over_all_floats(rig, rng, name):
    bits = rng.integers(0, 0x7F800000, 20000, np.uint32).view(np.float32)
    x = np.concatenate([bits, -bits, rng.uniform(-110, 95, 39988), SPECIAL]).astype(np.float32)
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(x.astype(np.float64))
    rig.control.chain(f"formula y={name}(x)")
    expected = np.where(abs(exact) <= np.finfo(np.float32).max, exact, 0)
    assert_allclose(rig.through(x.reshape(80, -1)).pixels.ravel(), expected, 4e-7, 2e-45)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        ("log(x) + 5", [0, 0, 5]),
        ("min(1 / x, 10)", [-1, 10, 1]),
        ("max(log(x), -7)", [0, -7, 0]),
        ("exp(log(x)) + 2", [0, 2, 3]),
        ("1 / exp(1000 * x) + 1 / log(1 / abs(x) + 0 * x) * 0", [0, 1, 0]),
        ("where(sqrt(x), 2, 3)", [2, 3, 2]),
        ("2 - 3 - 4 * -x / 2 / 2", [-2, -1, 0]),
    ],
)
def test_only_a_result_that_is_not_finite_becomes_zero(rig, y, expected):
    rig.control.chain(f'formula y="{y}"')
    assert rig.through(np.int16([[-1, 0, 1]])).pixels.tolist() == [expected]


@pytest.mark.parametrize("text", CHAINS)
@pytest.mark.arithmetic
def test_among_other_stages_and_pixels_without_data(connect, rng, text):
    rig = connect("--output-type", "float32", "--invalid", 7)
    for shape in (1, 1), (5, 2), (41, 133):
        calibration = detector(rng, shape)
        calibration.others = planes(a=noise(rng, shape, "uint8"), b=calibration.dark / 90).others
        frames = [np.where(rng.random(shape) < 0.1, 7, noise(rng, shape)) for _ in range(3)]
        check_chain(rig, text, frames, calibration, invalid=7)


def test_offset_and_gain_as_a_formula_give_their_bits(rig, rng):
    dark, gain = rng.uniform(0.5, 2, (2, *SHAPE)).astype(np.float32)
    rig.configure(
        "offset | gain", Calibration(dark, gain=gain, others=planes(d=dark, g=gain).others)
    )
    frames = [noise(rng, SHAPE), noise(rng, SHAPE, "float32")]
    built_in = [result.pixels.copy() for result in rig.process(frames)]
    rig.control.chain('formula y="(x - d) * g"')
    assert_array_equal([result.pixels for result in rig.process(frames)], built_in)

    gain[0, :2] = np.nan, 3e38
    rig.control.load("plane:g", gain)
    assert rig.through(np.full(SHAPE, 9, np.uint16)).pixels[0, :2].tolist() == [0, 0]


def balanced(depth):
    return f"({balanced(depth - 1)}-{balanced(depth - 1)}*2)" if depth else "abs(x)"


def conditions(depth):
    return f"where({conditions(depth - 1)}, -x, -2)" if depth else "-x"


@pytest.mark.parametrize(
    ("marked", "cause"),
    [
        ("»", "expected a number, a name or '('"),
        ("x + »* 2", "expected a number"),
        ("(x + 1»", "expected an operator or ')'"),
        ("2 »x", "expected an operator"),
        ("1 + »sin(x)", "unknown function"),
        ("»np.sqrt(x)", "unknown function"),
        ("x »** 2", "no powers"),
        ("(x > 1) »| (x < 0)", "take the max"),
        ("0 < x »< 5", "for a range"),
        ("min(x»)", "min takes 2"),
        ("abs(x», 1)", "abs takes 1"),
        ("x[0, »4]", "from -3 to 3"),
        ("x[»1.0, 0]", "whole numbers"),
        ("previous»[0, 1]", "only x has neighbours"),
        ("x * »1e39", "float32 can hold"),
        ("»1.2.3", "expected a number"),
        ("x - »scater", "unknown name; give scater=NUMBER"),
        ("x»; }", "expected an operator"),
        ("(" * 33 + "»x" + ")" * 33, "nested more than 32"),
    ],
)
def test_a_mistake_is_marked_and_the_old_chain_stays(rig, marked, cause):
    rig.control.chain("formula y=x+1")
    y = marked.replace("»", "")
    sentence = refusal(rig.control.chain, f'formula y="{y}"')
    assert f'at character {marked.index("»") + 1} of "{marked}": ' in sentence
    assert cause in sentence
    assert rig.through(np.uint8([[1]])).pixels == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("y=x + 1", "or are quotes"),
        ('y="x + 1 | log', "closing quote"),
        ("y=a*x a=2 b=3", "unknown option 'b'"),
        ("y=a*x a=2 a=3", "given twice"),
        ("y=a*x a=two", "a is 'two'"),
        ("y=row row=2", "its own meaning"),
        (f"y=x{'+x' * 64}", "more than 128"),
        (f'y="x{" " * 1000}"', "at most 1000 bytes"),
        (f"y={conditions(3)!r}", "more than 5 values"),
        ("y=x " + " ".join(f"n{i}=1" for i in range(17)), "at most 16"),
        ("y=x*x | regulate target=9", "proportional to the dose"),
    ],
)
def test_refusals(rig, text, cause):
    assert cause in refusal(rig.control.chain, f"formula {text}")


def test_the_longest_and_deepest_expressions(rig, rng):
    x = awkward(rng)
    for y in f"x{'+x' * 63}", balanced(4), conditions(2), "(" * 32 + "x" + ")" * 32:
        text = f'formula y="{y}" | formula y="{y}" | formula y="x / 2"'
        rig.control.chain(text)
        assert_array_equal(rig.through(x).pixels, evaluate(y, evaluate(y, x, {}), {}) / 2)


def test_set_changes_numbers_and_the_expression_and_keeps_the_past(rig):
    one = np.uint8([[1]])
    rig.control.chain(
        "tap | formula y=\u201ca \u00d7 x\n+ previous\u201d a = \u22122 | flip axis=x"
    )
    assert rig.through(one).pixels == -1
    ctl(rig.daemon, "set", "formula.a=10")
    assert rig.through(one).pixels == 9
    ctl(rig.daemon, "set", "formula.y=previous / b + (x == 1)", "formula.a=", "formula.b=3")
    assert rig.through(one).pixels == 4
    chain = 'tap | formula y="previous / b + (x == 1)" b=3 | flip axis=x'
    assert rig.control.status()["chain"] == chain
    assert "is not STAGE" in refusal(rig.control.set, {"formula.y": 'x" | log i0="1'})


def test_a_plane_takes_a_numbers_place_and_may_go_again(rig):
    frame, half = np.full(SHAPE, 8, np.uint8), np.full(SHAPE, 0.5)
    rig.control.chain("formula y=x*a a=2 | regulate target=9")
    rig.control.load("plane:a", half)
    assert (rig.through(frame).pixels == 4).all()
    assert "before flip" in refusal(rig.control.chain, "flip axis=x | formula y=a")
    assert "own meaning" in refusal(rig.control.load, "plane:row", half)
    assert "plane:a is 37 x 9" in refusal(rig.control.load, "dark", half.T)
    for name in "bcdefgh":
        rig.control.load(f"plane:{name}", half)
    assert "8 planes" in refusal(rig.control.load, "plane:i", half)

    rig.control.chain("formula y=x*a*h")
    rig.control.unload("plane:a")
    result = rig.through(frame)
    assert (result.pixels == 8).all()
    assert not result.header["calibrated"]


def test_planes_come_back_from_files_sets_restarts_and_recordings(connect, start, rng, tmp_path):
    a, b, frame = *rng.normal(0, 9, (2, *SHAPE)).astype(np.float32), noise(rng, SHAPE)
    np.save(tmp_path / "a.npy", a)
    tifffile.imwrite(tmp_path / "b.tif", b)
    config = tmp_path / "fluorod.conf"
    config.write_text('plane = a=a.npy\nchain = formula y="x - a"  # in quotes\n')
    flags = "--config", config, "--record-dir", tmp_path
    rig = connect(*flags, chain=None, state_dir=tmp_path / "state")
    rig.control.record_start("run.h5", "raw")
    results = [rig.through(frame).pixels.copy()]

    np.save(tmp_path / "a.npy", 2 * a)
    assert rig.control.reload()["changed"] == ["plane:a"]
    assert "plane:b" in ctl(rig.daemon, "load", "plane:b", tmp_path / "b.tif")
    rig.control.chain(chain := 'formula y="(x - a) * b"')
    rig.control.save_set("both")
    rig.control.unload("all")
    rig.control.use_set("both")
    results.append(rig.through(frame).pixels.copy())
    assert_array_equal(results, [frame - a, (frame - 2 * a) * b])
    rig.control.record_stop()
    exported = rig.control.export_set("both")
    rig.daemon.stop()

    restarted = connect(*flags, chain=chain, state_dir=tmp_path / "state")
    assert_array_equal(restarted.through(frame).pixels, results[1])
    done = process(tmp_path / "run.h5", tmp_path / "again.npy", "--as-recorded")
    assert done.returncode == 0, done.stderr
    assert_array_equal(np.load(tmp_path / "again.npy"), results)
    means = {"program": find_program("fluorod"), "backend": BACKEND}
    assert_array_equal(fluorod.process(frame, chain, calibration_set=exported, **means), results[1])

    done = run(
        "fluorod", "--check", "--backend", BACKEND, "--chain", chain, "--state-dir", tmp_path
    )
    assert done.returncode
    assert "(x - »a) * b" in done.stderr


def test_the_manuals_examples_on_real_projections(connect, data, tmp_path):
    folder = data / "savu-pin"
    dark, flat = (tifffile.imread(folder / f"{name}_00001.tiff") for name in ("dark", "flat"))
    raw = tifffile.imread(min(folder.glob("tiffs/*.tiff")))
    scatter = (0.02 * (flat.astype(float) - dark)).astype(np.float32)
    tifffile.imwrite(tmp_path / "scatter.tif", scatter)
    rig, calibration = connect(), Calibration(dark, flat)
    rig.configure("", calibration)
    counts, lines = (
        Chain(text, calibration)(raw).exact
        for text in ("offset | gain | defect", "offset | gain scale=1 | defect | log i0=1")
    )
    page = (Path(__file__).parents[2] / "docs/how-it-works.md").read_text()
    block = re.search(r"## Your own arithmetic.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    expected = [
        counts - 0.9 * scatter,
        counts - 1.1 * scatter,
        lines + 0.08 * lines**2 + 0.01 * lines**3,
        raw * (raw > 4000),
    ]
    for line in block.splitlines():
        _, *words = shlex.split(line.replace("scatter.tif", str(tmp_path / "scatter.tif")), True)
        ctl(rig.daemon, *words)
        if words[0] != "load":
            assert_allclose(rig.through(raw).pixels, expected.pop(0), rtol=1e-5, atol=1e-6)
    assert not expected
