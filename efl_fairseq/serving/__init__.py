"""Puts a classifier behind HTTP, in the schemas that existing clients speak."""
