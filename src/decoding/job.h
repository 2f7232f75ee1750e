#pragma once

#include <exception>

#include "decoding/drafts.h"
#include "decoding/observer.h"
#include "decoding/prefix_cache.h"
#include "decoding/prompt_scores.h"
#include "decoding/search.h"

namespace treadle {

// A request on its way through the model: first its prompt, in chunks, and then its search.
class Job {
 public:
  // Throws an ArgumentError if the model can't take the request.
  Job(Request request, const Model& model);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() = default;

  const Model& model() const { return model_; }
  const Request& request() const { return request_; }

  // The tokens that await the encoder, whose output goes to `set_memory`.
  std::span<const int32_t> source() const;
  void set_memory(Memory memory) { request_.memory = std::move(memory); }

  // Its static prompt, until it has the cache of that.
  std::span<const int32_t> unread_static_prompt() const;
  // Between steps: skips what is kept of its prompt, and has what it has read kept.
  void share_prefixes(PrefixCache& prefixes);

  // Between steps: frees its caches, whose tokens it will read again. It can't if that would rotate
  // them differently.
  bool can_be_preempted() const { return model_.rotates_alike(search_.length()); }
  void preempt();

  // The most rows that it adds to a step after its prompt.
  int64_t beams() const { return search_.width(); }
  // Those whose attention it needs.
  std::span<const HeadIndex> attention_heads() const { return attention_heads_; }
  // The tokens that it must read before it chooses the next, or for several beams, one's.
  int64_t unread() const;
  // The most cache memory that it can hold after `more` further tokens.
  int64_t cache_bytes(int64_t more) const;

  // Asks for up to `most` guesses for the next step. The count is 0 if it can't check any.
  DraftOrder order_draft(int64_t most);

  // Adds a row for each beam and guess, or up to `prompt_room` rows of the prompt, and says how
  // many of those.
  int64_t add_rows(Step& step, int64_t prompt_room);
  // Takes what it needs from its rows of the step's final states, and lists the rows that it wants
  // tokens chosen for, with their rules.
  void read_states(const Tensor& states, std::vector<int32_t>& rows,
                   std::vector<TokenRules>& rules);
  // Once the tokens are chosen, takes what else it needs of the rows that it listed, which begin at
  // `first` in the list and in the logits. Returns where they end.
  int64_t observe(std::span<const int32_t> rows, int64_t first, const Tensor& logits,
                  Observer& observer);
  // Takes its choices from the front of `choices`, and returns the rest.
  std::span<const TokenChoice> take_choices(std::span<const TokenChoice> choices);

  void cancel() { search_.stop(FinishReason::cancelled); }
  void cancel(int hypothesis) { search_.stop(hypothesis, FinishReason::cancelled); }
  void fail_with(std::exception_ptr error) { error_ = std::move(error); }

  bool done() const { return error_ || search_.done(); }
  const std::exception_ptr& error() const { return error_; }
  std::span<const int32_t> settled_tokens() const { return search_.settled_tokens(); }
  std::vector<NewToken> take_news() { return search_.take_news(); }
  Outcome outcome() const;

 private:
  int64_t prompt_left() const { return prompt_end_ - prompt_read_; }
  const KvCache* memory() const { return request_.memory ? &*request_.memory : nullptr; }
  int64_t read_again(Step& step, int64_t prompt_room);
  void add_beams(Step& step);
  void advance_through_draft(std::span<const TokenChoice> choices);
  void fail_on_numbers();

  Request request_;
  const Model& model_;
  Search search_;
  std::vector<HeadIndex> attention_heads_;
  bool generates_;
  int64_t prompt_end_;  // how much of the prompt and the prefix the model reads in chunks
  int64_t prompt_read_ = 0;
  bool prompt_is_kept_ = false;
  bool behind_ = false;  // since a preemption, some beam's cache lacks tokens
  Draft draft_;
  Usage usage_;
  // Its part in the step under way.
  int64_t first_row_ = 0;
  int64_t prompt_rows_ = 0;
  int64_t choosing_rows_ = 0;

  PromptScores scores_;
  std::exception_ptr error_;
};

}  // namespace treadle
