#include "decoding/drafts.h"

#include <algorithm>

#include "core/profile/events.h"
#include "ops/choose_tokens.h"
#include "ops/rows.h"

namespace treadle {
namespace {

// A single token says too little about what follows it.
constexpr int64_t shortest_match = 2;
constexpr int64_t longest_match = 8;

// What the draft model has yet to read of the context and the draft.
std::vector<int32_t> unread_of(const DraftOrder& order) {
  const Draft& draft = *order.draft;
  if (!draft.tokens.empty()) return {draft.tokens.back()};
  const std::span rest = order.context.subspan(draft.cache.length());
  return {rest.begin(), rest.end()};
}

bool can_read(const Model& model, const DraftOrder& order) {
  const auto is_known = [&](int32_t token) { return token < model.decoder.token_table.outputs; };
  return std::ssize(order.context) + order.count <= model.spec.max_positions &&
         std::ranges::all_of(unread_of(order), is_known);
}

}  // namespace

void Draft::settle(int64_t accepted, int64_t sequence_length) {
  const int64_t tried = std::ssize(tokens);
  length = accepted == tried ? std::max(length, tried + 2) : std::max(accepted + 1, tried - 2);
  tokens.clear();
  cache.truncate(sequence_length - 1);
}

std::vector<int32_t> look_up(std::span<const int32_t> context, int64_t count) {
  const int64_t size = std::ssize(context);
  int64_t best = shortest_match - 1;
  int64_t next = 0;
  for (int64_t end = size - 1; end > best && best < longest_match; --end) {
    int64_t match = 0;
    while (match < std::min(end, longest_match) &&
           context[end - 1 - match] == context[size - 1 - match]) {
      ++match;
    }
    if (match <= best) continue;
    best = match;
    next = end;
  }
  std::vector<int32_t> tokens;
  // A match near the end is a loop, which goes on.
  for (int64_t index = 0; next > 0 && index < count; ++index) {
    tokens.push_back(context[next + index % (size - next)]);
  }
  return tokens;
}

void draft_with(const Model& model, std::vector<DraftOrder> orders, int64_t prompt_rows,
                int64_t vocabulary_size) {
  const profile::Stage stage("draft");
  while (true) {
    std::erase_if(orders, [&](const DraftOrder& order) {
      return std::ssize(order.draft->tokens) >= order.count || !can_read(model, order);
    });
    if (orders.empty()) return;
    Step step = model.new_step();
    std::vector<int32_t> rows;
    for (DraftOrder& order : orders) {
      const std::vector<int32_t> unread = unread_of(order);
      const int64_t count = std::min(std::ssize(unread), prompt_rows + 1);
      prompt_rows -= count - 1;
      step.add_continuation(std::span(unread).first(count), order.draft->cache, nullptr);
      rows.push_back(static_cast<int32_t>(step.rows() - 1));
      if (count < std::ssize(unread)) order.count = 0;
    }
    step.cache_memory.finish_copies();
    const Tensor states = take_rows(model.decode(step), Tensor::of(rows, {std::ssize(rows)}));
    const std::vector<TokenChoice> choices =
        choose_tokens(model.head(states), std::vector<TokenRules>(rows.size()));
    for (size_t index = 0; index < orders.size(); ++index) {
      DraftOrder& order = orders[index];
      const auto& best = choices[index].candidates;
      if (!choices[index].finite || best.empty() || best[0].token >= vocabulary_size) {
        order.count = 0;
      }
      if (order.count > 0) order.draft->tokens.push_back(best[0].token);
    }
  }
}

}  // namespace treadle
