# @package _group_
# The paper's settings for a whole training set. The rate warms up for 6% of the updates, and then
# falls to zero. Ten epochs are 10 * ceil(rows / 32) updates, or with more than two described
# classes 10 * ceil(2 * rows / 32). SST-2's are these:
#
#   fairseq-hydra-train --config-dir examples/hydra --config-name full_data \
#       task.data=BIN checkpoint.save_dir=MODEL \
#       lr_scheduler.total_num_update=21050 lr_scheduler.warmup_updates=1263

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
  pretrained: roberta.large.mnli

criterion:
  _name: entailment_fewshot

optimizer:
  _name: adam
  weight_decay: 0.1

lr_scheduler:
  _name: polynomial_decay
  total_num_update: ???
  warmup_updates: ???

optimization:
  lr: [1e-5]
  max_epoch: 10

dataset:
  batch_size: 32
  validate_interval: 1

distributed_training:
  distributed_world_size: 1

checkpoint:
  save_dir: ???
