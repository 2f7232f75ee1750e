#include "treadle/modules.h"

#include "support/errors.h"
#include "support/gaussian.h"
#include "treadle/autograd.h"
#include "treadle/elementwise.h"
#include "treadle/reductions.h"
#include "treadle/values.h"

namespace treadle {
namespace {

using testing::gaussian;

struct Tied : nn::Layer {
  nn::Sequential body{nn::Conv1d(2, 3, 2), nn::BatchNorm(3), nn::ReLU(),      nn::MaxPool(2),
                      nn::Flatten(),       nn::Dropout(0.5), nn::Linear(6, 6)};
  nn::Linear first{6, 6, false};
  nn::Linear second = first;

  void list(nn::Members& members) override {
    members.module("body", body);
    members.module("first", first);
    members.module("second", second);
  }
  Tensor forward(const Tensor& x) override { return second(first(body(x))); }
};

TEST(Modules, ListSharedParametersOnceAndKeepThemSharedWhenConverted) {
  Tied model;
  model.to(DType::float64);
  std::string names;
  for (const auto& [name, tensor] : model.named_parameters()) names += name + " ";
  EXPECT_EQ(names,
            "body.0.weight body.0.bias body.1.weight body.1.bias body.6.weight body.6.bias "
            "first.weight ");
  const NamedTensors state = model.state_dict();
  EXPECT_EQ(state.at("second.weight").data(), state.at("first.weight").data());
  EXPECT_EQ(state.at("body.1.running_var").dtype(), DType::float64);
  EXPECT_EQ(state.at("body.1.num_batches_tracked").dtype(), DType::int64);

  backward(sum(model(gaussian({4, 2, 5}, 1))));
  for (const Tensor& each : model.parameters()) EXPECT_EQ(grad_of(each).shape(), each.shape());
  model.zero_grad();
  EXPECT_FALSE(grad_of(model.second.weight).defined());
}

TEST(Modules, GiveTheSameResultsOnceTheyShareAState) {
  Tied model;
  Tied other;
  const Tensor x = gaussian({4, 2, 5}, 1);
  EXPECT_NE(to_vector<float>(model(x)), to_vector<float>(model(x)));  // by dropout
  model.eval();
  other.eval();
  NamedTensors state = model.state_dict();
  EXPECT_EQ(item(state.at("body.1.num_batches_tracked")), Scalar(2));
  other.load_state_dict(state);
  EXPECT_EQ(to_vector<float>(other(x)), to_vector<float>(model(x)));

  state.erase("first.weight");
  EXPECT_ERROR(other.load_state_dict(state), ArgumentError, "missing: \"first.weight\"");
}

TEST(Modules, ApplyTheirFunctionsToTheirOwnWeights) {
  const Tensor x = gaussian({2, 3, 4}, 1);
  const auto expect_same = [](const Tensor& left, const Tensor& right) {
    EXPECT_EQ(to_vector<float>(left), to_vector<float>(right));
  };
  nn::ConvTranspose1d up(3, 6, 2, {.stride = 2, .groups = 3});
  EXPECT_EQ(up.weight.shape(), (Shape{3, 2, 2}));
  EXPECT_EQ(up(x).shape(), (Shape{2, 6, 8}));
  expect_same(nn::LayerNorm({3, 4})(x), nn::layer_norm(x, {3, 4}));
  expect_same(nn::RMSNorm({4})(x), nn::rms_norm(x, {4}));
  expect_same(nn::Embedding(3, 4, -1)(full({}, 2, DType::int32)), zeros({4}));
  const nn::MultiheadAttention attention(4, 2, {.batch_first = true});
  expect_same(sum(greater(attention(x, x, x, {.is_causal = true}).weights, 0), {{0, 1, 3}}),
              from_values<float>({4, 8, 12}, {3}));
}

}  // namespace
}  // namespace treadle
