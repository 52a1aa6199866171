"""What `--user-dir efl_fairseq` loads: importing this registers everything with fairseq."""

from efl_fairseq.plugin import patches  # noqa: F401 - It must import fairseq first.
from efl_fairseq.plugin.criterions import ContrastiveFewshotCriterion, EntailmentFewshotCriterion
from efl_fairseq.plugin.model import EflRobertaModel
from efl_fairseq.plugin.patches import trainer
from efl_fairseq.plugin.task import EntailmentFewshotTask

__all__ = [
    "ContrastiveFewshotCriterion",
    "EflRobertaModel",
    "EntailmentFewshotCriterion",
    "EntailmentFewshotTask",
]

trainer.repair(EntailmentFewshotTask)
