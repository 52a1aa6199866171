"""Timing against other libraries, and the GPU check. It needs the `speed` extra."""
