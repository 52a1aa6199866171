"""Frozen encoders, and the features that they give."""
