#pragma once

// Recurrent layers, with PyTorch's formulas, weight layouts and gate orders. They are made of
// ordinary ops, so they compile and have gradients of any order.

#include <cstdint>
#include <vector>

#include "treadle/module.h"
#include "treadle/tensor.h"

#pragma GCC visibility push(default)
namespace treadle::nn {

// What each step computes: a plain RNN's activation, or gates. A GRU's are reset, update and new;
// an LSTM's are input, forget, cell and output.
enum class Cell : uint8_t { tanh, relu, gru, lstm };

// Of one layer in one direction. The biases may be undefined.
struct RecurrentWeights {
  Tensor weight_ih;  // [gates × hidden, inputs]
  Tensor weight_hh;  // [gates × hidden, hidden]
  Tensor bias_ih;
  Tensor bias_hh;
};

// Only an LSTM has `c`. Undefined tensors stand for zeros.
struct RecurrentState {
  Tensor h;
  Tensor c;
};

struct RecurrentOptions {
  bool bidirectional = false;
  bool batch_first = false;  // of the input and the output, but not of the state
  double dropout = 0;        // between layers
};

struct RecurrentResult {
  Tensor output;  // [steps, batch, directions × hidden]
  RecurrentState state;
};

// `x` is [steps, batch, inputs]. `weights` has each layer's forward direction and then its reverse
// one, if any, and the state is [weights.size(), batch, hidden]. With integer `lengths` [batch], a
// sequence's later steps are ignored and give zeros, and its reverse direction starts at its end.
RecurrentResult recurrent(Cell cell, const Tensor& x, const std::vector<RecurrentWeights>& weights,
                          const RecurrentState& initial = {}, const Tensor& lengths = {},
                          const RecurrentOptions& options = {});

// Single steps, from cells of shape [batch, hidden, ...] and from gates before their activations,
// which lie in blocks along axis 1.

// The gates are input, forget, cell and output.
RecurrentState lstm_cell(const Tensor& c, const Tensor& gates);
// Joins any number of children: here there is a forget gate for each.
RecurrentState tree_lstm(const Tensors& children, const Tensor& gates);
// Joins two children that have all four gates each. The output gates are added.
RecurrentState slstm(const Tensor& left_c, const Tensor& right_c, const Tensor& left_gates,
                     const Tensor& right_gates);

// `recurrent` with its weights, under PyTorch's names and with its initial values.
struct Recurrent : Module {
  struct Options {
    int64_t num_layers = 1;
    bool bias = true;
    bool batch_first = false;
    double dropout = 0;
    bool bidirectional = false;
  };

  Recurrent(Cell kind, int64_t input_size, int64_t hidden_size, const Options& chosen);
  void list(Members& members) override;
  RecurrentResult operator()(const Tensor& x, const RecurrentState& initial = {},
                             const Tensor& lengths = {}) const;

  Cell cell;
  Options options;
  std::vector<RecurrentWeights> weights;
};

template <Cell Kind>
struct RecurrentOf : Recurrent {
  RecurrentOf(int64_t input_size, int64_t hidden_size, const Options& chosen = {})
      : Recurrent(Kind, input_size, hidden_size, chosen) {}
};

using RNN = RecurrentOf<Cell::tanh>;
using GRU = RecurrentOf<Cell::gru>;
using LSTM = RecurrentOf<Cell::lstm>;

}  // namespace treadle::nn
#pragma GCC visibility pop
