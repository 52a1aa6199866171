"""Times prediction and training steps on all threads, while another program uses a core.

    python scripts/time_busy_core.py [--idle] [SPINS ...]

Each SPINS is a value of GOMP_SPINCOUNT: how long an OpenMP thread spins for the others before it
sleeps. The runtime's own default is 300000. Each runs in a new process, since it is read once.
"""

import argparse
import os
import subprocess
import sys
import time

TEXT = "my parcel is late again and nobody answers the phone at your depot so I want a refund"


def measure() -> None:
    """Prints the seconds that MiniLM takes to read 64 short texts, and to train on two batches."""
    from efl_fairseq.classifier.networks import build_network
    from efl_fairseq.classifier.parts.opening import open_part
    from efl_fairseq.classifier.parts.packed import PackedPart
    from efl_fairseq.corpus.examples import Example
    from efl_fairseq.network.network import Network

    part = open_part("minilm.l6", "embedder", "cpu")
    assert isinstance(part, PackedPart)
    rows = part.tokenize([Example(TEXT[: 20 + index]) for index in range(64)])
    batch = [part.formulation(None).sequences(*row.ids)[0] for row in rows[::4]]
    network = build_network(part.checkpoint.manifest, 0, Network)
    network.adopt(part.checkpoint.weights).train()
    jobs = {
        "predict": lambda: part.read(rows),
        "train": lambda: [network(batch).sum().backward() for _ in range(2)],
    }
    part.read(rows[:1])
    for name, job in jobs.items():
        wall, cpu = time.perf_counter(), time.process_time()
        job()
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"  {name}: {wall:.2f} s, and {cpu:.2f} s of CPU", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spins", nargs="*", default=["300000", "10000", "1000", "0"])
    parser.add_argument("--idle", action="store_true", help="start no other program")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        return measure()
    with subprocess.Popen([sys.executable, "-c", "" if args.idle else "while True: pass"]) as other:
        try:
            for spins in args.spins:
                print(f"GOMP_SPINCOUNT={spins}", flush=True)
                environment = os.environ | {"GOMP_SPINCOUNT": spins}
                subprocess.run([sys.executable, __file__, "--child"], env=environment, check=True)
        finally:
            other.kill()


if __name__ == "__main__":
    main()
