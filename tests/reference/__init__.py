"""What fluorod should compute, in float64 NumPy and SciPy.

It is written from the manual and shares nothing with kernels/. To add a stage, put a function
with the `stage` decorator in any file of stages/.
"""

from reference.calibration import Calibration
from reference.chain import REFERENCE_CHAIN, Chain, Result, parse_chain
from reference.registry import STAGES

__all__ = ["REFERENCE_CHAIN", "STAGES", "Calibration", "Chain", "Result", "parse_chain"]
