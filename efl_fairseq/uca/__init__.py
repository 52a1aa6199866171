"""The paper's unsupervised contrastive augmentation (UCA), on plain text."""
