"""Training from Python. All of it is done by fairseq-train; this builds its command line."""
