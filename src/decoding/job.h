#pragma once

#include <exception>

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

  // The tokens that await the encoder, whose output goes to `set_memory`.
  std::span<const int32_t> source() const;
  void set_memory(Memory memory) { request_.memory = std::move(memory); }

  int64_t beam_size() const { return request_.search.beam_size; }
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
  // Takes its choices from the front of `choices`, and returns the rest.
  std::span<const TokenChoice> take_choices(std::span<const TokenChoice> choices);

  void cancel() { search_.stop(FinishReason::cancelled); }
  void fail_with(std::exception_ptr error) { error_ = std::move(error); }

  bool done() const { return error_ || search_.done(); }
  const std::exception_ptr& error() const { return error_; }
  std::span<const int32_t> settled_tokens() const { return search_.settled_tokens(); }
  Outcome outcome() const;

 private:
  bool generates() const { return search_.lengths().most > search_.lengths().prompt; }
  void read_prompt_states(const Tensor& states, int64_t first_position);
  void fail_on_numbers();

  Request request_;
  const Model& model_;
  Search search_;
  int64_t prompt_end_;  // how much of the prompt the model has to read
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
