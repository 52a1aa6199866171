import sys
from argparse import Namespace

from tests.plugin.rig import Rig
from tests.tiny import tickets

IDLE = """
import dataclasses, os, sys
assert "_efl_fairseq_startup" in sys.modules
assert not {"efl_fairseq", "fairseq", "torch"} & set(sys.modules)
assert dataclasses._process_class.__module__ == "dataclasses"
os.environ.pop("GOMP_SPINCOUNT", None)
import fairseq_cli, hydra.conf
assert "torch" not in sys.modules and os.environ["GOMP_SPINCOUNT"] == "1000"
@dataclasses.dataclass
class Mine:
    x: int = 0
print(Mine.__hash__, hydra.conf.RunDir.__hash__ is object.__hash__)
"""
WITHOUT_HOOK = """
import logging, random, sys
import numpy, torch
def state():
    return random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
before = state()
sys.meta_path[:] = [f for f in sys.meta_path if type(f).__name__ != "EflImportWatcher"]
from efl_fairseq import EflRobertaModel
print(logging.getLogger().handlers, state() == before)
"""


def test_the_hook_waits_and_leaves_other_dataclasses_alone(shell):
    assert shell(sys.executable, "-c", IDLE).stdout == "None True\n"


def test_importing_needs_no_hook_and_leaves_logging_and_random_state_alone(shell):
    assert shell(sys.executable, "-c", WITHOUT_HOOK).stdout == "[] True\n"


def test_the_best_score_survives_a_nan_but_not_its_run(tmp_path, nli):
    from fairseq import checkpoint_utils

    rig = Rig(tmp_path, nli, train=tickets(), valid=tickets(seed=1))
    best = "--best-checkpoint-metric accuracy --maximize-best-checkpoint-metric"
    rig.train(name="first")
    save = checkpoint_utils.save_checkpoint
    save.best = 2.0
    assert (rig.train(best) / "checkpoint_best.pt").exists()

    score = save.best
    options = Namespace(maximize_best_checkpoint_metric=True, no_save=True)
    save(options, Namespace(data_parallel_rank=1, task=None), None, float("nan"))
    assert save.best == score <= 1
