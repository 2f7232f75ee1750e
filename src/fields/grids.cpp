// The sizes and the indexing of a grid's levels. Existing checkpoints depend on every rounding and
// overflow here.

#include "fields/grids.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/log.h"

namespace treadle::fields {
namespace {

constexpr int max_levels = 128;

enum class Storage : uint8_t { hash, dense, tiled };
enum class Hash : uint8_t { coherent_prime, prime, reversed_prime, base_convert };

constexpr std::pair<std::string_view, Storage> storages[] = {
    {"Hash", Storage::hash}, {"Dense", Storage::dense}, {"Tiled", Storage::tiled}};
constexpr std::pair<std::string_view, Interpolation> interpolations[] = {
    {"Linear", Interpolation::linear},
    {"Nearest", Interpolation::nearest},
    {"Smoothstep", Interpolation::smoothstep}};
constexpr std::pair<std::string_view, Hash> hashes[] = {{"CoherentPrime", Hash::coherent_prime},
                                                        {"Prime", Hash::prime},
                                                        {"ReversedPrime", Hash::reversed_prime},
                                                        {"BaseConvert", Hash::base_convert}};

struct Grid {
  Storage storage;
  Hash hash;
  int64_t base_resolution;
  int64_t hash_size;
  bool legacy;
};

void use_hash(Hash hash, Part& level) {
  constexpr std::array<uint32_t, 7> primes{1958374283, 2654435761, 805459861, 3674653429,
                                           2097192037, 1434869437, 2165219737};
  level.hashed = hash != Hash::base_convert;
  uint32_t power = 1;
  for (int dim = level.dims - 1; dim >= 0; --dim) {
    power *= 2531011;
    level.factors[dim] = hash == Hash::base_convert     ? power
                         : hash == Hash::reversed_prime ? primes.rbegin()[dim]
                                                        : primes[dim];
  }
  if (hash == Hash::coherent_prime) level.factors[0] = 1;
}

// Returns false for a level that can only read its first entry.
bool lay_out(const Grid& grid, uint32_t resolution, Part& level) {
  const double cells = std::pow(static_cast<double>(resolution), level.dims);
  double size =
      static_cast<double>(round_up(static_cast<int64_t>(std::min<double>(cells, INT32_MAX)), 8));
  if (grid.storage == Storage::hash) size = std::min(size, static_cast<double>(grid.hash_size));
  if (grid.storage == Storage::tiled) {
    size = std::min(size, std::pow(static_cast<double>(grid.base_resolution), level.dims));
  }
  level.size = static_cast<uint32_t>(size);

  const bool overflows = !grid.legacy && cells > UINT32_MAX;
  uint32_t stride = 1;  // which may wrap around
  for (int dim = 0; dim < level.dims && !overflows; ++dim) {
    if (grid.legacy && stride > level.size) break;
    level.factors[dim] = stride;
    stride *= resolution;
  }
  if (grid.storage != Storage::hash) return !overflows;
  if (overflows || stride > level.size) use_hash(grid.hash, level);
  return true;
}

int read_level_count(Settings& settings, int features) {
  const char* total_key = settings["n_features"].is_null() ? "n_grid_features" : "n_features";
  const Json total = settings[total_key];
  const auto levels = static_cast<int>(settings.integer("n_levels", 16, 1, max_levels));
  if (total.is_null()) return levels;
  if (!settings["n_levels"].is_null()) total.reject("can't be given together with \"n_levels\"");
  const int64_t count = settings.integer(total_key, 0, features, int64_t{features} * max_levels);
  if (count % features != 0) total.reject("must be a multiple of \"n_features_per_level\"");
  return static_cast<int>(count / features);
}

float read_growth(Settings& settings, const Grid& grid, int levels) {
  const double to_256 =
      std::pow(256.0 / static_cast<double>(grid.base_resolution), 1.0 / std::max(levels - 1, 1));
  const auto growth = static_cast<float>(
      settings.number("per_level_scale", grid.storage == Storage::dense ? to_256 : 2));
  if (growth <= 0) settings["per_level_scale"].reject("must be above 0");
  return growth;
}

// Each step is rounded to float32, from float64 so that every machine agrees.
float scale_of(int level, float growth, int64_t base_resolution) {
  const float exponent = static_cast<float>(level) * static_cast<float>(std::log2(double{growth}));
  return static_cast<float>(std::exp2(double{exponent})) * static_cast<float>(base_resolution) - 1;
}

}  // namespace

std::vector<Part> read_grid(Settings& settings, std::string_view type, int dims,
                            bool legacy_indexing) {
  if (dims > max_grid_dims) {
    settings["otype"].reject(
        fmt::format("is a grid, which takes up to {} dimensions, not {}", max_grid_dims, dims));
  }
  const Grid grid{settings.choice("type", type, storages),
                  settings.choice("hash", "CoherentPrime", hashes),
                  settings.integer("base_resolution", 16, 1, 1 << 30),
                  int64_t{1} << settings.integer("log2_hashmap_size", 19, 0, 31),
                  settings.flag("legacy_indexing", legacy_indexing)};
  const auto features = static_cast<unsigned>(settings.integer("n_features_per_level", 2, 1, 8));
  if (!std::has_single_bit(features)) {
    settings["n_features_per_level"].reject("must be 1, 2, 4 or 8");
  }
  const Part first{.kind = Part::Kind::level,
                   .dims = dims,
                   .count = static_cast<int>(features),
                   .interpolation = settings.choice("interpolation", "Linear", interpolations),
                   .stochastic = settings.flag("stochastic_interpolation", false),
                   .levels = read_level_count(settings, static_cast<int>(features))};
  settings.flag("fixed_point_pos", false);  // positions are float32 either way
  const float growth = read_growth(settings, grid, first.levels);

  std::vector<Part> levels(first.levels, first);
  int stuck = 0;
  for (int index = 0; index < first.levels; ++index) {
    Part& level = levels[index];
    level.level = index;
    level.scale = scale_of(index, growth, grid.base_resolution);
    if (level.scale >= cell_limit || level.scale <= -1) {
      settings["per_level_scale"].reject(
          fmt::format("gives level {} a resolution of {:g}, which must lie above 0 and below 2^31",
                      index, level.scale + 1));
    }
    const auto resolution = static_cast<uint32_t>(std::ceil(level.scale) + 1.0);
    if (!lay_out(grid, resolution, level)) ++stuck;
  }
  if (stuck > 0 && grid.storage == Storage::tiled) {
    warn(
        "{} levels of a tiled grid have 2^32 cells or more, and so are constants, as in "
        "tiny-cuda-nn",
        stuck);
  }
  return levels;
}

}  // namespace treadle::fields
