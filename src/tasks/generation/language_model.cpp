#include "tasks/generation/language_model.h"

#include <algorithm>

#include "core/collective.h"
#include "core/errors.h"
#include "core/thread_pool.h"
#include "models/adapter_fit.h"
#include "models/relay.h"

namespace treadle {
namespace {

ModelOptions checked(const ModelOptions& options) {
  if (options.adapters.contains("")) fail<ArgumentError>("adapters: a name is empty");
  if (!options.adapters.empty() && (options.tensor_parallel || !options.adapter.empty())) {
    fail<ArgumentError>("adapters can't go with a merged adapter, or with tensor_parallel");
  }
  if (options.tensor_parallel && world().rank() != 0) {
    fail<ArgumentError>("only rank 0 makes the Generator; rank {} must call follow()",
                        world().rank());
  }
  return options;
}

Model load_draft(const Runtime& main, const ModelOptions& options) {
  const std::string& name = options.draft_model;
  const ModelOptions own{.compute_type = options.compute_type, .threads = options.threads};
  const Runtime draft(find_model(name, Task::generate), name, own, main.model.device);
  if (draft.spec.recurrent || main.spec.recurrent) {
    fail<UnsupportedError>("draft_model: a recurrent model can't draft, or check a draft");
  }
  const int64_t shared =
      std::min(draft.tokenizer.vocabulary_size(), main.tokenizer.vocabulary_size());
  for (int32_t token = 0; token < shared; ++token) {
    if (draft.tokenizer.id_to_token(token) == main.tokenizer.id_to_token(token)) continue;
    fail<ArgumentError>("draft_model: {} has another vocabulary, from token {} on", name, token);
  }
  return draft.model;
}

}  // namespace

LanguageModel::LanguageModel(const std::string& name, const ModelOptions& options)
    : Runtime(name, checked(options), Task::generate) {
  if (model.ranks) model.relay = std::make_shared<Relay>(model.ranks);
  if (!options.draft_model.empty()) draft = load_draft(*this, options);
  const ThreadLimit limit(options.threads);
  for (const auto& [key, adapter] : options.adapters) {
    const LoadOptions how{
        .type = check_options(options), .device = model.device, .packed = model.packed};
    adapted_models.emplace(key, load_adapted(open_checkpoint(folder), config, how, name, adapter));
  }
}

const Model* LanguageModel::adapted(const std::string& adapter) const {
  if (adapter.empty()) return nullptr;
  const auto found = adapted_models.find(adapter);
  if (found != adapted_models.end()) return &found->second;
  std::string known;
  for (const auto& [key, other] : adapted_models) known += (known.empty() ? "" : ", ") + key;
  fail<ArgumentError>("the adapter {:.80} was not loaded; {}", json_quote(adapter),
                      known.empty() ? "name it among the model's adapters" : "there are " + known);
}

}  // namespace treadle
