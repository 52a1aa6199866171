"""The paper's benchmarks: what they are, how they are published and what the paper measured."""
