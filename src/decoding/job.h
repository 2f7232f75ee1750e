#pragma once

#include <exception>

#include "decoding/observer.h"
#include "decoding/search.h"
#include "decoding/static_prompts.h"

namespace treadle {

// A request on its way through the model: first its prompt, in chunks, and then its search.
class Job {
 public:
  // Throws an ArgumentError if the model can't take the request.
  Job(Request request, const Model& model);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() = default;

  // The tokens that await the encoder, whose output goes to `set_memory`.
  std::span<const int32_t> source() const;
  void set_memory(Memory memory) { request_.memory = std::move(memory); }

  // Its static prompt, until it has the cache of that.
  std::span<const int32_t> unread_static_prompt() const;
  // Between steps: skips its static prompt if that is kept, and has it kept if it has just read it.
  void share_static_prompt(StaticPrompts& prompts);

  // The most rows that it adds to a step after its prompt.
  int64_t beams() const { return search_.width(); }
  // Those whose attention it needs.
  std::span<const HeadIndex> attention_heads() const { return attention_heads_; }
  int64_t prompt_left() const { return prompt_end_ - prompt_read_; }
  // The most cache memory that it can hold after `more` further tokens.
  int64_t cache_bytes(int64_t more) const;

  // Adds a row for each beam, or up to `prompt_room` rows of the prompt, and says how many of
  // those.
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
  int64_t bytes_for(int64_t positions) const;
  void read_prompt_states(const Tensor& states, int64_t first_position);
  void fail_on_numbers();

  Request request_;
  const Model& model_;
  Search search_;
  std::vector<HeadIndex> attention_heads_;
  bool generates_;
  int64_t prompt_end_;  // how much of the prompt and the prefix the model reads in chunks
  int64_t prompt_read_ = 0;
  // Its part in the step under way.
  int64_t first_row_ = 0;
  int64_t prompt_rows_ = 0;
  int64_t choosing_rows_ = 0;

  std::vector<float> prompt_log_probs_;
  Tensor logits_;
  std::exception_ptr error_;
};

}  // namespace treadle
