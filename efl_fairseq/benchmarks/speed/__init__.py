"""Timing against other libraries, and the GPU check."""
