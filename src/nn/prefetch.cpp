#include "nn/prefetch.h"

#include "core/storage.h"

namespace treadle {
namespace {

constexpr int64_t line_bytes = 64;

void prefetch(const void* first, int64_t bytes) {
  const auto begin = reinterpret_cast<uintptr_t>(first);
  for (uintptr_t line = begin & -line_bytes; line < begin + bytes; line += line_bytes) {
    __builtin_prefetch(reinterpret_cast<const void*>(line), 0, 2);
  }
  asm volatile("");  // or GCC takes a function that only prefetches for one that does nothing
}

// The reference count lies just before the storage.
void prefetch_storage(const Tensor& tensor) {
  constexpr int64_t count_bytes = 24;
  if (!tensor.defined()) return;
  prefetch(reinterpret_cast<const std::byte*>(tensor.storage().get()) - count_bytes,
           count_bytes + sizeof(Storage));
}

void prefetch_storages(const Linear& linear) {
  prefetch_storage(linear.weight.data);
  prefetch_storage(linear.bias);
}

void prefetch_storages(const Norm& norm) {
  prefetch_storage(norm.gain);
  prefetch_storage(norm.bias);
}

template <class Visit>
void for_parts(const TransformerLayer& layer, const Visit& visit) {
  visit(layer.attention_norm);
  visit(layer.self_attention.project);
  visit(layer.self_attention.output);
  if (layer.cross_attention) {
    visit(layer.cross_attention_norm);
    visit(layer.cross_attention->query);
    visit(layer.cross_attention->output);
  }
  visit(layer.feed_forward_norm);
  visit(layer.feed_forward.expand);
  visit(layer.feed_forward.contract);
}

}  // namespace

void prefetch_members(const TransformerLayer& layer) {
  for_parts(layer, [](const auto& part) { prefetch(&part, sizeof(part)); });
}

void prefetch_storages(const TransformerLayer& layer) {
  for_parts(layer, [](const auto& part) { prefetch_storages(part); });
}

}  // namespace treadle
