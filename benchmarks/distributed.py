"""Two processes against one, each with one thread: python -m benchmarks.distributed

The corpus is one of `benchmarks.scale`, named by its number of documents.
"""

from functools import partial

from benchmarks import common
from benchmarks.scale import fitted

TWO = "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"


def report(measure: str, one: float, pair: dict[str, float]) -> None:
    for way, two in pair.items():
        common.row(f"{measure}, {way}", f"{two:.3f} s", f"{one:.3f} s", f"{one / two:.2f}×", "1.6×", one / two >= 1.6)


def seconds(corpus: str, name: str, *options: object, launcher: tuple[str, ...] = ()) -> float:
    return fitted(int(corpus), name, *options, "--cold", launcher=launcher)[0]


def pairs(corpus: str, name: str, *options: object) -> dict[str, float]:
    """Two processes as they run on one machine, and as they would on two with a network as fast as loopback."""
    ways = {"shared memory": (), "sockets": ("--sockets",)}
    return {way: seconds(corpus, name, *options, *flags, launcher=TWO) for way, flags in ways.items()}


def gibbs(corpus: str) -> None:
    report("a sweep of LDA", seconds(corpus, "lda", "--passes", 64), pairs(corpus, "lda", "--passes", 64))


def svi(corpus: str, each: int) -> None:
    """Two processes with `each` documents a step, against one with as many, and against one with their whole batch."""
    two = pairs(corpus, "sawetm", "--batch", 2 * each)
    for batch, where in ((each, "in each process"), (2 * each, "in all")):
        report(
            f"an epoch of SawETM, {batch:,} documents a step {where}", seconds(corpus, "sawetm", "--batch", batch), two
        )


if __name__ == "__main__":
    batches = {f"svi-{each}": partial(svi, each=each) for each in (200, 1000, 5000)}
    common.main(__doc__, {"gibbs": gibbs} | batches, ["100000"])
