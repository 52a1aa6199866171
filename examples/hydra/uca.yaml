# @package _group_
# The paper's few-shot settings with contrastive augmentation. docs/uca.md has its other options.
#
#   fairseq-hydra-train --config-dir examples/hydra --config-name uca \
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
  uca: true
  uca_positives: 8
  uca_negatives: 8

model:
  _name: efl_roberta
  pretrained: roberta.large.mnli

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
