"""A recording has a frame's own pixels, though the buffers that held them are used again at once.

It needs no library to read the file, so that it runs wherever there is a GPU.
"""

import pytest

from e2e.rig import Rig, noise

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("mode", ["serial", "frames", "bands", "mapped"])
@pytest.mark.parametrize("ring", [False, True])
def test_each_frame_and_result_is_in_the_file(start, rng, tmp_path, mode, ring):
    daemon = start("--record-dir", tmp_path, "--mode", mode, chain="median size=3", ring=ring)
    frames = noise(rng, (20, 200, 301))
    with Rig(daemon, source=daemon.ring if ring else None) as rig:
        daemon.control.record_start("run", "both")
        results = rig.process(frames)
    assert daemon.control.record_stop()["frames"] == len(frames)

    contents, at = (tmp_path / "run.h5").read_bytes(), 0
    for frame, result in zip(frames, results, strict=True):
        at = contents.index(frame.tobytes(), contents.index(result.pixels.tobytes(), at))
