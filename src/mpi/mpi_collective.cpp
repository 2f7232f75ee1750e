// MPI's default error handler ends the job, so no call here returns a failure.

#include <mpi.h>

#include <chrono>
#include <thread>

#include "core/collective.h"

namespace treadle {
namespace {

class MpiCollective final : public Collective {
 public:
  // The program may have started MPI itself, as through mpi4py, and then it ends it too.
  explicit MpiCollective(bool started_here) : started_here_(started_here) {
    MPI_Comm_dup(MPI_COMM_WORLD, &all_);
    MPI_Comm_rank(all_, &rank_);
    MPI_Comm_size(all_, &size_);
    MPI_Comm local = MPI_COMM_NULL;
    MPI_Comm_split_type(all_, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &local);
    MPI_Comm_rank(local, &local_rank_);
    MPI_Comm_free(&local);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int local_rank() const override { return local_rank_; }

  // MPI's own waiting spins, which would keep an idle server's cores busy.
  void broadcast(void* data, int64_t bytes) override {
    using namespace std::chrono;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ibcast(data, static_cast<int>(bytes), MPI_BYTE, 0, all_, &request);
    const auto rests_from = steady_clock::now() + milliseconds(100);
    for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), done == 0;) {
      if (steady_clock::now() > rests_from) std::this_thread::sleep_for(milliseconds(1));
    }
  }

  void gather(const void* own, int64_t bytes, void* all) override {
    const auto count = static_cast<int>(bytes);
    MPI_Allgather(own, count, MPI_BYTE, all, count, MPI_BYTE, all_);
  }

  void finish() override {
    if (started_here_) MPI_Finalize();
  }

 private:
  bool started_here_;
  MPI_Comm all_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  int local_rank_ = 0;
};

}  // namespace
}  // namespace treadle

extern "C" [[gnu::visibility("default")]] treadle::Collective* treadle_mpi_open() {
  int started = 0;
  int level = MPI_THREAD_SINGLE;
  MPI_Initialized(&started);
  if (started == 0) MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
  MPI_Query_thread(&level);
  if (level < MPI_THREAD_SERIALIZED) return nullptr;
  static treadle::MpiCollective collective(started == 0);
  return &collective;
}
