import pytest


@pytest.fixture(scope="session")
def trained(tmp_path_factory, nli):
    """A model that knows its 12 training rows, beside them."""
    from efl_fairseq.cli.main import main
    from tests.tiny import LEARN, tickets, write_csv

    folder = tmp_path_factory.mktemp("trained")
    data = write_csv(folder / "train.csv", tickets())
    main(["train", str(data), "-o", str(folder / "model"), "--model", str(nli), *LEARN])
    return folder / "model"


@pytest.fixture
def train(efl, nli, tmp_path):
    from efl_fairseq.zoo.folder import ModelFolder
    from tests.tiny import write_csv

    def run(rows, *options, name="model", header=("text", "label")):
        data = write_csv(tmp_path / f"{name}.csv", rows, header)
        efl(
            "train",
            data,
            "-o",
            tmp_path / name,
            "--model",
            nli,
            "--recipe=blend",
            "--epochs=1",
            *options,
        )
        return ModelFolder.open(tmp_path / name).manifest

    return run
