#include "ops/ranks.h"

#include <algorithm>
#include <vector>

#include "core/errors.h"
#include "core/gpu/queue.h"
#include "core/log.h"
#include "core/platform/shared_library.h"
#include "treadle/device.h"
#include "treadle/elementwise.h"
#include "treadle/values.h"
#include "treadle/views.h"

namespace treadle {
namespace {

// The little of NCCL 2's interface that is used, so that building needs no header of its. RCCL has
// the same.
struct UniqueId {
  char bytes[128];
};
using GetUniqueId = int(UniqueId* id);
using InitRank = int(void** communicator, int size, UniqueId id, int rank);
using AllReduce = int(const void* from, void* to, size_t count, int type, int operation,
                      void* communicator, void* stream);
constexpr int nccl_float32 = 7;
constexpr int nccl_sum = 0;

void check(int status, const char* call) {
  if (status != 0) {
    fail<Error>("{} failed with the status {}; NCCL_DEBUG=WARN says why", call, status);
  }
}

}  // namespace

Ranks::Ranks(Collective& collective, Device device) : collective_(collective) {
  if (!device.is_cpu()) connect_gpus(device);
}

void Ranks::connect_gpus(Device device) {
  const char* name = device.kind == Device::Kind::cuda ? "libnccl.so.2" : "librccl.so.1";
  const platform::SharedLibrary library(name);
  auto* get_id = reinterpret_cast<GetUniqueId*>(library.find("ncclGetUniqueId"));
  auto* init_rank = reinterpret_cast<InitRank*>(library.find("ncclCommInitRank"));
  all_reduce_ = library.find("ncclAllReduce");
  const char lacks = get_id == nullptr || init_rank == nullptr || all_reduce_ == nullptr ? 1 : 0;
  std::vector<char> lacking(size());
  collective_.gather(&lacks, 1, lacking.data());
  if (std::ranges::count(lacking, 1) > 0) {
    if (rank() == 0) {
      warn("a rank has no {}, so the GPUs' sums go through the host, which is slow", name);
    }
    return;
  }
  UniqueId id{};
  if (rank() == 0) check(get_id(&id), "ncclGetUniqueId");
  collective_.broadcast(&id, sizeof id);
  const gpu::Queue selected(device);
  check(init_rank(&communicator_, size(), id, rank()), "ncclCommInitRank");
}

Tensor Ranks::sum(const Tensor& own) const {
  if (communicator_ != nullptr) {
    void* stream = gpu::Stream::current(own.device()).handle();
    const gpu::Queue selected(own.device());
    check(reinterpret_cast<AllReduce*>(all_reduce_)(own.data(), own.data(), own.element_count(),
                                                    nccl_float32, nccl_sum, communicator_, stream),
          "ncclAllReduce");
    return own;
  }
  // MPI's own sums choose their order by the size, so a row's would depend on its batch.
  const Tensor local = to_device(own, {});
  const Tensor all = Tensor::empty({size(), own.element_count()});
  collective_.gather(local.data(), own.element_count() * size_of(DType::float32), all.data());
  Tensor total = select(all, 0, 0);
  for (int other = 1; other < size(); ++other) total = total + select(all, 0, other);
  return to_device(reshape(total, own.shape()), own.device());
}

}  // namespace treadle
