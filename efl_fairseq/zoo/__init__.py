"""Model folders, and how other people's checkpoints become one."""
