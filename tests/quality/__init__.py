"""How good the pictures are, measured against the simulator's truth. Run `tools/quality`."""
