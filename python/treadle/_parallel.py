"""One generator, with each layer shared out among the processes that `mpirun` starts."""

from treadle import _checks, _native
from treadle._checks import Location
from treadle._options import ModelOptions, checked


def parallel_rank() -> int:
    """This process's rank. It starts MPI, unless the program has."""
    return _native.parallel_rank()


def follow(
    model: Location, *, device: str = "auto", compute_type: str = "auto", threads: int | None = None
) -> None:
    """On every rank but 0: loads its share, and computes it until rank 0's `Generator` is gone.

    That one has `tensor_parallel=True`, and the same model and compute type.
    """
    options = {"device": device, "compute_type": compute_type, "threads": threads}
    _native.follow(_checks.path("model", model), checked(ModelOptions, options))
