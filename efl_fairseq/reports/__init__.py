"""Writes what people read about a model: evaluations, explanations, output rows and plots."""
