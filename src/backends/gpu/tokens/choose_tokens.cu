// Applies TokenRules to rows of logits, and picks or samples the next tokens.

#include "backends/gpu/device/registry.cuh"
#include "backends/gpu/tokens/args.h"
#include "backends/gpu/tokens/best.cuh"
#include "backends/gpu/tokens/draw.cuh"
#include "core/arithmetic.h"

namespace treadle::gpu::tokens {
namespace {

constexpr float largest_float = 0x1.fffffep127F;

// It is 0 where the CPU's is, and NaN for a logit of NaN or +infinity.
__device__ float weight_of(float logit, float shift, float sharpness = 1) {
  const float exponent = (logit - shift) * sharpness;
  return exponent < -80 ? 0 : expf(exponent);
}

// Neither 0 nor infinite, either of which could make a weight NaN.
__device__ float sharpness_of(const RowRules& rules) {
  return fminf(fmaxf(1 / rules.temperature, 0x1p-100F), largest_float);
}

__device__ float log_prob_of(float logit, Mass mass) {
  return (logit - mass.shift) - logf(mass.sum);
}

// The tokens from `begin` to `end`.
struct Part {
  int64_t begin;
  int64_t end;

  __device__ bool holds(int64_t token) const { return token >= begin && token < end; }
};

// The parts below `prefer_from`.
__device__ int lower_parts(const RowRules& rules) {
  return static_cast<int>(divide_up(rules.prefer_from, part_size));
}

__device__ Part part_of(const Batch& batch, const RowRules& rules, int64_t number) {
  const int lower = lower_parts(rules);
  const int64_t begin =
      number < lower ? number * part_size : rules.prefer_from + (number - lower) * part_size;
  const int64_t bound = number < lower ? rules.prefer_from : batch.logits.columns;
  return {begin, min(begin + part_size, bound)};
}

// A thread's share of a part. What lies past its end is -infinity.
struct Held {
  float logits[per_thread];

  __device__ Held(const float* row, Part part) {
    const int size = static_cast<int>(part.end - part.begin);
#pragma unroll
    for (int i = 0; i < per_thread; ++i)
      logits[i] = place(i) < size ? row[part.begin + place(i)] : -INFINITY;
  }

  __device__ static int place(int i) { return i * block_threads + static_cast<int>(threadIdx.x); }

  // These two are of the whole part.
  __device__ float weight(float shift, float sharpness) const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < per_thread; ++i) sum += weight_of(logits[i], shift, sharpness);
    return block_reduce(sum, Sum{});
  }

  __device__ Mass mass() const {
    float shift = -largest_float;
#pragma unroll
    for (int i = 0; i < per_thread; ++i) shift = fmaxf(shift, logits[i]);
    shift = block_reduce(shift, Largest{});
    return {shift, weight(shift, 1)};
  }
};

// Of some parts together. Each warp works it out for itself.
template <class MassOf>
__device__ Mass merged(int first, int end, MassOf mass_of, float sharpness = 1) {
  float shift = -largest_float;
  for (int part = first + lane_index(); part < end; part += warp_size)
    shift = fmaxf(shift, mass_of(part).shift);
  shift = warp_reduce(shift, Largest{});
  float sum = 0;
  for (int part = first + lane_index(); part < end; part += warp_size)
    sum += mass_of(part).sum * weight_of(mass_of(part).shift, shift, sharpness);
  return {shift, warp_reduce(sum, Sum{})};
}

__device__ Mass merged_before(const Batch& batch, int64_t row) {
  const Masses* parts = batch.of_parts + row * batch.parts;
  return merged(0, batch.parts, [parts](int part) { return parts[part].before; });
}

__device__ void ban(float* row, int64_t begin, int64_t end) {
  for (int64_t token = begin + threadIdx.x; token < end; token += block_threads)
    row[token] = -INFINITY;
}

// Calls `visit` for the tokens of a list that are in the part, and waits for the block.
template <class Visit>
__device__ void for_listed(const Batch& batch, List list, Part part, Visit visit) {
  if (list.count == 0) return;
  for (int64_t index = threadIdx.x; index < list.count; index += block_threads) {
    const int32_t token = batch.lists[list.first + index];
    if (part.holds(token)) visit(token);
  }
  __syncthreads();
}

__device__ void edit(const Batch& batch, const RowRules& rules, int64_t row, Part part) {
  float* logits = batch.logits[row];
  const float origin = rules.needs_origin() ? -log_prob_of(0, merged_before(batch, row)) : 0;
  for_listed(batch, rules.penalized, part, [&](int32_t token) {
    const float value = logits[token] - origin;
    logits[token] = origin + (value < 0 ? value * rules.penalty : value / rules.penalty);
  });
  const int32_t* shifts = batch.lists + rules.shifts.first;
  for (int64_t index = 2 * int64_t{threadIdx.x}; index < rules.shifts.count;
       index += 2 * int64_t{block_threads}) {
    if (part.holds(shifts[index])) logits[shifts[index]] += __int_as_float(shifts[index + 1]);
  }
  __syncthreads();
  for_listed(batch, rules.banned_tokens, part, [&](int32_t token) { logits[token] = -INFINITY; });
  const int32_t* ranges = batch.lists + rules.banned_ranges.first;
  for (int64_t index = 0; index < rules.banned_ranges.count; index += 2)
    ban(logits, max(int64_t{ranges[index]}, part.begin), min(int64_t{ranges[index + 1]}, part.end));
  __syncthreads();
}

__global__ void __launch_bounds__(block_threads) weigh_parts(const WeighParts args) {
  const Batch& batch = args.batch;
  const int64_t row = blockIdx.x / batch.parts;
  const RowRules& rules = batch.rules[row];
  if (!rules.needs_origin()) return;
  const Mass mass = Held(batch.logits[row], part_of(batch, rules, blockIdx.x % batch.parts)).mass();
  if (threadIdx.x == 0) batch.of_parts[blockIdx.x].before = mass;
}

__global__ void __launch_bounds__(block_threads) survey_parts(const SurveyParts args) {
  const Batch& batch = args.batch;
  const int64_t row = blockIdx.x / batch.parts;
  const int64_t number = blockIdx.x % batch.parts;
  const RowRules rules = batch.rules[row];
  if (rules.results.count == 0) return;
  const Part part = part_of(batch, rules, number);
  const bool edits = rules.penalized.count + rules.shifts.count + rules.banned_tokens.count +
                         rules.banned_ranges.count >
                     0;
  const bool weighs_before = rules.normalize_first != 0 && !rules.needs_origin();
  Mass before{};
  if (edits && weighs_before) before = Held(batch.logits[row], part).mass();
  if (edits) edit(batch, rules, row, part);

  const Held held(batch.logits[row], part);
  const Mass after = held.mass();
  const float weight =
      rules.samples() && rules.top_k == 0 ? held.weight(after.shift, sharpness_of(rules)) : 0;
  if (threadIdx.x == 0) {
    Masses& masses = batch.of_parts[blockIdx.x];
    if (weighs_before) masses.before = edits ? before : after;
    masses.after = after;
    masses.weight = weight;
  }
  if (rules.kept == 0) return;

  uint64_t merits[per_thread];
#pragma unroll
  for (int i = 0; i < per_thread; ++i)
    merits[i] = merit_of(held.logits[i], static_cast<int32_t>(part.begin + Held::place(i)));
  const uint64_t* best = find_best(merits, rules.kept);
  if (const int rank = static_cast<int>(threadIdx.x); rank < rules.kept)
    batch.best[(row * batch.kept + rank) * batch.parts + number] = best[rank];
}

// What a block knows of its row once the parts are merged. Every thread calls every member.
struct Chooser {
  RowRules rules;
  const float* logits;
  Result* results;
  Masses masses;

  __device__ Chooser(const Batch& batch, int64_t row)
      : rules(batch.rules[row]),
        logits(batch.logits[row]),
        results(batch.results + rules.results.first) {}

  __device__ float logit_of(int64_t token) const { return token < 0 ? -INFINITY : logits[token]; }

  // `token_at(rank)` is negative, or a banned token, where there is none.
  template <class TokenAt>
  __device__ void give(TokenAt token_at) const {
    for (int64_t rank = threadIdx.x; rank < rules.results.count; rank += block_threads) {
      const auto token = static_cast<int32_t>(token_at(rank));
      const float logit = logit_of(token);
      const float log_prob = log_prob_of(logit, masses.after);
      results[rank] = {logit > -INFINITY ? token : min(token, int32_t{Result::none}), log_prob,
                       rules.normalize_first != 0 ? log_prob_of(logit, masses.before) : log_prob};
    }
  }

  // From the `count` best tokens. Returns false, having given nothing, if those are too few.
  template <class TokenAt>
  __device__ bool choose_among(int64_t count, TokenAt token_at) const {
    if (!rules.samples()) {
      give(token_at);
      return true;
    }
    const float sharpness = sharpness_of(rules);
    const auto weight_at = [&](int64_t rank) {
      return weight_of(logit_of(token_at(rank)), masses.after.shift, sharpness);
    };
    Reached nucleus{0, 0, masses.weight};
    if (rules.top_k > 0) nucleus = last_within(count, INFINITY, weight_at);
    if (rules.top_p < 1) {
      const double share = fmaxf(rules.top_p, 0) * nucleus.through;
      nucleus = last_within(count, nextafter(share, 0.0), weight_at);
      if (count < rules.ranks && nucleus.through < share) return false;
    }
    const Reached drawn =
        last_within(nucleus.index + 1, rules.uniform * nucleus.through, weight_at);
    give([&](int64_t /*rank*/) { return token_at(drawn.index); });
    return true;
  }

  // In the order of the tokens: first a part, and then a token of it.
  __device__ void sample_from_all(const Batch& batch, const Masses* parts, int first) const {
    const float sharpness = sharpness_of(rules);
    const float shift = masses.after.shift;
    const double limit = rules.uniform * masses.weight;
    const Reached reached = last_within(batch.parts - first, limit, [&](int64_t index) {
      return parts[first + index].weight *
             weight_of(parts[first + index].after.shift, shift, sharpness);
    });
    const Part part = part_of(batch, rules, first + reached.index);
    const Reached drawn = last_within(
        part.end - part.begin, limit - reached.before,
        [&](int64_t index) { return weight_of(logits[part.begin + index], shift, sharpness); });
    give([&](int64_t /*rank*/) { return part.begin + drawn.index; });
  }
};

// The best of the parts' best, from `lowest_token` on. Each round takes in the one before it.
__device__ const uint64_t* best_of_row(const Batch& batch, int64_t row, int kept,
                                       int32_t lowest_token) {
  const uint64_t* of_parts = batch.best + row * batch.kept * batch.parts;
  const int64_t count = int64_t{kept} * batch.parts;
  const uint64_t* best = nullptr;
  for (int64_t first = 0; first < count; first += part_size - block_threads) {
    uint64_t merits[per_thread];
#pragma unroll
    for (int i = 0; i < per_thread - 1; ++i) {
      const uint64_t merit = first + Held::place(i) < count ? of_parts[first + Held::place(i)] : 0;
      merits[i] = token_of(merit) >= lowest_token ? merit : 0;
    }
    merits[per_thread - 1] = first > 0 && Held::place(0) < kept ? best[threadIdx.x] : 0;
    best = find_best(merits, kept);
  }
  return best;
}

// Returns whether the row is settled.
__device__ bool choose_without_sorting(const Batch& batch, int64_t row) {
  Chooser chooser(batch, row);
  const RowRules& rules = chooser.rules;
  if (rules.results.count == 0) return true;
  const Masses* parts = batch.of_parts + row * batch.parts;
  const auto after_of = [parts](int part) { return parts[part].after; };
  const auto weight_of_part = [parts](int part) {
    return Mass{parts[part].after.shift, parts[part].weight};
  };
  const int lower = lower_parts(rules);
  const bool prefers = lower > 0 && -log_prob_of(0, merged(lower, batch.parts, after_of)) >
                                        merged(0, lower, after_of).shift;
  const int first = prefers ? lower : 0;
  Masses& masses = chooser.masses;
  masses.after = merged(first, batch.parts, after_of);
  masses.before = rules.normalize_first != 0 ? merged_before(batch, row) : masses.after;
  masses.weight = rules.samples() && rules.top_k == 0
                      ? merged(first, batch.parts, weight_of_part, sharpness_of(rules)).sum
                      : 0;

  const float both = masses.before.sum + masses.after.sum;
  if (both != both || masses.after.sum == 0) {
    const int32_t mark = both != both ? Result::not_finite : Result::none;
    chooser.give([mark](int64_t /*rank*/) { return mark; });
    return true;
  }
  if (rules.ranks == 0) {
    chooser.sample_from_all(batch, parts, first);
    return true;
  }
  const int32_t lowest_token = prefers ? rules.prefer_from : 0;
  if (rules.kept > 0) {
    const uint64_t* best = best_of_row(batch, row, rules.kept, lowest_token);
    if (chooser.choose_among(rules.kept, [best](int64_t rank) { return token_of(best[rank]); }))
      return true;
  }
  ban(batch.logits[row], 0, lowest_token);
  if (threadIdx.x == 0) batch.of_rows[row] = masses;
  return false;
}

__global__ void __launch_bounds__(block_threads) choose_from_parts(const ChooseFromParts args) {
  const bool settled = choose_without_sorting(args.batch, blockIdx.x);
  if (threadIdx.x == 0) args.batch.unsettled[blockIdx.x] = settled ? 0 : 1;
}

__global__ void __launch_bounds__(block_threads) choose_from_sorted(const ChooseFromSorted args) {
  const int64_t row = args.first_row + blockIdx.x;
  if (args.batch.unsettled[row] == 0) return;
  Chooser chooser(args.batch, row);
  chooser.masses = args.batch.of_rows[row];
  const int64_t* sorted = args.sorted[blockIdx.x];
  chooser.choose_among(chooser.rules.ranks, [sorted](int64_t rank) { return sorted[rank]; });
}

const Registered weigh(weigh_parts);
const Registered survey(survey_parts);
const Registered from_parts(choose_from_parts);
const Registered from_sorted(choose_from_sorted);

}  // namespace
}  // namespace treadle::gpu::tokens
