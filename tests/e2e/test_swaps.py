"""Changes of chain, references and shape between two frames."""

import itertools

import numpy as np
import pytest

from e2e import checked
from e2e.compare import check_chain
from e2e.rig import meanwhile, noise, numbered
from fluorod import ControlError, Receiver, Sender
from harness import wait_until
from harness.daemon import PATIENCE_S

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("way", ["sockets", "ring"])
def test_200_changes_under_load_each_result_is_wholly_of_its_generation(start, stack, way):
    daemon = start(ring=True, chain=checked.CHAIN)
    control, shape = daemon.control, (200, 300)
    source = daemon.ring if way == "ring" else f"{daemon.inputs[0]},queue=4"
    sender = stack.enter_context(Sender(source, control=control, timeout=PATIENCE_S))
    receiver = stack.enter_context(Receiver(daemon.outputs))
    # Change g makes generation g: an odd one of the chain, an even one of the dark.
    factors = [2] + [(change + 1) // 2 % 7 + 1 for change in range(1, 201)]
    darks = [change // 2 for change in range(201)]
    generations, changing = [], True

    def send():
        for number in itertools.takewhile(lambda _: changing, itertools.count()):
            checked.send(sender, [number], shape)
        sender.end()

    def receive():
        for number, result in enumerate(receiver.series(PATIENCE_S)):
            generation = result.header["generation"]
            assert checked.check(result, factors[generation], darks[generation]) == number
            generations.append(generation)

    with meanwhile(send), meanwhile(receive) as reading:
        try:
            for change in range(1, 201):
                if change % 2:
                    reply = control.chain(f"offset | median | convolve kernel={factors[change]}")
                else:
                    reply = control.load("dark", numbered(darks[change], shape))
                assert reply["generation"] == change
                if change % 10 == 0:
                    wait_until(lambda at=change: reading.done() or generations[-1:] == [at])
        finally:
            changing = False

    assert generations == sorted(generations)
    assert len(set(generations)) >= 20
    daemon.await_counts(received=len(generations), processed=len(generations), missing=0)


def test_a_change_holds_for_the_next_frame_sent(rig):
    for factor in range(1, 20):
        generation = rig.control.chain(f"convolve kernel={factor}")["generation"]
        result = rig.through(numbered(3))
        assert (result.header["generation"], result.pixels[0, 0]) == (generation, 3 * factor)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("offset | nonesuch", "nonesuch"),
        ("median size=4", "4"),
        ("median radius=1", "radius"),
        ("median size=3 border=renormalize", "renormalize"),
        ("convolve", "kernel"),
        ("gaussian sigma=nan", "nan"),
        ("recursive weight=2", "2"),
        ("convolve kernel=1,2/3,4", "odd"),
        ("convolve kernel=1,-1,1 border=renormalize", "renormalize"),
        ("regulate k=0", "0"),
        ("regulate | regulate", "regulate"),
    ],
)
def test_a_bad_chain_is_refused_and_the_old_one_stays(rig, text, named):
    rig.control.chain("convolve kernel=2")
    before = rig.control.chain()
    with pytest.raises(ControlError, match=named) as refusal:
        rig.control.chain(text)
    assert refusal.value.usage
    assert rig.control.chain() == before
    assert (rig.through(numbered(4)).pixels == 8).all()


def test_the_chain_as_shown_can_be_given_back(rig):
    shown = rig.control.chain("gaussian sigma=1.5|regulate roi=0,1,2,3 name=dose")["chain"]
    assert rig.control.chain(shown)["chain"] == shown == rig.control.status()["chain"]


def test_state_survives_its_own_options_and_not_a_change_upstream(rig):
    def after(text, value):
        rig.control.chain(text)
        return rig.through(numbered(value)).pixels[0, 0]

    assert after("recursive weight=0.5", 100) == 100
    assert after("recursive weight=0.25", 200) == 125
    assert after("recursive weight=0.25 | median size=3", 25) == 100
    assert after("median size=3 | recursive weight=0.25", 40) == 40


def test_state_restarts_with_the_series_and_the_shape(rig):
    rig.control.chain("recursive weight=0.5")

    def first_pixel(value, series, shape=(4, 6)):
        return rig.through(numbered(value, shape), series=series).pixels[0, 0]

    assert [first_pixel(10, "a"), first_pixel(20, "a"), first_pixel(40, "b")] == [10, 15, 40]
    assert [first_pixel(80, "b", (6, 4)), first_pixel(20, "b", (6, 4))] == [80, 50]
    rig.sender.end()
    assert first_pixel(7, "b", (6, 4)) == 7


def test_shapes_grow_and_shrink_with_frames_in_flight(rig, rng):
    shapes = [(3, 5), (300, 500), (300, 500), (1, 1), (700, 900), (3, 5), (3, 5), (500, 300)]
    frames = [noise(rng, shape) for shape in shapes * 2]
    check_chain(rig, "recursive weight=0.5 | gaussian sigma=0.5", frames)


def test_a_reference_of_another_shape_needs_the_others_unloaded(rig):
    rig.control.chain("offset | gain")
    reply = rig.control.load("dark", np.stack([numbered(2), numbered(4)]))
    assert reply["calibration"]["shape"] == [4, 6]
    assert reply["calibration"]["dark"] == {"frames": 2, "mean": 3}
    with pytest.raises(ControlError, match=r"7 x 5.*6 x 4|6 x 4.*7 x 5"):
        rig.control.load("flat", numbered(9, (5, 7)))
    assert (rig.through(numbered(10)).pixels == 7).all()

    assert rig.control.unload("dark")["calibration"]["shape"] is None
    rig.control.load("flat", numbered(9, (5, 7)))
    assert (rig.through(numbered(10, (5, 7))).pixels == 10).all()
