#include "choices.h"

#include <ctime>
#include <random>

#include "decoding_fields.h"
#include "text/stream_decoder.h"
#include "text/unicode.h"

namespace treadle::server {
namespace {

constexpr Metric first_token{"treadle_first_token_seconds", "histogram",
                             "From a completion's last byte to its first text."};
constexpr Metric preemptions{"treadle_preemptions_total", "counter",
                             "Times that a completion gave up its cache."};

std::string new_id(std::string_view prefix) {
  std::random_device source;
  return fmt::format("{}-{:08x}{:08x}{:08x}", prefix, source(), source(), source());
}

}  // namespace

struct Completion::Choice {
  TextStream stream;
  bool is_done = false;
  // What has been read from the stream.
  std::string text;
  size_t tokens = 0;
  size_t token_bytes = 0;
  size_t token_characters = 0;

  Progress advance(size_t index, const Monitor& monitor) {
    const std::optional<std::string> piece = stream.next(monitor);
    Progress progress{index, token_characters, piece.value_or(""), {}, text.empty()};
    text += progress.text;
    is_done = !piece;
    if (is_done) progress.finish_reason = name_of(stream.result().finish_reason);
    // A token waits for its text, which a stop string may yet take away.
    const size_t first = tokens;
    for (const StreamedToken& token : stream.tokens().subspan(first)) {
      if (token_bytes >= text.size() &&
          !(is_done && token_bytes == text.size() && token.text.empty())) {
        break;
      }
      ++tokens;
      token_bytes += token.text.size();
      token_characters += count_characters(token.text);
    }
    progress.tokens = stream.tokens().subspan(first, tokens - first);
    return progress;
  }

  Progress whole(size_t index) const {
    return {index, 0,
            text,  stream.tokens().first(tokens),
            true,  name_of(stream.result().finish_reason)};
  }
};

Completion::Completion(Call& call, Body& body)
    : call_(call),
      lease_(call.models.lease(body.get<std::string>("model"), "generate")),
      decoding_(read_decoding(body, lease_.model(), call.settings.limits)),
      per_prompt_(body.within("n", 1, Limits::choices).value_or(1)),
      streams_(body.get<bool>("stream").value_or(false)),
      streams_usage_(body.with("stream_options", [](const Json& options) {
        return options["include_usage"].value_or(false);
      })) {
  decoding_.beam_size = decoding_.beam_size.value_or(1);
  decoding_.adapter = lease_.model().adapter;
  decoding_.reuse_prefix = call.settings.reuse_prefix;
  decoding_.prompt_lookup = body.get<bool>("prompt_lookup").value_or(call.settings.prompt_lookup);
}

void Completion::ask_for_log_probs(int top) {
  if (decoding_.beam_size != 1) reject("logprobs", "logprobs needs a beam_size of 1");
  decoding_.return_log_probs = true;
  decoding_.top_log_probs = top;
}

void Completion::check_text_size(size_t bytes, std::string_view param) const {
  const int64_t context = generator().context_length();
  if (std::cmp_less_equal(bytes, context * Limits::prompt_bytes_per_position)) return;
  throw ApiError(400,
                 fmt::format("a prompt of {} bytes is far past the model's context of {} tokens",
                             bytes, context),
                 param, "context_length_exceeded");
}

std::vector<Completion::Choice> Completion::start(const std::vector<std::vector<int32_t>>& prompts,
                                                  std::string_view param) const {
  const int64_t count = std::ssize(prompts) * per_prompt_ * decoding_.beam_size.value_or(1);
  if (count > Limits::choices) {
    reject("n", "the request asks for {} choices or beams, and the limit is {}", count,
           Limits::choices);
  }
  const int64_t context = generator().context_length();
  std::vector<Choice> choices;
  for (const std::vector<int32_t>& prompt : prompts) {
    const int64_t room = context - std::ssize(prompt);
    if (const int wanted = decoding_.max_new_tokens.value_or(1); room < std::max(wanted, 1)) {
      throw ApiError(
          400,
          fmt::format("the prompt's {} tokens and {} new ones pass the model's context of {}",
                      prompt.size(), std::max(wanted, 1), context),
          param, "context_length_exceeded");
    }
    DecodingOptions options = decoding_;
    options.max_new_tokens =
        options.max_new_tokens.value_or(std::min<int64_t>(room, call_.settings.limits.tokens));
    if (options.return_log_probs &&
        count * *options.max_new_tokens * (options.top_log_probs + 1) > Limits::log_prob_entries) {
      reject("max_tokens", "the answer could hold over {} log-probabilities; lower max_tokens or n",
             Limits::log_prob_entries);
    }
    for (int sample = 0; sample < per_prompt_; ++sample) {
      choices.push_back({blaming(param, [&] { return generator().stream_ids(prompt, options); })});
      if (options.seed) ++*options.seed;
    }
  }
  return choices;
}

void Completion::answer(const std::vector<std::vector<int32_t>>& prompts, std::string_view param,
                        const Dialect& dialect) {
  std::vector<Choice> choices = start(prompts, param);
  const Members head{{"id", new_id(dialect.id_prefix)},
                     {"object", streams_ ? dialect.event_object : dialect.object},
                     {"created", std::time(nullptr)},
                     {"model", lease_.model().name}};
  const auto message = [&](const std::vector<Progress>& parts, const JsonText& usage = {}) {
    std::vector<Members> written;
    for (const Progress& part : parts) {
      Members& choice = written.emplace_back(dialect.text(part, streams_));
      choice.insert(choice.begin(), {"index", part.index});
      choice.emplace_back("logprobs",
                          decoding_.return_log_probs ? dialect.log_probs(part) : JsonText());
      choice.emplace_back("finish_reason", part.finish_reason);
    }
    Members members = head;
    members.insert(members.end(), {{"choices", written}, {"usage", usage}});
    return members;
  };

  const Monitor monitor = call_.monitor();
  bool has_begun = false;
  for (size_t turn = 0, left = choices.size(); left > 0; ++turn) {
    const size_t index = turn % choices.size();
    if (choices[index].is_done) continue;
    if (call_.reply.client_left()) break;
    const Progress progress = choices[index].advance(index, monitor);
    if (!std::exchange(has_begun, true)) {
      call_.metrics.observe(first_token, {{"model", lease_.model().name}}, call_.seconds());
    }
    if (choices[index].is_done) --left;
    if (!streams_) continue;
    if (left > 0) {
      call_.send_event(message({progress}));
    } else {
      call_.send_last_event(message({progress}));
    }
  }

  call_.require_client();
  const JsonText usage = usage_of(choices);
  if (streams_) {
    if (streams_usage_) call_.send_event(message({}, usage));
    return call_.reply.send_event("[DONE]");
  }
  std::vector<Progress> wholes;
  for (const Choice& choice : choices) wholes.push_back(choice.whole(wholes.size()));
  call_.send(message(wholes, usage));
}

// A prompt counts once, however many choices it has.
JsonText Completion::usage_of(const std::vector<Choice>& choices) {
  const ServedModel& model = lease_.model();
  Usage sum;
  int64_t written = 0;
  for (size_t index = 0; index < choices.size(); ++index) {
    const Result& result = choices[index].stream.result();
    written += std::ssize(result.token_ids);
    sum.drafted_tokens += result.usage.drafted_tokens;
    sum.accepted_tokens += result.usage.accepted_tokens;
    sum.preemptions += result.usage.preemptions;
    if (index % per_prompt_ != 0) continue;
    sum.prompt_tokens += result.usage.prompt_tokens;
    sum.cached_tokens += result.usage.cached_tokens;
  }
  call_.count_tokens(model, "prompt", sum.prompt_tokens);
  call_.count_tokens(model, "cached", sum.cached_tokens);
  call_.count_tokens(model, "completion", written);
  call_.count_tokens(model, "drafted", sum.drafted_tokens);
  call_.count_tokens(model, "accepted", sum.accepted_tokens);
  call_.metrics.add(preemptions, {{"model", model.name}}, static_cast<double>(sum.preemptions));
  return Members{{"prompt_tokens", sum.prompt_tokens},
                 {"completion_tokens", written},
                 {"total_tokens", sum.prompt_tokens + written},
                 {"prompt_tokens_details", Members{{"cached_tokens", sum.cached_tokens}}}};
}

TokenTexts::TokenTexts(Tokenizer tokenizer)
    : tokenizer_(std::move(tokenizer)),
      word_(tokenizer_.encode("a", {.add_special_tokens = false})) {}

std::string TokenTexts::operator()(int32_t id) const {
  StreamDecoder decoder(tokenizer_, word_, {.skip_special_tokens = false});
  const std::string text = decoder.push(id);
  return text + decoder.flush();
}

}  // namespace treadle::server
