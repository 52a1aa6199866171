import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import pytest

from efl_fairseq.serving.batching import Limits
from efl_fairseq.serving.listening import LOOPBACK, listen, quiet_server, url_of

STORED = Path(__file__).parents[1] / "promises" / "v1"


@contextmanager
def running(classifier, limits=None, **options):
    """A client of a real server on the loopback address."""
    from efl_fairseq.serving.app import build_app

    with listen(LOOPBACK, 0) as listener, ThreadPoolExecutor(1) as model_thread:
        app = build_app(classifier, "tickets", limits or Limits(), model_thread, **options)
        server = quiet_server(app)
        thread = threading.Thread(target=server.run, args=([listener],))
        with httpx.Client(base_url=url_of(listener), trust_env=False, timeout=60) as client:
            client.server = server
            thread.start()
            try:
                yield client
            finally:
                server.should_exit = True
                thread.join()


@pytest.fixture
def serve():
    from efl_fairseq.classifier.loading import load

    with ExitStack() as stack:

        def start(model, limits=None, **options):
            classifier = load(model) if isinstance(model, Path) else model
            return stack.enter_context(running(classifier, limits, **options))

        yield start


@pytest.fixture(scope="session")
def classifier():
    from efl_fairseq.classifier.loading import load

    return load(STORED / "model")


@pytest.fixture(scope="session")
def client(classifier):
    with running(classifier) as service:
        yield service
