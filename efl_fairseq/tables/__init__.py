"""Reads and writes the files that hold rows. It does not import torch."""
