"""What users would write without fluorod: the reference chain in OpenCV, CuPy and PyTorch.

Each runs as a process of its own, so that one that is missing or hangs takes nothing else along.
"""
