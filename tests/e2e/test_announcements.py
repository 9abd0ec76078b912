"""What a detector says at the start of a series reaches readers, and each of its channels does."""

import json

import cbor2
import numpy as np
import pytest

from e2e.dialects import V1, V2, sls
from e2e.rig import numbered
from fluorod import End


def test_the_start_of_an_eiger2_is_in_each_result_of_its_series(foreign, data):
    start = (data / "eiger2-16m-stream-v2" / "start.cbor").read_bytes()
    said, rig = cbor2.loads(start), foreign()
    rig.send([start])
    for number in range(2):
        detector = rig.through(V2.image(numbered(0), number, 15614)).header["detector"]
        assert detector == {
            "wavelength_angstrom": said["incident_wavelength"],
            "energy_ev": said["incident_energy"],
            "distance_m": -said["detector_translation"][2],
            "beam_center_x": said["beam_center_x"],
            "beam_center_y": said["beam_center_y"],
            "pixel_size_x_m": 75e-6,
            "pixel_size_y_m": 75e-6,
            "count_time_s": said["count_time"],
            "frame_time_s": said["frame_time"],
            "saturation_value": 21517,
            "description": "Dectris EIGER2 Si 16M",
            "serial_number": "E-32-0117",
            "sensor_material": "Si",
            "sensor_thickness_m": 450e-6,
            "threshold_ev": said["threshold_energy"],
            "pixel_mask_applied": True,
            "flatfield_applied": True,
            "countrate_correction_applied": True,
            "goniometer": said["goniometer"],
        }
    assert isinstance(rig.through(V2.image(numbered(0), 0, 15615)), End)
    assert "detector" not in rig.through().header


def test_the_start_of_an_eiger_in_stream_v1(foreign, data):
    settings = (data / "eiger4m-stream-v1" / "streamfile_2").read_bytes()
    said = json.loads(settings)
    result = foreign().through([V1.start(1)[0], settings], V1.image(numbered(0)))
    detector = result.header["detector"]
    assert detector["wavelength_angstrom"] == said["wavelength"]
    assert detector["pixel_size_x_m"] == said["x_pixel_size"]
    assert (detector["serial_number"], detector["flatfield_applied"]) == ("E-08-0115", True)
    assert detector["goniometer"]["omega"] == {"start": 0, "increment": 0}


def test_members_of_the_wrong_kind_cost_only_themselves(foreign):
    axes = {"omega": {"start": -90, "increment": 0.5}, "phi": "none", "chi": {"start": [1]}}
    wrong = {"incident_wavelength": float("nan"), "beam_center_x": {}, "sensor_material": 14}
    start = V2.start(1, goniometer=axes, detector_description="é" * 300, beam_center_y=-3, **wrong)
    detector = foreign().through(start, V2.image(numbered(0))).header["detector"]
    assert detector.pop("description").startswith("é" * 30)
    assert detector == {
        "beam_center_y": -3,
        "count_time_s": 0.1,
        "pixel_mask_applied": True,
        "goniometer": {"omega": axes["omega"]},
    }


def test_slsreceiver_announces_through_its_additional_header(foreign):
    added = {"distance_m": "0.12", "omega_start": "5", "omega_increment": "0.1", "energy_ev": "?"}
    assert foreign().through(sls(numbered(0), addJsonHeader=added)).header["detector"] == {
        "description": "JUNGFRAU",
        "pixel_size_x_m": 75e-6,
        "pixel_size_y_m": 75e-6,
        "distance_m": 0.12,
        "goniometer": {"omega": {"start": 5, "increment": 0.1}},
    }


@pytest.mark.gpu
@pytest.mark.parametrize("codec", ["host", "device"])
def test_all_channels_are_sources_with_their_own_masks_and_memory(foreign, codec):
    rig = foreign("--codec", codec, options=",channel=all", chain="recursive weight=0.5")
    levels = {"threshold_1": 100, "threshold_2": 8}
    masks = {name: np.eye(4, 6, k, "<u4") for k, name in enumerate(levels)}
    packed = {name: V2.array(masks[name]) for name in reversed(masks)}
    for series in 1, 2:
        rig.send(V2.start(series, 3, channels=list(levels), pixel_mask=packed))
        for number, share in enumerate((1, 1.5, 2.25)):
            images = {name: numbered(level * (number + 1)) for name, level in levels.items()}
            data = {name: V2.array(pixels) for name, pixels in images.items()}
            rig.send(V2.image(numbered(0), number, series, data=data))
            for name, level in levels.items():
                result = rig.through()
                assert (result.header["source"], result.header["frame"]) == (name, number)
                assert result.header["detector"]["count_time_s"] == 0.1
                assert np.array_equal(result.pixels, np.where(masks[name], -1, level * share))
        end = {"event": "end", "series": str(series), "frames": 6, "results": 6 * series}
        assert rig.through(V2.end(series)).header == end
    status = rig.daemon.await_counts(received=12, processed=12, missing=0, repeated=0)
    assert status["last_error"] is None


def test_a_damaged_channel_costs_only_itself(foreign):
    rig = foreign(options=",channel=all")
    data = {"a": b"no array"} | {name: V2.array(numbered(7)) for name in "bcde"}
    rig.send(V2.image(numbered(0), data=data))
    assert [rig.through().header["source"] for _ in range(3)] == list("bcd")
    assert "more than 4 channels" in rig.daemon.await_counts(rejected=2)["last_error"]
