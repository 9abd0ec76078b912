"""A file per family of stages. Each is found and imported by reference.chain."""
