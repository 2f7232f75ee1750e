"""Starts several ranks on this machine, with Open MPI."""

import shutil

from support.resources import MissingResourceError

# Over shared memory and loopback alone, whatever the count of cores, and also as root.
_FLAGS = (
    "--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader "
    "--mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1 --mca plm isolated"
)


def mpirun(ranks: int) -> list[str]:
    if not (path := shutil.which("mpirun")):
        raise MissingResourceError("there is no mpirun")
    return [path, *_FLAGS.split(), "-n", str(ranks)]
