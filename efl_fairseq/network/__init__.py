"""The encoder, its heads and their input. Plain torch: no fairseq, no files."""
