#include "treadle/encoder.h"

#include <algorithm>

#include "core/errors.h"
#include "core/load_watch.h"
#include "core/log.h"
#include "core/thread_pool.h"
#include "models/classifier.h"
#include "models/sentence_head.h"
#include "ops/rows.h"
#include "tasks/encoding/batches.h"
#include "tasks/results.h"
#include "tasks/runtime.h"
#include "text/unicode.h"
#include "treadle/values.h"

namespace treadle {
namespace {

constexpr size_t texts_per_round = 1024;

// The tokens of one of a call's inputs.
using Tokenize = FunctionRef<TypedTokens(size_t index, const EncodeOptions& options)>;

// As in Transformers, where only BERT's tokenizers pass them on unasked.
bool passes_types(const Json& settings, const ModelSpec& spec) {
  const Json inputs = settings["model_input_names"];
  if (!inputs.is_null()) {
    return std::ranges::count(inputs.as_vector<std::string>(), "token_type_ids") > 0;
  }
  const auto name = settings["tokenizer_class"].value_or<std::string>("");
  return name.empty() ? spec.family == "bert" : name.starts_with("BertTokenizer");
}

}  // namespace

struct Encoder::Impl : Runtime {
  Impl(const std::string& name, const ModelOptions& options)
      : Runtime(name, options, Task::embed), head(folder, model.spec.width, model.device) {
    const Json settings = Json::read_if_present(folder / "tokenizer_config.json");
    const double stated = settings["model_max_length"].value_or(1e9);
    max_tokens = head.max_tokens().value_or(static_cast<int64_t>(std::clamp(stated, 1.0, 1e9)));
    max_tokens = std::min(max_tokens, model.spec.max_positions);
    if (model.classifier.empty()) return;
    labels.emplace(folder, config);
    uses_types = model.encoder.token_type_table.defined() && passes_types(settings, model.spec);
  }

  // `action` is what happens to the tokens, for a warning.
  std::vector<TypedTokens> tokenize_round(size_t first, size_t count, Tokenize tokenize,
                                          std::string_view action) const {
    std::vector<TypedTokens> tokens(count);
    std::vector<int64_t> lengths(count);
    parallel_for(std::ssize(tokens), [&](int64_t index) {
      tokens[index] = tokenize(first + index, {});
      lengths[index] = std::ssize(tokens[index].ids);
      if (lengths[index] > max_tokens) {
        tokens[index] = tokenize(first + index, {.max_tokens = max_tokens});
      }
    });
    for (size_t index = 0; index < count; ++index) {
      if (lengths[index] == 0) fail<ArgumentError>("input {} has no tokens", first + index + 1);
      if (lengths[index] <= max_tokens) continue;
      warn("input {} has {} tokens, and only {} of them are {}", first + index + 1, lengths[index],
           max_tokens, action);
    }
    return tokens;
  }

  // [count, width]
  Tensor run(size_t count, Tokenize tokenize, std::string_view action, EncoderHead output,
             int64_t width, const Monitor& monitor) const {
    refuse_recording();
    const ThreadLimit limit(threads);
    Tensor rows = Tensor::empty({static_cast<int64_t>(count), width});
    const auto report = [&](size_t done) {
      if (!monitor.progress || done == 0) return;
      monitor.progress(static_cast<double>(done), static_cast<double>(count));
    };
    for (size_t done = 0; done < count; done += texts_per_round) {
      const std::vector<TypedTokens> tokens =
          tokenize_round(done, std::min(texts_per_round, count - done), tokenize, action);
      encode_in_batches(model, tokens, output, width, rows.data<float>() + done * width,
                        [&](int64_t more) {
                          check_cancelled(monitor);
                          report(done + more);
                        });
    }
    report(count);
    return rows;
  }

  const Labels& required_labels() const {
    if (labels) return *labels;
    fail<ArgumentError>("the model has no head for sequence classification; use it to embed");
  }

  TypedTokens encode_pair(const std::string& first, const std::string& second,
                          const EncodeOptions& options) const {
    TypedTokens tokens = tokenizer.encode_pair(first, second, options);
    if (!uses_types) tokens.types.clear();
    for (const int32_t type : tokens.types) {
      if (type >= 0 && type < model.encoder.token_type_table.size(0)) continue;
      fail<FormatError>("{}: the tokenizer gives the token type {}, which the model lacks",
                        folder.string(), type);
    }
    return tokens;
  }

  std::vector<Classification> classify(size_t count, Tokenize tokenize,
                                       const Monitor& monitor) const {
    const std::vector<std::string>& names = required_labels().names();
    const auto classifier = [&](const Tensor& states, std::span<const int64_t> lengths) {
      Tensor x = pool(states, lengths, Pooling::first);
      for (const Dense& layer : model.classifier) x = layer(x);
      return x;
    };
    const Tensor rows = run(count, tokenize, "read", classifier, std::ssize(names), monitor);
    std::vector<Classification> results;
    for (size_t index = 0; index < count; ++index) {
      const std::span logits(rows.data<const float>() + index * names.size(), names.size());
      const std::vector<float> scores = labels->scores(logits);
      const size_t best = std::ranges::max_element(logits) - logits.begin();
      results.push_back({names[best], scores[best], scores, {logits.begin(), logits.end()}});
    }
    return results;
  }

  SentenceHead head;
  int64_t max_tokens;
  std::optional<Labels> labels;
  bool uses_types = false;
};

Encoder::Encoder(const std::string& model, const ModelOptions& options, const Monitor& monitor) {
  const LoadWatch watch(monitor);
  impl_ = std::make_shared<Impl>(model, options);
}

Tensor Encoder::embed(const std::vector<std::string>& texts, const Monitor& monitor) const {
  check_texts(texts);
  const SentenceHead& head = impl_->head;
  const auto tokenize = [&](size_t index, const EncodeOptions& options) {
    const std::string text = head.prompt() + texts[index];
    return TypedTokens{impl_->tokenizer.encode(head.lowercase() ? to_lower(text) : text, options)};
  };
  return impl_->run(texts.size(), tokenize, "embedded", head, head.width(), monitor);
}

Tokenizer Encoder::tokenizer() const {
  return impl_->tokenizer;
}

const std::vector<std::string>& Encoder::labels() const {
  static const std::vector<std::string> none;
  return impl_->labels ? impl_->labels->names() : none;
}

std::vector<Classification> Encoder::classify(const std::vector<std::string>& texts,
                                              const Monitor& monitor) const {
  check_texts(texts);
  const auto tokenize = [&](size_t index, const EncodeOptions& options) {
    return TypedTokens{impl_->tokenizer.encode(texts[index], options)};
  };
  return impl_->classify(texts.size(), tokenize, monitor);
}

std::vector<Classification> Encoder::classify_pairs(const std::vector<std::string>& texts,
                                                    const std::vector<std::string>& pairs,
                                                    const Monitor& monitor) const {
  if (texts.size() != pairs.size()) {
    fail<ArgumentError>("there are {} texts but {} pairs", texts.size(), pairs.size());
  }
  check_texts(texts);
  check_texts(pairs);
  const auto tokenize = [&](size_t index, const EncodeOptions& options) {
    return impl_->encode_pair(texts[index], pairs[index], options);
  };
  return impl_->classify(texts.size(), tokenize, monitor);
}

std::vector<Relevance> Encoder::rerank(const std::string& query,
                                       const std::vector<std::string>& documents,
                                       const Monitor& monitor) const {
  if (const size_t count = impl_->required_labels().names().size(); count != 1) {
    fail<ArgumentError>("{} has {} labels, and ranking needs one; classify the pairs instead",
                        impl_->folder.string(), count);
  }
  check_utf8(query, "the query");
  check_texts(documents);
  const auto tokenize = [&](size_t index, const EncodeOptions& options) {
    return impl_->encode_pair(query, documents[index], options);
  };
  const std::vector<Classification> results = impl_->classify(documents.size(), tokenize, monitor);
  std::vector<Relevance> ranking;
  for (const Classification& result : results) ranking.push_back({ranking.size(), result.score});
  // By the logits, since a sigmoid rounds the best scores to 1.
  std::ranges::sort(ranking, {}, [&](const Relevance& document) {
    return std::pair(-results[document.index].logits[0], document.index);
  });
  return ranking;
}

Tensor Encoder::hidden_states(std::span<const int32_t> token_ids) const {
  refuse_recording();
  const ModelSpec& spec = impl_->model.spec;
  if (token_ids.empty()) return Tensor::empty({0, spec.width});
  if (std::ssize(token_ids) > spec.max_positions) {
    fail<ArgumentError>("there are {} tokens, but the model takes at most {}", token_ids.size(),
                        spec.max_positions);
  }
  const ThreadLimit limit(impl_->threads);
  const auto scope = impl_->model.use_stream();
  Tensor states = to_device(impl_->model.encode({&token_ids, 1}), {});
  check_finite(states);
  return states;
}

}  // namespace treadle
