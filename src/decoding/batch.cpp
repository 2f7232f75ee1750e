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
  Tensor states = model.decode(step);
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

void draft_ahead(const Model& model, std::span<Job* const> jobs, int64_t prompt_rows) {
  int64_t spare = batch_limits(model.device).drafting_rows;
  std::vector<Job*> drafting;
  for (Job* job : jobs) {
    spare -= job->beams();
    const Request& request = job->request();
    if (request.prompt_lookup || request.draft_model != nullptr) drafting.push_back(job);
  }
  const Model* draft_model = nullptr;
  std::vector<DraftOrder> orders;
  for (Job* job : drafting) {
    const DraftOrder order = job->order_draft(spare / std::ssize(drafting));
    if (order.count <= 0) continue;
    const Request& request = job->request();
    if (request.prompt_lookup) order.draft->tokens = look_up(order.context, order.count);
    if (request.draft_model == nullptr || !order.draft->tokens.empty()) continue;
    draft_model = request.draft_model;
    orders.push_back(order);
  }
  if (orders.empty()) return;
  draft_with(*draft_model, std::move(orders), prompt_rows, model.spec.vocabulary_size);
}

// Of the jobs of one model. Returns what is left of the room for prompts.
int64_t run_together(const Model& model, std::span<Job* const> jobs, int64_t prompt_room) {
  draft_ahead(model, jobs, prompt_room);
  const bool reads_prompt =
      std::ranges::any_of(jobs, [](const Job* job) { return job->unread() > 1; });
  const profile::Stage stage(reads_prompt ? "prompt" : "step");
  Step step = model.new_step();
  for (Job* job : jobs) prompt_room -= job->add_rows(step, prompt_room);
  if (step.rows() == 0) return prompt_room;
  step.cache_memory.finish_copies();
  std::vector<TokenChoice> choices;
  // A graph would hold its launches back from the sums over ranks.
  gpu::as_graph(model.ranks ? Device() : model.device,
                [&] { choices = choose_next(model, step, jobs); });

  std::span<const TokenChoice> rest = choices;
  for (Job* job : jobs) rest = job->take_choices(rest);
  return prompt_room;
}

}  // namespace

void run_step(const Model& model, std::span<Job* const> jobs) {
  if (jobs.empty()) return;
  const auto scope = model.use_stream();
  encode_sources(model, jobs);

  const BatchLimits limits = batch_limits(model.device);
  const auto is_flowing = [](const Job* job) {
    return job->request().streams && job->unread() == 0;
  };
  int64_t prompt_room =
      std::ranges::any_of(jobs, is_flowing) ? limits.rows_beside_streams : limits.prompt_rows;
  std::vector<Job*> left(jobs.begin(), jobs.end());
  while (!left.empty()) {
    const Model& own = left.front()->model();
    const auto is_own = [&](const Job* job) { return &job->model() == &own; };
    std::vector<Job*> group;
    std::ranges::copy_if(left, std::back_inserter(group), is_own);
    std::erase_if(left, is_own);
    prompt_room = run_together(own, group, prompt_room);
  }
}

}  // namespace treadle
