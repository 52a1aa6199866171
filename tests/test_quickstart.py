from pathlib import Path

QUICKSTART = Path(__file__).parents[1] / "examples" / "quickstart" / "run.sh"


def test_the_demo_runs_from_sample_to_predictions(shell, embedders):
    printed = shell(QUICKSTART, "demo", FREEZE_LAYERS=1).stdout
    assert "epoch 005, loss" in printed and "24 rows: accuracy" in printed
    assert printed.splitlines()[-1].startswith("Still waiting for my package.\t")


def test_make_demo_prints_a_range_and_predictions(shell, embedders):
    printed = shell(QUICKSTART.with_name("demo.sh"), "demo").stdout
    assert "Accuracy on new texts is likely" in printed
    assert printed.splitlines()[-1].startswith("Still waiting for my package.\t")
