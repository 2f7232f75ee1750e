#include "treadle/compile.h"

#include <random>

#include "support/errors.h"
#include "treadle/elementwise.h"
#include "treadle/reductions.h"
#include "treadle/values.h"

namespace treadle {
namespace {

constexpr int64_t side = 4;

Tensor whole_numbers(int seed) {
  std::vector<int32_t> values(side * side);
  std::mt19937 random(seed);
  for (int32_t& value : values) value = static_cast<int32_t>(random() % 7) - 3;
  return from_values(values, {side, side});
}

// Random ops, views and writes on square matrices. Integers wrap, so every route is exact.
Tensors tangle(Tensors pool, int seed) {
  std::mt19937 random(seed);
  const auto pick = [&]() -> Tensor {
    const Tensor& x = pool[pool.size() - 1 - random() % std::min<size_t>(pool.size(), 5)];
    const auto how = random() % 8;
    return how == 0 ? matrix_transpose(x) : how == 1 ? flip(x, 0) : x;
  };
  for (int step = 0; step < 30; ++step) {
    Tensor a = pick();
    const Tensor b = pick();
    const int64_t row = random() % side;
    switch (random() % 9) {
      case 0:
        a += b;
        break;
      case 1:
        assign(select(a, 0, row), select(b, 1, 0));
        break;
      case 2:
        assign(slice(a, 0, 1, side), slice(b, 0, 0, side - 1));
        break;
      case 3:
        pool.push_back(a - sum(b, {.axes = 1}, DType::int32));
        break;
      case 4:
        pool.push_back(full({side, side}, row, DType::int32));
        break;
      case 5:
        pool.push_back(reshape(reshape(a + b, {-1}) * 3, {side, side}));
        break;
      case 6:
        pool.push_back(where(less(a, b), a + b, row));
        break;
      default:
        pool.push_back(a + b);
    }
  }
  return {pick(), pick(), pool.back()};
}

std::vector<std::vector<int32_t>> values_of(const Tensors& first, const Tensors& second) {
  std::vector<std::vector<int32_t>> values;
  for (const Tensors* tensors : {&first, &second}) {
    for (const Tensor& tensor : *tensors) values.push_back(to_vector<int32_t>(tensor));
  }
  return values;
}

TEST(Compile, TangledViewsAndWritesGiveWhatTheyGiveEagerly) {
  for (int seed = 0; seed < 300; ++seed) {
    const auto three_rounds = [&](const auto& call) {
      const Tensors state{whole_numbers(1), whole_numbers(2)};
      const Tensors kept =
          call(state, [&](const Tensors& x) { return tangle({state[0], x[0]}, seed); });
      return values_of(state, kept);
    };
    const auto expected = three_rounds([](const Tensors& state, const Function& function) {
      function({state[1]});
      function({state[1]});
      return function({state[1]});
    });
    ASSERT_EQ(expected, three_rounds([](const Tensors& state, const Function& function) {
                const Compiled compiled = compile(function);
                compiled({state[1]});
                compiled({state[1]});
                return compiled({state[1]});
              }))
        << seed;
    ASSERT_EQ(expected, three_rounds([](const Tensors& state, const Function& function) {
                Lazy lazy;
                Tensors results;
                for (int round = 0; round < 3; ++round) {
                  lazy.begin();
                  results = function({state[1]});
                  lazy.end();
                }
                return results;
              }))
        << seed;
  }
}

TEST(Compile, ReadingAValueWhileRecordingIsAnError) {
  const Compiled reads = compile([](const Tensors& x) { return Tensors{x[0] * item(x[0])}; });
  EXPECT_ERROR(reads({ones({})}), RecordingError, "item reads the values of a float32 []");
  EXPECT_EQ(item(ones({}) + 1), Scalar(2.0));
}

}  // namespace
}  // namespace treadle
