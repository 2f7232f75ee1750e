#include "decoding/request_checks.h"

#include <algorithm>

#include "core/errors.h"

namespace treadle {
namespace {

// The model never reads the last `unread` tokens.
void check_sequence(std::span<const int32_t> tokens, std::string_view what,
                    const Transformer& stack, const ModelSpec& spec, int64_t unread = 0) {
  if (tokens.empty()) fail<ArgumentError>("{} has no tokens", what);
  if (!spec.relative_positions && std::ssize(tokens) - unread > spec.max_positions) {
    fail<ArgumentError>("{} has {} tokens, but the model takes at most {}", what, tokens.size(),
                        spec.max_positions);
  }
  check_token_ids(what, tokens, stack.token_table.outputs);
}

void check_features(const Request& request, const Model& model) {
  const SearchOptions& options = request.search;
  check_token_ids("the prefix", request.prefix,
                  std::min(model.spec.vocabulary_size, model.decoder.token_table.outputs));
  if (request.on_token && !options.keeps_one_candidate()) {
    fail<ArgumentError>("on_token needs a beam_size of 1, and in CTranslate2's policy no bias");
  }
  if (options.needs_attention() && model.spec.encoder_layers == 0) {
    fail<ArgumentError>("attention and the coverage penalty need a model with an encoder");
  }
  if (request.static_length < 0 || request.static_length >= std::ssize(request.prompt)) {
    fail<ArgumentError>("a static prompt of {} tokens leaves nothing of a prompt of {}",
                        request.static_length, request.prompt.size());
  }
}

}  // namespace

Request checked_request(Request request, const Model& model) {
  check_options(request.search, model.spec.vocabulary_size);
  const bool last_is_unread = request.search.follows_ctranslate2() && request.logits_at.empty();
  check_sequence(request.prompt, "the prompt", model.decoder, model.spec, last_is_unread ? 1 : 0);
  if (model.spec.encoder_layers > 0 && !request.memory) {
    check_sequence(request.source, "the source", model.encoder, model.spec);
  }
  const auto& wanted = request.logits_at;
  if (request.score_from.value_or(1) < 1 ||
      std::ranges::adjacent_find(wanted, std::greater_equal()) != wanted.end() ||
      (!wanted.empty() && (wanted.front() < 0 || wanted.back() >= std::ssize(request.prompt)))) {
    fail<ArgumentError>("scores or logits are wanted outside a prompt of {} tokens",
                        request.prompt.size());
  }
  check_features(request, model);
  // A kept cache gives no states to score, knows no source, and is rotated as a short sequence is.
  if (request.score_from || !wanted.empty() || model.spec.encoder_layers > 0 ||
      !model.rotates_alike(std::ssize(request.prompt) + std::ssize(request.prefix))) {
    request.static_length = 0;
    request.reuses_prefix = false;
  }
  return request;
}

bool decoder_has(HeadIndex head, const ModelSpec& spec) {
  return head.layer >= 0 && head.layer < spec.decoder_layers && head.head >= 0 &&
         head.head < spec.heads;
}

void check_heads(std::span<const HeadIndex> heads, const ModelSpec& spec) {
  for (const HeadIndex head : heads) {
    if (decoder_has(head, spec)) continue;
    fail<ArgumentError>("head [{}, {}] is outside a decoder of {} layers with {} heads", head.layer,
                        head.head, spec.decoder_layers, spec.heads);
  }
}

}  // namespace treadle
