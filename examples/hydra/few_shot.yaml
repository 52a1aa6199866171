# @package _group_
# The paper's few-shot settings. Hydra changes the working folder, so give absolute paths:
#
#   fairseq-hydra-train --config-dir examples/hydra --config-name few_shot \
#       task.data=$PWD/BIN checkpoint.save_dir=$PWD/MODEL

common:
  user_dir: efl_fairseq
  log_format: simple

task:
  _name: entailment_fewshot
  data: ???
  separate_passes: true
  uca: false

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
