#include "treadle/parallel.h"

#include "core/collective.h"
#include "core/errors.h"
#include "core/thread_pool.h"
#include "models/relay.h"
#include "tasks/runtime.h"

namespace treadle {

int parallel_rank() {
  return world().rank();
}

void follow(const std::string& model, const ModelOptions& options) {
  if (parallel_rank() == 0) fail<ArgumentError>("rank 0 leads: it makes the Generator");
  ModelOptions own = options;
  own.tensor_parallel = true;
  const Device device = checked_device(own);
  const Model share = load_found(find_model(model, Task::generate, own), model, own, device);
  const ThreadLimit limit(own.threads);
  follow_relay(share, *share.ranks);
}

}  // namespace treadle
