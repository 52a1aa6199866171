"""Repairs to the options that fairseq's command line works out."""

from argparse import Namespace

import torch


def settle_options(args: Namespace) -> None:
    # fairseq takes --bf16 to mean a TPU.
    if getattr(args, "bf16", False):
        args.tpu = False
    # NCCL and torch's own wrapper, as fairseq builds it, both need a GPU.
    if getattr(args, "cpu", False) or not torch.cuda.is_available():
        args.distributed_backend = "gloo"
        args.ddp_backend = "legacy_ddp"
