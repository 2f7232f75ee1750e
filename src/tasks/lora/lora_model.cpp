#include "treadle/lora.h"

#include <limits>

#include "ops/door.h"
#include "ops/rows.h"
#include "ops/sequences.h"
#include "tasks/lora/setup.h"
#include "treadle/autograd.h"
#include "treadle/elementwise.h"
#include "treadle/indexing.h"
#include "treadle/losses.h"
#include "treadle/reductions.h"
#include "treadle/values.h"

namespace treadle {
namespace {

// The decoder's last states for each token.
Tensor states_of(const Model& model, const TokenBatch& batch) {
  if (batch.ids.rank() != 1 || !is_integer(batch.ids.dtype())) {
    fail<DTypeError>("the tokens must be integers, not {}", describe(batch.ids));
  }
  if (batch.lengths.empty()) fail<ArgumentError>("there are no sequences of tokens");
  require_lengths(batch.lengths, batch.ids.size(0), "the tokens");
  Step step{.causal = true};
  for (const int64_t length : batch.lengths) {
    if (length < 1 || length > model.spec.max_positions) {
      fail<ArgumentError>("sequence {} has {} tokens, but the model takes 1 to {}",
                          step.lengths.size() + 1, length, model.spec.max_positions);
    }
    step.add_sequence(length);
  }
  // An id beyond int32 stays out of range, and doesn't wrap into it.
  using Limits = std::numeric_limits<int32_t>;
  const Tensor ids =
      clip(astype(to_device(batch.ids, {}), DType::int64), Limits::min(), Limits::max());
  return model.decoder(model.decoder.embed(contiguous(astype(ids, DType::int32))), step);
}

// The rows that another of their sequence follows.
Tensor predicting_rows(std::span<const int64_t> lengths) {
  std::vector<int32_t> rows;
  int32_t row = 0;
  for (const int64_t length : lengths) {
    for (int64_t position = 0; position < length; ++position, ++row) {
      if (position + 1 < length) rows.push_back(row);
    }
  }
  if (rows.empty()) fail<ArgumentError>("loss: no sequence has a second token to predict");
  return from_values(rows, {std::ssize(rows)});
}

}  // namespace

TokenBatch::TokenBatch(const std::vector<std::vector<int32_t>>& sequences) {
  std::vector<int32_t> tokens;
  for (const std::vector<int32_t>& sequence : sequences) {
    tokens.insert(tokens.end(), sequence.begin(), sequence.end());
    lengths.push_back(std::ssize(sequence));
  }
  ids = from_values(tokens, {std::ssize(tokens)});
}

TokenBatch::TokenBatch(const Tensor& tokens, std::vector<int64_t> sizes)
    : lengths(std::move(sizes)) {
  if (tokens.rank() != 1 && (tokens.rank() != 2 || !lengths.empty())) {
    fail<ArgumentError>("the tokens must be [tokens], or without lengths [batch, length], not {}",
                        describe(tokens));
  }
  if (lengths.empty()) lengths.assign(tokens.rank() == 2 ? tokens.size(0) : 1, tokens.size(-1));
  ids = reshape(tokens, {tokens.element_count()});
}

struct LoraModel::Impl : TrainableModel {};

LoraModel::LoraModel(const std::string& model, const LoraOptions& options)
    : impl_(std::make_shared<Impl>(Impl{load_trainable(model, options)})) {}

NamedTensors LoraModel::named_parameters() const {
  std::map<std::string, Tensor> named;
  for (const auto& [module, pair] : impl_->adapter.pairs) {
    named[stored_name(module, 'A')] = pair.down;
    named[stored_name(module, 'B')] = pair.up;
  }
  return named;
}

Tensors LoraModel::parameters() const {
  Tensors leaves;
  for (const auto& [name, leaf] : named_parameters()) leaves.push_back(leaf);
  return leaves;
}

void LoraModel::train(bool training) const {
  impl_->dropout->training = training;
}

bool LoraModel::training() const {
  return impl_->dropout->training;
}

Tensor LoraModel::logits(const TokenBatch& batch) const {
  return impl_->model.head(states_of(impl_->model, batch));
}

Tensor LoraModel::loss(const TokenBatch& batch, const Tensor& weights) const {
  if (weights.defined() && weights.element_count() != batch.ids.element_count()) {
    fail<ArgumentError>("loss: there are {} tokens, but the weights have shape {}",
                        batch.ids.element_count(), weights.shape());
  }
  const Tensor states = states_of(impl_->model, batch);
  const Tensor rows = predicting_rows(batch.lengths);
  const Tensor predictions = impl_->model.head(take_rows(states, rows));
  const Tensor next = rows + 1;
  const Tensor targets = take(batch.ids, next);
  if (!weights.defined()) return nn::cross_entropy(predictions, targets);
  const Tensor shares = to_device(astype(take(weights, next), DType::float32), states.device());
  const Tensor total = sum(shares);
  return sum(nn::cross_entropy(predictions, targets, {.reduction = nn::Reduction::none}) * shares) /
         where(equal(total, 0), 1, total);
}

void LoraModel::save(const std::filesystem::path& folder) const {
  if (folder.empty() || folder.native().find('\0') != std::string::npos) {
    fail<ArgumentError>("save: {} is not a folder's name", json_quote(folder.string()));
  }
  if (is_recording()) {
    fail<RecordingError>("save: the parameters can't be read inside compile or a lazy scope");
  }
  Adapter on_cpu = impl_->adapter;
  for (auto& [module, pair] : on_cpu.pairs) {
    pair.down = readable(pair.down, DType::float32);
    pair.up = readable(pair.up, DType::float32);
  }
  write_adapter(on_cpu, folder);
}

}  // namespace treadle
