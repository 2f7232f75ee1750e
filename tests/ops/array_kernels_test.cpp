#include <array>
#include <numeric>

#include "backends/cpu/isa.h"
#include "backends/cpu/vector/philox.h"
#include "core/thread_pool.h"
#include "support/errors.h"
#include "treadle/autograd.h"
#include "treadle/creation.h"
#include "treadle/elementwise.h"
#include "treadle/indexing.h"
#include "treadle/manipulation.h"
#include "treadle/random.h"
#include "treadle/scans.h"
#include "treadle/sorting.h"
#include "treadle/values.h"

namespace treadle {
namespace {

using Numbers = std::vector<int64_t>;

Tensor vector_of(const Numbers& numbers) {
  return from_values(numbers, {std::ssize(numbers)});
}

Numbers numbers_of(const Tensor& x) {
  return to_vector<int64_t>(x);
}

// The known answers published with Random123, whose words are here paired, low word first.
TEST(Philox, GivesThePublishedAnswersOnEveryInstructionSet) {
  struct Answer {
    uint64_t key, counter_high, counter_low, first, second;
  };
  constexpr Answer answers[] = {{0, 0, 0, 0xe169c58d'6627e8d5, 0x9b00dbd8'bc57ac4c},
                                {~0ULL, ~0ULL, ~0ULL, 0x41c83b0e'408f276d, 0x6d5451fd'a20bc7c6},
                                {0x299f31d0'a4093822, 0x03707344'13198a2e, 0x85a308d3'243f6a88,
                                 0x94fdcceb'd16cfe09, 0x24126ea1'5001e420}};
  for (const cpu::Isa& isa : cpu::available_isas()) {
    cpu::use_isa(isa);
    for (const Answer& answer : answers) {
      for (const int place : {0, 5, cpu::philox_blocks - 1}) {
        std::array<uint64_t, 2 * cpu::philox_blocks> pairs{};
        cpu::philox(answer.key, answer.counter_high, answer.counter_low - place, pairs.data());
        EXPECT_EQ(pairs[2 * place], answer.first) << isa.name;
        EXPECT_EQ(pairs[2 * place + 1], answer.second) << isa.name;
      }
    }
  }
  cpu::use_isa(cpu::available_isas().front());
}

TEST(Random, GivesTheSameNumbersOnAnyNumberOfThreads) {
  const auto draws = [](int threads) {
    const ThreadLimit limit(threads);
    const random::State state(7);
    return to_vector<double>(concat({random::uniform({40001}, 0, 1, DType::float32, state),
                                     random::normal({20001}, 0, 1, DType::float64, state),
                                     random::randint({9001}, -3, 9, DType::int8, state),
                                     random::bernoulli({40001}, 0.3, state)}));
  };
  EXPECT_EQ(draws(1), draws(3));
}

TEST(Indexing, FollowsNumPysPlacement) {
  const Tensor x = reshape(arange(24), {2, 3, 4});
  const Tensor apart = index(x, {1, Slice{.step = -2}, vector_of({-1, 0})});
  EXPECT_EQ(apart.shape(), (Shape{2, 2}));
  EXPECT_EQ(numbers_of(apart), (Numbers{23, 15, 20, 12}));
  const Tensor mask = greater(select(select(x, 0, 0), 0, 0), 1);
  EXPECT_EQ(numbers_of(index(x, {newaxis, 0, ellipsis, mask})), (Numbers{2, 6, 10, 3, 7, 11}));
}

TEST(Indexing, GathersAndAddsRowsAsLoopsDo) {
  constexpr int64_t rows = 7;
  constexpr int64_t columns = 331;
  constexpr int64_t picks = 300;
  const ThreadLimit limit(3);
  const Tensor positions = random::randint({picks}, 0, rows, DType::int64, random::State(1));
  const Numbers chosen = numbers_of(positions);
  const Tensor table = reshape(arange(0, rows * columns, 1, DType::float32), {rows, columns});
  for (const bool flipped : {false, true}) {
    Numbers taken;
    Numbers sums(rows * columns);
    for (int64_t at = 0; at < picks * columns; ++at) {
      const int64_t top = chosen[at / columns] * columns;
      taken.push_back(top + (flipped ? columns - 1 - at % columns : at % columns));
      sums[top + at % columns] += taken.back();
    }
    const Tensor picked = take(flipped ? flip(table, 1) : table, positions, 0);
    EXPECT_EQ(numbers_of(picked), taken);
    EXPECT_EQ(numbers_of(add_at(zeros_like(table), {positions}, picked)), sums);
  }
}

TEST(Indexing, WritesNothingIfAnIndexIsOutOfRange) {
  Tensor x = arange(3);
  EXPECT_ERROR(assign_at(x, {vector_of({0, 3})}, 9), IndexError,
               "assign_at: index 3 is out of range for axis 0 with size 3");
  EXPECT_EQ(numbers_of(x), (Numbers{0, 1, 2}));
  assign_at(x, {vector_of({1, 2, 0})}, x);
  EXPECT_EQ(numbers_of(x), (Numbers{2, 0, 1}));
}

TEST(Sorting, IsStableAtEveryLength) {
  for (const int64_t length : {1, 40, 5000}) {
    const Tensor x = random::randint({length}, -300, 300, DType::int64, random::State(2));
    const Numbers values = numbers_of(x);
    Numbers expected(length);
    std::iota(expected.begin(), expected.end(), 0);
    std::sort(expected.begin(), expected.end(), [&](int64_t a, int64_t b) {
      return values[a] != values[b] ? values[a] > values[b] : a < b;
    });
    EXPECT_EQ(numbers_of(argsort(astype(x, DType::float32), {.descending = true})), expected);
    EXPECT_EQ(numbers_of(argmax(x)), Numbers{expected[0]});
    expected.resize(length / 40);
    EXPECT_EQ(numbers_of(top_k(x, length / 40).indices), expected);
  }
}

TEST(Scans, RunDownEveryColumn) {
  const Tensor steps = broadcast_to(reshape(arange(1, 4), {3, 1}), {2, 3, 300});
  EXPECT_EQ(numbers_of(cumulative_sum(ones({2, 3, 300}), {.axis = 1})), numbers_of(steps));
}

TEST(Manipulation, HasSecondGradients) {
  const auto function = [](const Tensors& arguments) {
    Tensor x = cumulative_prod(roll(pad(arguments[0], {{1, 0}}, 1), {2})) + 1;
    assign_at(x, {vector_of({1, 1})}, stack(unstack(slice(arguments[0], 0, 0, 2))));
    return Tensors{square(sliding_windows(x, 0, {.size = 2})), square(diag(tile(x, {2}), 1))};
  };
  const Tensor point = from_values<double>({0.5, -1.5, 2, 0}, {4});
  EXPECT_NO_THROW(check_gradients(function, {point}, {.order = 2}));
}

}  // namespace
}  // namespace treadle
