#pragma once

#include <memory>

#include "exchange.h"
#include "metrics.h"
#include "models.h"
#include "workers.h"

namespace treadle::server {

// Takes each request to its route. The calls are for the thread that speaks HTTP, and are quick.
class Api {
 public:
  // Loads the models. `settings` must outlive it.
  Api(const Settings& settings, bool is_loopback);

  // Before the body arrives: the most bytes that it may have. Throws an ApiError to refuse it.
  int64_t admit(const Request& head);
  // Takes the body out of `request`. If it throws, the reply is unused.
  void answer(Request& request, const std::shared_ptr<Reply>& reply);
  // For a request that was refused.
  void count(const Request& request, int status);

 private:
  void require_room();
  Response report(const Request& request);

  const Settings& settings_;
  bool is_loopback_;
  int64_t started_;
  Models models_;
  Metrics metrics_;
  Workers workers_;  // last, so that they end first
};

}  // namespace treadle::server
