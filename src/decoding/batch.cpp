#include "decoding/batch.h"

#include <algorithm>

#include "core/gpu/queue.h"
#include "core/profile/events.h"
#include "ops/choose_tokens.h"
#include "ops/rows.h"

namespace treadle {
namespace {

void encode_sources(const Model& model, std::span<Job* const> jobs) {
  std::vector<Job*> waiting;
  std::vector<std::span<const int32_t>> sources;
  for (Job* job : jobs) {
    if (job->source().empty()) continue;
    waiting.push_back(job);
    sources.push_back(job->source());
  }
  if (waiting.empty()) return;
  std::vector<Memory> memories = model.remember(sources);
  for (size_t index = 0; index < waiting.size(); ++index) {
    waiting[index]->set_memory(std::move(memories[index]));
  }
}

// Every tensor that it makes is gone when it returns, so the next step's get the same addresses.
std::vector<TokenChoice> choose_next(const Model& model, Step& step, std::span<Job* const> jobs) {
  Observer observer;
  for (const Job* job : jobs) observer.want(job->attention_heads());
  observer.attach_to(step, model.device);
  Tensor states = model.decoder(step);
  std::vector<int32_t> rows;
  std::vector<TokenRules> rules;
  for (Job* job : jobs) job->read_states(states, rows, rules);
  if (rows.empty()) return {};
  if (std::ssize(rows) < step.rows() || std::ranges::adjacent_find(rows) != rows.end()) {
    states = take_rows(states, Tensor::of(rows, {std::ssize(rows)}));
  }
  const Tensor logits = model.head(states);
  std::vector<TokenChoice> choices = choose_tokens(logits, rules);
  int64_t first = 0;
  for (Job* job : jobs) first = job->observe(rows, first, logits, observer);
  return choices;
}

}  // namespace

void run_step(const Model& model, std::span<Job* const> jobs) {
  if (jobs.empty()) return;
  const auto scope = model.use_stream();
  encode_sources(model, jobs);

  const bool reads_prompt =
      std::ranges::any_of(jobs, [](const Job* job) { return job->prompt_left() > 1; });
  const profile::Stage stage(reads_prompt ? "prompt" : "step");
  Step step = model.new_step();
  int64_t prompt_room = batch_limits(model.device).prompt_rows;
  for (Job* job : jobs) prompt_room -= job->add_rows(step, prompt_room);
  step.cache_memory.finish_copies();
  std::vector<TokenChoice> choices;
  gpu::as_graph(model.device, [&] { choices = choose_next(model, step, jobs); });

  std::span<const TokenChoice> rest = choices;
  for (Job* job : jobs) rest = job->take_choices(rest);
}

}  // namespace treadle
