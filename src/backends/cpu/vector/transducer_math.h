#pragma once

// The loops of the transducer's kernels. They pass NaN on, and an output may be an input.

#include <cstdint>
#include <span>

namespace treadle::cpu {

// output = exp(input − shift) × factor, where no input is much above `shift`.
void shifted_exp(std::span<const float> input, double shift, double factor, float* output);
void shifted_exp(std::span<const double> input, double shift, double factor, double* output);

// The logarithm of the sum of the exponentials in each column of `terms` [ways, output.size()].
void log_sum_exp(const double* terms, int64_t ways, std::span<double> output);

// output = tanh(left + right), or the ReLU of that sum.
void activate_sum(const float* left, const float* right, bool relu, std::span<float> output);
void activate_sum(const double* left, const double* right, bool relu, std::span<double> output);

}  // namespace treadle::cpu
