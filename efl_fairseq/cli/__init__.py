"""The `efl` command: one small file a command, argument handling only."""
