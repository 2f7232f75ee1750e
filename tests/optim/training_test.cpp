// What only C++ can reach. tests/python has the rest.

#include <gmock/gmock.h>

#include "treadle/autograd.h"
#include "treadle/elementwise.h"
#include "treadle/optim.h"
#include "treadle/recurrent.h"
#include "treadle/values.h"

namespace treadle {
namespace {

// Takes another rule's steps, and keeps the mean of the weights that they gave.
struct Averaged final : optim::Rule {
  std::shared_ptr<const Rule> inner = optim::sgd({.lr = 1, .momentum = 0.5});

  double lr() const override { return inner->lr(); }
  std::vector<std::string> state_names() const override {
    std::vector<std::string> names = inner->state_names();
    names.emplace_back("average");
    return names;
  }
  void apply(optim::Update& update) const override {
    const Tensor average = update.state.back();
    update.state.pop_back();
    inner->apply(update);
    update.state.push_back(average + (update.weight - average) / update.count);
  }
};

TEST(Optimizer, TakesARuleThatWrapsAnotherBesideAPlainOne) {
  const Tensor first = parameter(zeros({}));
  const Tensor second = parameter(zeros({}));
  optim::Optimizer made(
      {{{first}, std::make_shared<Averaged>()}, {{second}, optim::sgd({.lr = 2})}});
  optim::Optimizer optimizer = std::move(made);
  for (int step = 0; step < 2; ++step) {
    optimizer.zero_grad();
    backward(first + second);
    optimizer.step();
  }
  EXPECT_EQ(item(first).as<float>(), -2.5);
  EXPECT_EQ(item(optimizer.state_dict().at("0.average")).as<float>(), -1.75);
  EXPECT_EQ(item(second).as<float>(), -4);
}

TEST(Recurrent, AModuleHasPyTorchsNamesAndDropsOutOnlyWhileTraining) {
  nn::LSTM layers(3, 4,
                  {.num_layers = 2, .batch_first = true, .dropout = 1, .bidirectional = true});
  const NamedTensors state = layers.state_dict();
  EXPECT_EQ(state.size(), 16U);
  EXPECT_EQ(state.at("weight_ih_l1_reverse").shape(), (Shape{16, 8}));

  const auto output_for = [&](int value) {
    const nn::RecurrentResult result = layers(full({2, 5, 3}, value, DType::float32));
    EXPECT_EQ(result.output.shape(), (Shape{2, 5, 8}));
    EXPECT_EQ(result.state.c.shape(), (Shape{4, 2, 4}));
    return to_vector<float>(result.output);
  };
  EXPECT_EQ(output_for(0), output_for(1));
  layers.eval();
  EXPECT_NE(output_for(0), output_for(1));
}

}  // namespace
}  // namespace treadle
