import re

import pytest

from efl_fairseq.training.fairseq_process import run_fairseq
from tests.plugin.rig import Rig


@pytest.mark.parametrize("limit", ["", "--max-update 1", "--max-update 1000"])
def test_the_bar_is_full_at_whichever_limit_ends_the_run(tmp_path, nli, capsys, limit):
    run_fairseq(Rig(tmp_path, nli).line(limit), tmp_path / "log", progress=True)
    assert re.findall(r"Training +(\d+)%", capsys.readouterr().err)[-1] == "100"
