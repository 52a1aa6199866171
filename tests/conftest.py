import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

# One thread is fastest for tiny models, here and in the processes that tests start.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["EFL_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def embedders(tmp_path_factory, own_cache):
    """Caches tiny stand-ins for the zoo's embedders and DeBERTas, so none is downloaded."""
    from efl_fairseq.zoo.names import NAMED
    from efl_fairseq.zoo.resolve import cached_at, resolve
    from tests.tiny import write_deberta, write_embedder

    root = tmp_path_factory.mktemp("embedders")
    for name, family in (("mpnet.base", "mpnet"), ("minilm.l12", "bert")):
        write_embedder(root / family, family)
        resolve(root / family).copy_to(cached_at(NAMED[name]))
    for name in ("e5.base", "minilm.multilingual"):
        resolve(root / "bert").copy_to(cached_at(NAMED[name]))
    for name, layers in (("deberta.base.zeroshot", 2), ("deberta.large.zeroshot", 3)):
        write_deberta(root / name, layers=layers)
        resolve(root / name).copy_to(cached_at(NAMED[name]))
    return root


@pytest.fixture(scope="session")
def deberta(embedders):
    """A tiny DeBERTa-v3 entailment checkpoint in the Hugging Face layout."""
    return embedders / "deberta.large.zeroshot"


@pytest.fixture(scope="session")
def nli(tmp_path_factory, embedders):
    """A tiny entailment checkpoint in the Hugging Face layout."""
    from tests.tiny import write_checkpoint

    folder = tmp_path_factory.mktemp("models") / "tiny-nli"
    write_checkpoint(folder)
    return folder


@pytest.fixture(scope="session")
def plain(tmp_path_factory):
    """The same with only its language-model head."""
    from tests.tiny import write_checkpoint

    folder = tmp_path_factory.mktemp("models") / "tiny-plain"
    write_checkpoint(folder, classes=None)
    return folder


@pytest.fixture
def mock_hub(tmp_path, monkeypatch):
    """A Hub on the loopback address, with empty caches."""
    from tests.mock_hub import running_hub

    with running_hub(tmp_path, monkeypatch) as hub:
        yield hub


class Command:
    """Runs `efl` in this process."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, *arguments):
        from efl_fairseq.cli.main import main

        self.capsys.readouterr()
        main([str(argument) for argument in arguments])
        self.out, self.err = self.capsys.readouterr()
        return self.out

    def lines(self, *arguments):
        return [json.loads(line) for line in self(*arguments).splitlines()]

    def refusal(self, *arguments):
        with pytest.raises(SystemExit) as stop:
            self(*arguments)
        assert stop.value.code == 2
        return self.capsys.readouterr().err.splitlines()[-1]


@pytest.fixture
def efl(capsys):
    return Command(capsys)


@pytest.fixture
def shell(tmp_path):
    """Runs a real command, away from the checkout."""

    def run(*command, status=0, **environment):
        done = subprocess.run(
            [str(word) for word in command],
            cwd=tmp_path,
            env=os.environ | {name: str(value) for name, value in environment.items()},
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert done.returncode == status, done.stdout[-2000:] + done.stderr[-4000:]
        return done

    return run
