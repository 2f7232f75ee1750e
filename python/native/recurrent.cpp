// treadle/nn/_recurrent.py wraps these. A state goes out as [h, c].

#include "treadle/recurrent.h"

#include <nanobind/stl/array.h>

#include "arrays.h"

namespace treadle::python {
namespace {

Tensors tensors_of(const nn::RecurrentState& state) {
  return {state.h, state.c};
}

template <nn::Cell cell>
Tensors run_layers(const Tensor& x, const std::vector<std::array<OptionalTensor, 4>>& weights,
                   const OptionalTensor& h, const OptionalTensor& c, const OptionalTensor& lengths,
                   bool bidirectional, bool batch_first, double dropout) {
  std::vector<nn::RecurrentWeights> layers;
  layers.reserve(weights.size());
  for (const auto& each : weights) layers.push_back({each[0], each[1], each[2], each[3]});
  const nn::RecurrentResult result = without_gil([&] {
    return nn::recurrent(cell, x, layers, {h, c}, lengths, {bidirectional, batch_first, dropout});
  });
  return {result.output, result.state.h, result.state.c};
}

}  // namespace

void bind_recurrent(nb::module_ module) {
#define PARAMETERS "(x, weights, h, c, lengths, *, bidirectional, batch_first, dropout)"
  define(module, "rnn_tanh" PARAMETERS, "", &run_layers<nn::Cell::tanh>, Gil::kept);
  define(module, "rnn_relu" PARAMETERS, "", &run_layers<nn::Cell::relu>, Gil::kept);
  define(module, "gru" PARAMETERS, "", &run_layers<nn::Cell::gru>, Gil::kept);
  define(module, "lstm" PARAMETERS, "", &run_layers<nn::Cell::lstm>, Gil::kept);
#undef PARAMETERS
  define(module, "lstm_cell(c, gates)", "",
         [](const Tensor& c, const Tensor& gates) { return tensors_of(nn::lstm_cell(c, gates)); });
  define(module, "tree_lstm(children, gates)", "",
         [](const Tensors& children, const Tensor& gates) {
           return tensors_of(nn::tree_lstm(children, gates));
         });
  define(module, "slstm(left_c, right_c, left_gates, right_gates)", "",
         [](const Tensor& left_c, const Tensor& right_c, const Tensor& left, const Tensor& right) {
           return tensors_of(nn::slstm(left_c, right_c, left, right));
         });
}

}  // namespace treadle::python
