#include "tasks/generation/text_stream.h"

#include <algorithm>

#include "tasks/results.h"
#include "text/stream_decoder.h"

namespace treadle {
namespace {

using Heard = std::shared_ptr<std::vector<StreamedToken>>;

// Has a request tell its tokens to `heard`, and not wait for that unless the user listens too.
void listen_to(Request& request, const Generation& generation, const Heard& heard) {
  const SearchOptions& search = request.search;
  if (!search.return_log_probs || !search.keeps_one_candidate() || search.num_hypotheses > 1) {
    return;
  }
  const auto& users = generation.decoding().on_token;
  const auto note = [heard, users, ends = search.end_tokens](const TokenEvent& event) {
    if (!event.is_last || std::ranges::count(ends, event.token_id) == 0) {
      heard->push_back({event.token_id,
                        std::string(event.text),
                        event.log_prob,
                        {event.top_log_probs.begin(), event.top_log_probs.end()}});
    }
    return users && users(event);
  };
  report_tokens(request, note, generation.model().tokenizer, request.prompt, 0);
  request.waits_for_callback = users != nullptr;
}

}  // namespace

struct TextStream::Impl {
  Generation generation;  // holds the scheduler, so it must outlive the ticket
  std::vector<int32_t> prompt;
  Heard heard;
  Ticket ticket;
  StreamDecoder decoder;
  size_t decoded = 0;  // tokens
  std::string held;    // text that may yet turn into a stop string
  size_t yielded = 0;  // bytes
  bool finished = false;
  Result result;

  // What is new and certain, which may be nothing.
  std::string take_piece() {
    const bool done = ticket.done();
    ticket.deliver_tokens();
    if (done) {
      finished = true;
      result = generation.result_for(ticket.take_outcome(), prompt, 0);
      return result.text.substr(std::min(yielded, result.text.size()));
    }
    for (const int32_t token : ticket.tokens_from(decoded)) {
      held += decoder.push(token);
      ++decoded;
    }
    std::string piece = held.substr(0, generation.stop().safe_length(held));
    held.erase(0, piece.size());
    yielded += piece.size();
    return piece;
  }
};

TextStream start_stream(const Generation& generation, const std::vector<int32_t>& prompt) {
  LanguageModel& model = generation.model();
  Request request = generation.request_for(prompt, 0);
  request.streams = true;
  const Heard heard = std::make_shared<std::vector<StreamedToken>>();
  listen_to(request, generation, heard);
  return TextStream(std::make_shared<TextStream::Impl>(
      TextStream::Impl{.generation = generation,
                       .prompt = prompt,
                       .heard = heard,
                       .ticket = model.scheduler.submit(std::move(request)),
                       .decoder = StreamDecoder(model.tokenizer, prompt)}));
}

std::optional<std::string> TextStream::next(const Monitor& monitor) {
  Impl& stream = *impl_;
  Scheduler& scheduler = stream.generation.model().scheduler;
  std::string piece;
  const auto ready = [&] {
    if (!stream.finished) piece = stream.take_piece();
    return stream.finished || !piece.empty();
  };
  if (!scheduler.run_until(ready, monitor)) {
    stream.ticket.cancel();
    scheduler.run_until(ready, {});
  }
  return piece.empty() ? std::nullopt : std::optional(std::move(piece));
}

const Result& TextStream::result() const {
  return impl_->result;
}

std::span<const StreamedToken> TextStream::tokens() const {
  return *impl_->heard;
}

}  // namespace treadle
