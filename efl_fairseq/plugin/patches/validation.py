"""What `fairseq-validate` needs to add up its batches, on any number of processes."""

from typing import Any

import torch
from fairseq.distributed import utils as distributed


def gather(data: Any, group: Any = None, max_size: int = 0) -> list[Any]:
    """Every process's `data`. fairseq's `all_gather_list` holds 16 KB, and needs a GPU."""
    if not torch.distributed.is_initialized():
        return [data]
    found = [None] * torch.distributed.get_world_size(group)
    torch.distributed.all_gather_object(found, data, group)
    return found


def gather_any_size() -> None:
    distributed.all_gather_list = gather
