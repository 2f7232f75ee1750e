#pragma once

// How the processes that `mpirun` started reach each other. libtreadle_mpi.so implements it, and is
// loaded on demand, so that nothing else needs MPI.

#include <cstdint>

namespace treadle {

// Every rank makes the same calls in the same order, from one thread at a time. If a rank dies, or
// exits without `finish`, `mpirun` ends the others.
class Collective {
 public:
  virtual int rank() const = 0;
  virtual int size() const = 0;
  // Among the ranks on this machine.
  virtual int local_rank() const = 0;

  // From rank 0. The others sleep if it takes long.
  virtual void broadcast(void* data, int64_t bytes) = 0;
  // `all` gets each rank's bytes, in the ranks' order.
  virtual void gather(const void* own, int64_t bytes, void* all) = 0;
  virtual void finish() = 0;

 protected:
  ~Collective() = default;
};

// The library's one symbol. It gives null if the MPI can't take calls from several threads.
inline constexpr const char* open_collective_symbol = "treadle_mpi_open";
using OpenCollective = Collective*();

// Throws an UnsupportedError if Treadle was built without MPI.
Collective& world();

}  // namespace treadle
