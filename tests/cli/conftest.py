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
