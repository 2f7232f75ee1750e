#include "tasks/prompts.h"

#include <numeric>

#include "tasks/monitors.h"

namespace treadle {

std::vector<Outcome> read_prompts(Scheduler& scheduler, std::vector<Request> requests,
                                  const Monitor& monitor) {
  for (Request& request : requests) request.search.max_new_tokens = 0;
  return scheduler.run(std::move(requests), throwing(monitor));
}

Request with_all_logits(Request request) {
  request.logits_at.resize(request.prompt.size());
  std::iota(request.logits_at.begin(), request.logits_at.end(), 0);
  return request;
}

Tensor prompt_logits(Scheduler& scheduler, Request request, const Monitor& monitor) {
  return read_prompts(scheduler, {with_all_logits(std::move(request))}, monitor).front().logits;
}

}  // namespace treadle
