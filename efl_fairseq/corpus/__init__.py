"""Defines rows and tasks, and samples and scores them. Nothing here imports torch."""
