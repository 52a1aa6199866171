# @package _group_
# The paper's few-shot settings on XLM-R. Binarize with --model xlmr.large.xnli, for its vocabulary.
# To validate in other languages, add such splits as dataset.valid_subset=\'valid-de,valid-fr\'.
#
#   fairseq-hydra-train --config-dir examples/hydra --config-name xlmr \
#       task.data=BIN checkpoint.save_dir=MODEL

hydra:  # Stay in the working folder, so that relative paths hold.
  run:
    dir: .
  output_subdir: null

common:
  user_dir: efl_fairseq
  log_format: simple

task:
  _name: entailment_fewshot
  data: ???
  separate_passes: true

model:
  _name: efl_roberta
  pretrained: xlmr.large.xnli

criterion:
  _name: entailment_fewshot

optimizer:
  _name: adam

lr_scheduler:
  _name: fixed

optimization:
  lr: [1e-5]
  max_epoch: 10

dataset:
  batch_size: 8
  validate_interval: 10

distributed_training:
  distributed_world_size: 1

checkpoint:
  save_dir: ???
