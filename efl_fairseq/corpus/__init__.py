"""Examples, task specs, readers, sampling and augmentation. Plain Python: no torch."""
