// A step usually takes one table, two launches and one download. Rows that may need more than
// their best `most_kept` tokens add a sort, which skips them if it turns out that they don't.

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "backends/gpu/gpu_backend.h"
#include "backends/gpu/sequence/order.h"
#include "backends/gpu/tokens/args.h"
#include "core/arithmetic.h"

namespace treadle::gpu {
namespace tokens {
namespace {

// Bounds the scratch memory of sorting, which is 24 bytes for each.
constexpr int64_t most_sorted_logits = int64_t{1} << 23;

// The rules of all the rows, and what they ask for together.
struct Demands {
  std::vector<int32_t> table;  // a RowRules for each row, and then the lists
  std::vector<List> results;
  int64_t result_count = 0;
  int32_t kept = 0;
  int32_t sorted_ranks = 0;
  bool splits = false;
  bool needs_origin = false;
};

// Appends the lists to `table`.
RowRules edits_of(const TokenRules& rules, std::vector<int32_t>& table) {
  const auto list_of = [&table](const auto& append) {
    const int64_t first = std::ssize(table);
    append();
    return List{first, std::ssize(table) - first};
  };
  const auto copy_of = [&](const std::vector<int32_t>& listed) {
    return list_of([&] { table.insert(table.end(), listed.begin(), listed.end()); });
  };
  return {.penalized = copy_of(rules.penalized),
          .shifts = list_of([&] {
            for (const auto [token, amount] : rules.shifts) {
              table.insert(table.end(), {token, std::bit_cast<int32_t>(amount)});
            }
          }),
          .banned_tokens = list_of([&] {
            for (const auto [begin, end] : rules.banned) {
              if (end - begin == 1) table.push_back(begin);
            }
          }),
          .banned_ranges = list_of([&] {
            for (const auto [begin, end] : rules.banned) {
              if (end - begin > 1) table.insert(table.end(), {begin, end});
            }
          }),
          .penalty = rules.penalty,
          .normalize_first = rules.normalize_first ? 1 : 0,
          .prefer_from = std::max(rules.prefer_from, 0)};
}

// A row that doesn't sample leaves `uniform` out, so that its table needn't be sent again.
void add_choice(const TokenRules& rules, int32_t vocabulary, RowRules& row) {
  const auto [temperature, top_k, top_p] = rules.sampling;
  const bool samples = temperature > 0;
  const bool only_top_p = samples && top_k == 0 && top_p < 1;
  row.ranks = only_top_p ? vocabulary : std::min(samples ? top_k : rules.candidates, vocabulary);
  row.kept = only_top_p || row.ranks <= most_kept ? std::min(row.ranks, most_kept) : 0;
  row.results.count = samples ? 1 : std::max(row.ranks, 1);
  if (!samples) return;
  row.uniform = rules.uniform;
  row.temperature = temperature;
  row.top_p = top_p;
  row.top_k = top_k;
}

Demands demands_of(std::span<const TokenRules> all_rules, int32_t vocabulary) {
  constexpr size_t row_words = sizeof(RowRules) / sizeof(int32_t);
  Demands demands{.table = std::vector<int32_t>(all_rules.size() * row_words)};
  demands.results.reserve(all_rules.size());
  for (const TokenRules& rules : all_rules) {
    RowRules row;
    if (rules.forced < 0) {
      row = edits_of(rules, demands.table);
      add_choice(rules, vocabulary, row);
    }
    row.results.first = demands.result_count;
    std::memcpy(&demands.table[demands.results.size() * row_words], &row, sizeof row);
    demands.results.push_back(row.results);
    demands.result_count += row.results.count;
    demands.kept = std::max(demands.kept, row.kept);
    if (row.ranks > row.kept) demands.sorted_ranks = std::max(demands.sorted_ranks, row.ranks);
    demands.splits |= row.prefer_from > 0;
    demands.needs_origin |= row.needs_origin();
  }
  return demands;
}

void settle_by_sorting(Queue& queue, const Batch& batch, int64_t ranks) {
  const OutputRows logits = batch.logits;
  const int64_t group = std::min(divide_up(most_sorted_logits, logits.columns), logits.rows);
  auto* sorted = queue.scratch<int64_t>(group * ranks);
  for (int64_t first = 0; first < logits.rows; first += group) {
    const int64_t rows = std::min(group, logits.rows - first);
    sequence::order_rows(queue.device(), {.values = logits[first],
                                          .descending = true,
                                          .rows = rows,
                                          .length = logits.columns,
                                          .stride = logits.stride,
                                          .wanted = ranks,
                                          .needed = batch.unsettled + first,
                                          .positions = sorted});
    queue.launch(ChooseFromSorted{batch, first, {sorted, rows, ranks, ranks}},
                 {.blocks = {rows}, .threads = block_threads});
  }
}

std::vector<Result> results_of(Device device, OutputRows logits, const Demands& demands) {
  std::vector<Result> results(demands.result_count);
  if (results.empty()) return results;
  Queue queue(device);
  const int32_t* table = queue.table(std::span(demands.table));
  const int64_t rows = logits.rows;
  const int64_t parts =
      divide_up(std::max<int64_t>(logits.columns, 1), part_size) + (demands.splits ? 1 : 0);
  const Batch batch{.logits = logits,
                    .rules = reinterpret_cast<const RowRules*>(table),
                    .lists = table,
                    .parts = static_cast<int32_t>(parts),
                    .kept = demands.kept,
                    .of_parts = queue.scratch<Masses>(rows * parts),
                    .best = queue.scratch<uint64_t>(rows * std::max(demands.kept, 1) * parts),
                    .of_rows = queue.scratch<Masses>(rows),
                    .unsettled = queue.scratch<uint8_t>(rows),
                    .results = queue.scratch<Result>(demands.result_count)};
  const Launch each_part{.blocks = {rows * parts}, .threads = block_threads};
  if (demands.needs_origin) queue.launch(WeighParts{batch}, each_part);
  queue.launch(SurveyParts{batch}, each_part);
  queue.launch(ChooseFromParts{batch}, {.blocks = {rows}, .threads = block_threads});
  if (demands.sorted_ranks > 0) settle_by_sorting(queue, batch, demands.sorted_ranks);
  queue.download(results.data(), batch.results, std::ssize(std::as_bytes(std::span(results))));
  return results;
}

}  // namespace
}  // namespace tokens

void GpuBackend::choose_tokens(OutputRows logits, std::span<const TokenRules> rules,
                               std::span<TokenChoice> choices) const {
  const tokens::Demands demands = tokens::demands_of(rules, static_cast<int32_t>(logits.columns));
  const std::vector<tokens::Result> results = tokens::results_of(device(), logits, demands);
  for (size_t row = 0; row < rules.size(); ++row) {
    const auto [first, count] = demands.results[row];
    TokenChoice& choice = choices[row];
    choice.candidates.clear();
    choice.candidates.reserve(count);
    choice.finite = count == 0 || results[first].token != tokens::Result::not_finite;
    if (rules[row].forced >= 0) choice.candidates.push_back({.token = rules[row].forced});
    for (const auto [token, log_prob, score] : std::span(results).subspan(first, count)) {
      if (token >= 0) choice.candidates.push_back({token, log_prob, score});
    }
  }
}

}  // namespace treadle::gpu
