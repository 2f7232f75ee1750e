#pragma once

#include "backends/gpu/products/args.h"
#include "core/gpu/queue.h"

namespace treadle::gpu::products {

WeightRows rows_of(const PackedView& weight);
// The same weight from a later row on.
WeightRows rows_from(WeightRows weight, int64_t first);
// How many rows are unpacked at a time: a multiple of 128, which should fit the second-level cache.
int64_t slice_rows_for(const WeightRows& weight, DType dtype);

// For the kernels that give each row to a block.
Launch block_per_row(const Queue& queue, int64_t rows, const WeightRows& weight, int variant = 0);

// The values of the weight's first rows.
void read_rows(Queue& queue, const WeightRows& weight, OutputRows output);

}  // namespace treadle::gpu::products
