// A message is a list of lists of integers, each after its length: the pages that are gone, the new
// ones, pairs of a copy and its original, the tokens, and then one for each sequence. An empty
// message is the last.

#include "models/relay.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <unordered_map>

#include "core/errors.h"
#include "core/storage.h"
#include "core/transfer.h"

namespace treadle {
namespace {

using Words = std::vector<int64_t>;

// A sequence's list has these, and then its pages.
enum SequenceField : uint8_t { row_count, first_position, planned_length, first_page };

// A process loads one model at most.
std::atomic<Relay*> living_relay = nullptr;

int64_t name_of(const std::byte* page) {
  return static_cast<int64_t>(reinterpret_cast<intptr_t>(page));
}

void append(Words& message, const Words& list) {
  message.push_back(std::ssize(list));
  message.insert(message.end(), list.begin(), list.end());
}

std::span<const int64_t> take_list(std::span<const int64_t>& rest) {
  const std::span list = rest.subspan(1, rest[0]);
  rest = rest.subspan(list.size() + 1);
  return list;
}

void exchange(Collective& collective, Words& message) {
  int64_t count = std::ssize(message);
  collective.broadcast(&count, sizeof count);
  message.resize(count);
  if (count > 0) collective.broadcast(message.data(), count * int64_t{sizeof count});
}

class Follower {
 public:
  explicit Follower(const Model& model) : model_(model) {}

  void run(std::span<const int64_t> message) {
    Step step = model_.new_step();
    const int64_t bytes = model_.cache_layout.page_bytes();
    for (const int64_t page : take_list(message)) pages_.erase(page);
    for (const int64_t page : take_list(message)) pages_[page] = step.cache_memory.allocate(bytes);
    for (std::span pairs = take_list(message); !pairs.empty(); pairs = pairs.subspan(2)) {
      copy_memory({own(pairs[0]), model_.device}, {own(pairs[1]), model_.device}, bytes);
    }
    for (const int64_t token : take_list(message)) {
      step.tokens.push_back(static_cast<int32_t>(token));
    }
    std::vector<std::vector<std::byte*>> addresses;
    while (!message.empty()) add_sequence(take_list(message), addresses.emplace_back(), step);
    model_.decoder(step);
  }

 private:
  std::byte* own(int64_t page) const { return pages_.at(page)->data(); }

  void add_sequence(std::span<const int64_t> sequence, std::vector<std::byte*>& addresses,
                    Step& step) const {
    for (const int64_t page : sequence.subspan(first_page)) addresses.push_back(own(page));
    if (sequence[planned_length] > 0) {
      step.planned_lengths[step.history.size()] = sequence[planned_length];
    }
    const int64_t begin = sequence[first_position];
    const int64_t end = begin + sequence[row_count];
    step.history.push_back({step.rows(), end - begin, begin, end, addresses.data()});
    for (int64_t position = begin; position < end; ++position) {
      step.positions.push_back(static_cast<int32_t>(position));
    }
  }

  const Model& model_;
  std::unordered_map<int64_t, std::shared_ptr<Storage>> pages_;
};

}  // namespace

Relay::Relay(std::shared_ptr<const Ranks> ranks) : ranks_(std::move(ranks)) {
  living_relay = this;
  std::atexit([] {
    if (Relay* relay = living_relay) relay->dismiss();
  });
}

Relay::~Relay() {
  living_relay = nullptr;
  dismiss();
}

// After a step that failed, exiting without a word is what makes `mpirun` end the others.
void Relay::dismiss() {
  if (generation_ != platform::fork_generation()) return;
  const std::lock_guard lock(mutex_);
  if (in_step_ || std::exchange(dismissed_, true)) return;
  Words last;
  exchange(ranks_->collective(), last);
  ranks_->collective().finish();
}

Tensor Relay::run(const Transformer& decoder, const Step& step) {
  if (generation_ != platform::fork_generation()) {
    fail<UnsupportedError>("a tensor-parallel model can't be used after a fork");
  }
  const std::lock_guard lock(mutex_);
  if (in_step_ || dismissed_) fail<Error>("the other ranks are out of reach; start the job again");
  in_step_ = true;
  Words message = message_for(step);
  exchange(ranks_->collective(), message);
  Tensor states = decoder(step);
  in_step_ = false;
  return states;
}

Words Relay::message_for(const Step& step) {
  Words gone;
  std::erase_if(pages_, [&](const CacheMemory::Page& page) {
    const bool is_gone = page.storage.expired();
    if (is_gone) gone.push_back(name_of(page.address));
    return is_gone;
  });
  Words made;
  for (const CacheMemory::Page& page : step.cache_memory.logged_pages()) {
    made.push_back(name_of(pages_.emplace_back(page).address));
  }
  Words copies;
  for (const auto& [copy, original] : step.cache_memory.logged_copies()) {
    copies.insert(copies.end(), {name_of(copy), name_of(original)});
  }
  Words message;
  for (const Words& list : {gone, made, copies, Words(step.tokens.begin(), step.tokens.end())}) {
    append(message, list);
  }
  for (size_t index = 0; index < step.history.size(); ++index) {
    const KvSpan& span = step.history[index];
    const auto planned = step.planned_lengths.find(index);
    Words sequence{span.rows, span.first_position,
                   planned == step.planned_lengths.end() ? 0 : planned->second};
    for (int64_t page = 0; page * KvLayout::page_positions < span.key_count; ++page) {
      sequence.push_back(name_of(span.pages[page]));
    }
    append(message, sequence);
  }
  return message;
}

void follow_relay(const Model& model, const Ranks& ranks) {
  const auto scope = model.use_stream();
  Follower follower(model);
  for (Words message; exchange(ranks.collective(), message), !message.empty();) {
    follower.run(message);
  }
  ranks.collective().finish();
}

void require_same_model(const Model& model, const Ranks& ranks) {
  using Outline = std::array<int64_t, 4>;
  const Outline own{model.spec.width, model.spec.decoder_layers, model.spec.heads,
                    model.spec.vocabulary_size};
  std::vector<Outline> all(ranks.size());
  ranks.collective().gather(&own, sizeof own, all.data());
  if (std::ranges::count(all, own) == ranks.size()) return;
  fail<ArgumentError>("the ranks have loaded different models");
}

}  // namespace treadle
