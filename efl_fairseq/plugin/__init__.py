"""The fairseq plugin. `--user-dir efl_fairseq` imports this, which registers all of it.

task.py          the task `entailment_fewshot`, with its options in task_options.py
criterions.py    the criterions `entailment_fewshot` and `contrastive_fewshot`
model.py         the model `efl_roberta`, and an architecture for each checkpoint of the zoo
datasets.py      the training items, and the UCA dataset that adds augmented ones
binarized.py     the data folder that the task reads
save_folder.py   the checkpoints and the model that a run leaves
patches/         repairs to fairseq itself
"""

from efl_fairseq.plugin import patches  # noqa: F401 - It must import fairseq first.
from efl_fairseq.plugin.criterions import ContrastiveFewshotCriterion, EntailmentFewshotCriterion
from efl_fairseq.plugin.model import EflRobertaModel
from efl_fairseq.plugin.patches import checkpoints, commands, trainer
from efl_fairseq.plugin.task import EntailmentFewshotTask

__all__ = [
    "ContrastiveFewshotCriterion",
    "EflRobertaModel",
    "EntailmentFewshotCriterion",
    "EntailmentFewshotTask",
]

commands.repair()
trainer.repair(EntailmentFewshotTask)
checkpoints.repair(EntailmentFewshotTask)
