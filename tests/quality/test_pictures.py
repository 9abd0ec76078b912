"""The manual has a picture for each stage and preset."""

import re
from pathlib import Path

from harness import Daemon

DOCS = Path(__file__).parents[2] / "docs"


def test_every_stage_and_preset_is_pictured():
    with Daemon() as daemon:
        offered = daemon.control.stages()
    names = {each["name"] for each in offered["stages"] + offered["presets"]}
    manual = (DOCS / "reference/stages.md").read_text()
    assert names <= set(re.findall(r"\(\.\./pictures/(\w+)\.png\)", manual))
    assert names <= {picture.stem for picture in DOCS.glob("pictures/*.png")}
