"""How rows become features: the cache on disk, and the work that is not done twice."""

import sqlite3
import time
from contextlib import closing

import pytest
import torch

from efl_fairseq.classifier.loading import load
from efl_fairseq.classifier.parts import cache
from efl_fairseq.classifier.parts.features import read_features
from efl_fairseq.classifier.parts.opening import open_part
from efl_fairseq.corpus.examples import Example
from efl_fairseq.zoo.checksums import checksum
from efl_fairseq.zoo.tokenizer import Tokenizer
from tests.gpu.simulated import simulated_cuda
from tests.tiny import ticket_spec, tickets

# Each entry takes about 10 kB.
ENTRIES = {checksum(number): {"x": torch.full((1, 2500), float(number))} for number in range(240)}
KEYS = list(ENTRIES)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EFL_CACHE", str(tmp_path))
    return cache.cache_file()


def hits(keys=KEYS):
    known = cache.fetch(keys)
    assert all(torch.equal(row["x"], ENTRIES[key]["x"]) for key, row in known.items())
    return len(known)


def run_job():
    """Reads all entries in batches, stores those that were missing, and counts the others."""
    count = 0
    for start in range(0, len(KEYS), 20):
        known = cache.fetch(batch := KEYS[start : start + 20])
        cache.store({key: ENTRIES[key] for key in batch if key not in known})
        count += len(known)
    return count


def test_entries_are_private_and_a_damaged_one_is_lost_alone(empty_cache):
    cache.store(ENTRIES)
    assert hits() == 240 and empty_cache.stat().st_mode & 0o077 == 0
    content, value = empty_cache.read_bytes(), ENTRIES[KEYS[7]]["x"].numpy().tobytes()[:64]
    empty_cache.write_bytes(content.replace(value, bytes(64), 1))
    with closing(sqlite3.connect(empty_cache)) as database, database:
        database.execute("UPDATE features SET value = 'not tensors' WHERE key = ?", (KEYS[8],))
    assert (hits(), run_job(), hits()) == (238, 238, 240)


@pytest.mark.parametrize(
    "damage",
    [(b"SQLite", b"ruined"), (b"checksum BLOB", b"chocksum BLOB"), (b"value BLOB", b"v,lue BLOB")],
)
def test_a_damaged_file_starts_again_aloud(empty_cache, caplog, damage):
    cache.store(ENTRIES)
    empty_cache.write_bytes(empty_cache.read_bytes().replace(*damage, 1))
    assert run_job() == 0 and hits() >= 220
    assert "cache was damaged" in caplog.text


def test_a_job_past_the_limit_still_finds_much_and_a_lower_limit_frees_space(
    empty_cache, monkeypatch
):
    monkeypatch.setenv(cache.LIMIT, "0.002")
    assert run_job() == 0
    assert run_job() > 90 and empty_cache.stat().st_size < 2.1e6
    monkeypatch.setenv(cache.LIMIT, "0.0002")
    cache.store({KEYS[0]: ENTRIES[KEYS[0]]})
    assert empty_cache.stat().st_size < 2.2e5 and hits(KEYS[:1]) == 1


def test_a_writer_holds_nobody_up(empty_cache, monkeypatch):
    cache.store(ENTRIES)
    monkeypatch.setattr(cache, "WAIT_SECONDS", 0.05)
    with closing(sqlite3.connect(empty_cache)) as writer:
        writer.execute("DELETE FROM features WHERE key = ?", (KEYS[0],))
        start = time.monotonic()
        assert run_job() == 240 and time.monotonic() - start < 5
    assert hits() == 240


def test_each_text_is_tokenized_once_and_all_in_one_call(deberta, monkeypatch):
    part, rows, calls = open_part(str(deberta), "entailment"), tickets(20), []
    part.room(ticket_spec())
    encode = Tokenizer.encode
    monkeypatch.setattr(Tokenizer, "encode", lambda *a: calls.append(a[1]) or encode(*a))
    read_features({"p": part}, rows, ticket_spec())
    assert [[*filter(None, texts)] for texts in calls] == [[row.text for row in rows]]


def test_a_long_text_is_the_mean_of_its_chunks(deberta):
    part, halves = open_part(str(deberta), "entailment"), ["late " * 80, "code " * 80]
    whole = read_features({"p": part}, [Example("refund"), Example("".join(halves))], ticket_spec())
    apart = part.read([Example(half.strip()) for half in halves], ticket_spec())
    assert whole["p.logits"].shape == (2, 3)
    torch.testing.assert_close(whole["p.logits"][1], apart["logits"].mean(0), atol=0.15, rtol=0)


@pytest.mark.parametrize("kind", ["entailment", "embedder", "fine-tuned"])
def test_a_gpu_gets_one_copy_for_each_batch_and_is_waited_for_only_at_the_end(deberta, kind):
    spec, rows, batches = ticket_spec(), tickets(20), []

    def scorer(device):
        if kind == "fine-tuned":
            described = dict(zip(spec.labels, spec.descriptions, strict=True))
            model = load(deberta, descriptions=described, device=device).scorer
            return model.network, lambda: model.scores(rows).logits
        part = open_part(str(deberta) if kind == "entailment" else "mpnet.base", kind, device)
        return part.network, lambda: torch.cat(
            [*read_features({"p": part}, rows, spec).values()], 1
        )

    expected = scorer("cpu")[1]()
    with simulated_cuda() as gpu:
        network, read = scorer("cuda")
        network.tokens_per_pass = 50
        network.encoder.embeddings.register_forward_hook(lambda *_: batches.append(1))
        gpu.transfers.clear()
        torch.testing.assert_close(read(), expected, atol=0.05, rtol=0)
    assert len(batches) > 8
    assert gpu.transfers["up"] <= len(batches) + 2 and 1 <= gpu.transfers["down"] <= 3
