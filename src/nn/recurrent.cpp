#include "treadle/recurrent.h"

#include "nn/state.h"
#include "ops/devices.h"
#include "ops/door.h"
#include "ops/layer_checks.h"
#include "treadle/creation.h"
#include "treadle/functional.h"
#include "treadle/indexing.h"
#include "treadle/manipulation.h"
#include "treadle/values.h"

namespace treadle::nn {
namespace {

std::string_view cell_name(Cell cell) {
  if (cell == Cell::lstm) return "lstm";
  return cell == Cell::gru ? "gru" : "rnn";
}

int64_t gate_count(Cell cell) {
  if (cell == Cell::lstm) return 4;
  return cell == Cell::gru ? 3 : 1;
}

void check_dropout(std::string_view op, double p) {
  if (p >= 0 && p <= 1) return;
  fail<ArgumentError>("{}: dropout must lie between 0 and 1, not {}", op, p);
}

// The end of a weight's name: "_l0", "_l0_reverse", "_l1"...
std::string suffix_of(size_t index, size_t directions) {
  return fmt::format("_l{}{}", index / directions, index % directions == 1 ? "_reverse" : "");
}

Tensors split_gates(std::string_view op, const Tensors& cells, const Tensor& gates, int64_t count) {
  require_floating(gates, op);
  for (const Tensor& c : cells) require_floating(c, op);
  if (cells.empty() || cells[0].rank() < 2) {
    fail<ArgumentError>("{}: needs a cell of shape [batch, hidden, ...]", op);
  }
  Shape shape = cells[0].shape();
  for (const Tensor& c : cells) require_shape(op, "each cell", c, shape);
  shape[1] *= count;
  require_shape(op, "the gates", gates, shape);
  return split(gates, count, 1);
}

// `gates` are input, a forget gate for each child, cell and output.
Tensor next_cell(const Tensors& children, const Tensors& gates) {
  Tensor c = sigmoid(gates[0]) * tanh(gates[children.size() + 1]);
  for (size_t child = 0; child < children.size(); ++child) {
    c = c + sigmoid(gates[child + 1]) * children[child];
  }
  return c;
}

RecurrentState join_children(std::string_view op, const Tensors& children, const Tensor& gates) {
  const Tensors parts = split_gates(op, children, gates, std::ssize(children) + 3);
  const Tensor c = next_cell(children, parts);
  return {sigmoid(parts.back()) * tanh(c), c};
}

RecurrentState advance(Cell cell, const RecurrentWeights& weights, const Tensor& from_input,
                       const RecurrentState& state) {
  const Tensor from_state = linear(state.h, weights.weight_hh, weights.bias_hh);
  if (cell == Cell::tanh) return {tanh(from_input + from_state)};
  if (cell == Cell::relu) return {relu(from_input + from_state)};
  if (cell == Cell::lstm) return lstm_cell(state.c, from_input + from_state);
  const Tensors input = split(from_input, 3, 1);
  const Tensors hidden = split(from_state, 3, 1);
  const Tensor reset = sigmoid(input[0] + hidden[0]);
  const Tensor update = sigmoid(input[1] + hidden[1]);
  const Tensor fresh = tanh(input[2] + reset * hidden[2]);
  return {fresh + update * (state.h - fresh)};
}

// One layer in one direction. `live` says which sequences have each step, or is empty for all.
Tensor sweep(Cell cell, const Tensor& x, const RecurrentWeights& weights, const Tensors& live,
             bool reverse, RecurrentState& state) {
  const Tensor projected = linear(x, weights.weight_ih, weights.bias_ih);
  if (x.size(0) == 0) return slice(projected, 2, 0, state.h.size(1));
  const Tensors inputs = unstack(projected);
  Tensors outputs(inputs.size());
  for (size_t done = 0; done < inputs.size(); ++done) {
    const size_t step = reverse ? inputs.size() - 1 - done : done;
    RecurrentState next = advance(cell, weights, inputs[step], state);
    if (!live.empty()) {
      next.h = where(live[step], next.h, state.h);
      if (next.c.defined()) next.c = where(live[step], next.c, state.c);
    }
    state = std::move(next);
    outputs[step] = state.h;
  }
  return stack(outputs);
}

// Returns the hidden size.
int64_t check_weights(Cell cell, int64_t inputs, const std::vector<RecurrentWeights>& weights,
                      size_t directions) {
  const std::string_view op = cell_name(cell);
  if (weights.empty() || weights.size() % directions != 0) {
    fail<ArgumentError>("{}: needs {} set(s) of weights for each layer, and has {} in all", op,
                        directions, weights.size());
  }
  for (const RecurrentWeights& each : weights) {
    require_floating(each.weight_ih, op);
    require_floating(each.weight_hh, op);
  }
  const int64_t hidden = weights[0].weight_hh.rank() > 0 ? weights[0].weight_hh.size(-1) : 0;
  const int64_t rows = gate_count(cell) * hidden;
  for (size_t index = 0; index < weights.size(); ++index) {
    const std::string suffix = suffix_of(index, directions);
    const int64_t columns = index < directions ? inputs : static_cast<int64_t>(directions) * hidden;
    require_shape(op, "weight_hh" + suffix, weights[index].weight_hh, {rows, hidden});
    require_shape(op, "weight_ih" + suffix, weights[index].weight_ih, {rows, columns});
    require_shape(op, "bias_ih" + suffix, weights[index].bias_ih, {rows});
    require_shape(op, "bias_hh" + suffix, weights[index].bias_hh, {rows});
  }
  return hidden;
}

// Bools of shape [steps, batch, 1].
Tensor steps_within(std::string_view op, const Tensor& lengths, int64_t steps, int64_t batch) {
  if (!is_integer(lengths.dtype())) {
    fail<DTypeError>("{}: lengths must be integers, not {}", op, lengths.dtype());
  }
  require_shape(op, "lengths", lengths, {batch});
  const Tensor counts = arange(0, steps + 1, 1, {}, lengths.device());
  Tensor checked = lengths;
  if (is_recording()) {
    // This lookup changes nothing, but checks the values at each replay.
    checked = take(counts, lengths, 0, IndexMode::strict);
  } else {
    for (const int64_t length : to_vector<int64_t>(lengths)) {
      if (length >= 0 && length <= steps) continue;
      fail<IndexError>("{}: lengths must lie between 0 and {}, not {}", op, steps, length);
    }
  }
  return less(reshape(slice(counts, 0, 0, steps), {steps, 1, 1}), reshape(checked, {batch, 1}));
}

// The state that each sweep starts from.
std::vector<RecurrentState> initial_states(Cell cell, const RecurrentState& given,
                                           const Shape& shape, const Tensor& x) {
  const std::string_view op = cell_name(cell);
  if (cell != Cell::lstm && given.c.defined()) fail<ArgumentError>("{}: only lstm has a c", op);
  const auto parts = [&](std::string_view role, const Tensor& tensor) {
    require_shape(op, role, tensor, shape);
    return unstack(tensor.defined() ? tensor : zeros(shape, x.dtype(), x.device()));
  };
  const Tensors h = parts("the state h", given.h);
  const Tensors c = cell == Cell::lstm ? parts("the state c", given.c) : Tensors(h.size());
  std::vector<RecurrentState> states;
  for (size_t index = 0; index < h.size(); ++index) states.push_back({h[index], c[index]});
  return states;
}

RecurrentState stack_states(const std::vector<RecurrentState>& states) {
  Tensors h;
  Tensors c;
  for (const RecurrentState& state : states) {
    h.push_back(state.h);
    c.push_back(state.c);
  }
  return {stack(h), c[0].defined() ? stack(c) : Tensor()};
}

}  // namespace

RecurrentResult recurrent(Cell cell, const Tensor& x, const std::vector<RecurrentWeights>& weights,
                          const RecurrentState& initial, const Tensor& lengths,
                          const RecurrentOptions& options) {
  const std::string_view op = cell_name(cell);
  require_floating(x, op);
  if (x.rank() != 3) fail<ArgumentError>("{}: the input needs 3 axes, not {}", op, describe(x));
  check_dropout(op, options.dropout);
  const size_t directions = options.bidirectional ? 2 : 1;
  const int64_t hidden = check_weights(cell, x.size(2), weights, directions);
  Tensor sequence = options.batch_first ? swapaxes(x, 0, 1) : x;
  const int64_t batch = sequence.size(1);
  std::vector<RecurrentState> states =
      initial_states(cell, initial, {std::ssize(weights), batch, hidden}, x);

  Tensor mask;
  Tensors live;
  if (lengths.defined()) {
    mask = indices_on(x.device(), steps_within(op, lengths, sequence.size(0), batch));
    live = unstack(mask);
    // A NaN in the padding would otherwise reach the weights' gradients.
    sequence = where(mask, sequence, 0);
  }
  for (size_t first = 0; first < weights.size(); first += directions) {
    if (first > 0) sequence = dropout(sequence, options.dropout);
    Tensors sweeps;
    for (size_t index = first; index < first + directions; ++index) {
      sweeps.push_back(sweep(cell, sequence, weights[index], live, index > first, states[index]));
    }
    sequence = directions == 1 ? sweeps[0] : concat(sweeps, 2);
  }
  if (mask.defined()) sequence = where(mask, sequence, 0);
  return {options.batch_first ? swapaxes(sequence, 0, 1) : sequence, stack_states(states)};
}

RecurrentState lstm_cell(const Tensor& c, const Tensor& gates) {
  return join_children("lstm_cell", {c}, gates);
}

RecurrentState tree_lstm(const Tensors& children, const Tensor& gates) {
  return join_children("tree_lstm", children, gates);
}

RecurrentState slstm(const Tensor& left_c, const Tensor& right_c, const Tensor& left_gates,
                     const Tensor& right_gates) {
  const Tensors left = split_gates("slstm", {left_c, right_c}, left_gates, 4);
  const Tensors right = split_gates("slstm", {right_c}, right_gates, 4);
  const Tensor c = next_cell({left_c}, left) + next_cell({right_c}, right);
  return {sigmoid(left.back() + right.back()) * tanh(c), c};
}

Recurrent::Recurrent(Cell kind, int64_t input_size, int64_t hidden_size, const Options& chosen)
    : cell(kind), options(chosen) {
  if (input_size < 1 || hidden_size < 1 || options.num_layers < 1) {
    fail<ArgumentError>("{}: input_size {}, hidden_size {} and num_layers {} must be at least 1",
                        cell_name(cell), input_size, hidden_size, options.num_layers);
  }
  check_dropout(cell_name(cell), options.dropout);
  const int64_t directions = options.bidirectional ? 2 : 1;
  const int64_t rows = gate_count(cell) * hidden_size;
  const auto bias = [&] { return options.bias ? fan_in_parameter({rows}, hidden_size) : Tensor(); };
  for (int64_t index = 0; index < options.num_layers * directions; ++index) {
    const int64_t columns = index < directions ? input_size : directions * hidden_size;
    weights.push_back({fan_in_parameter({rows, columns}, hidden_size),
                       fan_in_parameter({rows, hidden_size}, hidden_size), bias(), bias()});
  }
}

void Recurrent::list(Members& members) {
  for (size_t index = 0; index < weights.size(); ++index) {
    const std::string suffix = suffix_of(index, options.bidirectional ? 2 : 1);
    members.parameter("weight_ih" + suffix, weights[index].weight_ih);
    members.parameter("weight_hh" + suffix, weights[index].weight_hh);
    members.parameter("bias_ih" + suffix, weights[index].bias_ih);
    members.parameter("bias_hh" + suffix, weights[index].bias_hh);
  }
}

RecurrentResult Recurrent::operator()(const Tensor& x, const RecurrentState& initial,
                                      const Tensor& lengths) const {
  return recurrent(cell, x, weights, initial, lengths,
                   {.bidirectional = options.bidirectional,
                    .batch_first = options.batch_first,
                    .dropout = training() ? options.dropout : 0});
}

}  // namespace treadle::nn
