#include "nn/layer_embeddings.h"

#include <cmath>
#include <numbers>

#include "core/errors.h"
#include "treadle/elementwise.h"
#include "treadle/views.h"

namespace treadle {

Tensor LayerEmbeddings::Feed::operator()(const Tensor& x, const Tensor& embedding) const {
  return x + norm(output(contiguous(gate(x) * embedding)));
}

Tensor LayerEmbeddings::operator()(const Tensor& x, const Step& step) const {
  if (std::ssize(step.tokens) != step.rows()) {
    fail<UnsupportedError>("a model with an embedding for each layer can't be trained");
  }
  const int64_t size = table.inputs / std::ssize(feeds);
  const Tensor own =
      embedding(table, Tensor::of(step.tokens, {step.rows()}), std::sqrt(static_cast<float>(size)));
  const Tensor projected =
      norm.by_parts(project(x) / std::sqrt(static_cast<float>(x.size(1))), size);
  return reshape((own + projected) / std::numbers::sqrt2_v<float>,
                 {step.rows(), std::ssize(feeds), size});
}

}  // namespace treadle
