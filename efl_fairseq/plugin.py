"""What `--user-dir efl_fairseq` loads: importing this registers everything with fairseq."""

from efl_fairseq.compat import trainer
from efl_fairseq.criterions.contrastive_fewshot import ContrastiveFewshotCriterion
from efl_fairseq.criterions.entailment_fewshot import EntailmentFewshotCriterion
from efl_fairseq.models.efl_roberta import EflRobertaModel
from efl_fairseq.tasks.entailment_fewshot import EntailmentFewshotTask

__all__ = [
    "ContrastiveFewshotCriterion",
    "EflRobertaModel",
    "EntailmentFewshotCriterion",
    "EntailmentFewshotTask",
]

trainer.repair(EntailmentFewshotTask)
