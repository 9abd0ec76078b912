"""The benchmark. run.py is its command."""
