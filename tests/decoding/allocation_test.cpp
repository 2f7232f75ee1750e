// Counts the calls of operator new, which this file replaces for the whole program.

#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "core/thread_pool.h"
#include "decoding/batch.h"
#include "decoding/random_model.h"
#include "treadle/views.h"

namespace {

std::atomic<int64_t> allocations = 0;

void* counted(size_t bytes, size_t alignment) {
  ++allocations;
  void* memory = std::aligned_alloc(alignment, (bytes / alignment + 1) * alignment);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace

void* operator new(size_t bytes) {
  return counted(bytes, alignof(std::max_align_t));
}
void* operator new(size_t bytes, std::align_val_t alignment) {
  return counted(bytes, static_cast<size_t>(alignment));
}
void operator delete(void* memory) noexcept {
  std::free(memory);
}
void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}
void operator delete(void* memory, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}

namespace treadle {
namespace {

int64_t allocations_in(FunctionRef<void()> work) {
  const int64_t before = allocations;
  work();
  return allocations - before;
}

Memory memory_for(const Model& model) {
  constexpr int64_t length = 20;
  Memory memory;
  memory.grow(length, model.cache_layout);
  const KvSpan span = memory.span(0, length, 0);
  for (const TransformerLayer& layer : model.decoder.layers) {
    layer.cross_attention->remember(testing::gaussian({length, 32}, 1), model.cache_layout,
                                    {&span, 1});
  }
  return memory;
}

TEST(Allocations, ATensorAndTheCopyOfASharedPageMakeNone) {
  const KvLayout layout{.heads = 2, .head_size = 16};
  KvCache parent;
  parent.grow(3, layout);
  KvCache child = parent;
  EXPECT_EQ(allocations_in([] { slice(Tensor::zeros({3, 500}), 0, 1, 2); }), 0);
  EXPECT_EQ(allocations_in([&] { child.grow(1, layout); }), 0);
  EXPECT_NE(child.span(0, 1, 0).pages[0], parent.span(0, 1, 0).pages[0]);
  EXPECT_EQ(allocations_in([] { const std::vector<int> control(1); }), 1);
}

void expect_none_after_the_first_step(WeightType type, int beams) {
  const Model model = testing::random_model(3, type, /*cross_attention=*/true);
  const Memory memory = memory_for(model);
  std::vector<KvCache> caches(beams);
  for (int32_t token = 0; token < 40; ++token) {
    caches.back() = KvCache(caches.front());
    Step step{.layout = model.cache_layout};
    for (KvCache& cache : caches) step.add_continuation({&token, 1}, cache, &memory);
    const int64_t count = allocations_in([&] { model.head(model.decoder(step)); });
    ASSERT_TRUE(count == 0 || token == 0) << count << " at token " << token << ", beams " << beams;
  }
}

TEST(Allocations, TheDecoderAndItsHeadMakeNoneInASteadyStep) {
  const ThreadLimit limit(2);
  for (const WeightType type : {WeightType::float32, WeightType::int8}) {
    for (const int beams : {1, 4}) expect_none_after_the_first_step(type, beams);
  }
}

TEST(Allocations, ARecurrentDecoderMakesNoneEvenAfterAFork) {
  const ThreadLimit limit(2);
  const Model model = testing::random_mamba(3);
  std::vector<KvCache> caches(4);
  for (int32_t token = 0; token < 5; ++token) {
    caches.back() = KvCache(caches.front());
    Step step{.state_size = model.state_size};
    for (KvCache& cache : caches) step.add_continuation({&token, 1}, cache, nullptr);
    EXPECT_NE(step.states.front().state, step.states.back().state);
    const int64_t count = allocations_in([&] { model.head(model.decoder(step)); });
    ASSERT_TRUE(count == 0 || token == 0) << count << " at token " << token;
  }
}

int64_t allocations_in_a_whole_step(int layers, int beams) {
  const Model model = testing::random_model(layers, WeightType::int8);
  Job job({.prompt = {1}, .search = {.beam_size = beams}}, model);
  const std::array jobs{&job};
  for (int step = 0; step < 5; ++step) run_step(model, jobs);
  return allocations_in([&] { run_step(model, jobs); });
}

TEST(Allocations, AWholeStepMakesAFewForEachBeamAndNoneForALayer) {
  constexpr int layers = 70;
  EXPECT_LE(allocations_in_a_whole_step(layers, 1), 16);
  EXPECT_LE(allocations_in_a_whole_step(layers, 4), 4 * 16);
}

}  // namespace
}  // namespace treadle
