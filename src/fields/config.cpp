#include "fields/config.h"

#include <cmath>

#include "core/arithmetic.h"
#include "fields/encodings.h"
#include "formats/settings.h"
#include "ops/checks.h"
#include "treadle/elementwise.h"
#include "treadle/random.h"

namespace treadle::fields {
namespace {

// What a network's inputs and outputs are padded to.
constexpr int matrix_alignment = 16;
constexpr int max_width = 1 << 14;
constexpr int max_hidden_layers = 256;

constexpr std::pair<std::string_view, Activation> activations[] = {
    {"None", Activation::none},
    {"ReLU", Activation::relu},
    {"LeakyReLU", Activation::leaky_relu},
    {"SiLU", Activation::silu},
    {"Exponential", Activation::exponential},
    {"Sine", Activation::sine},
    {"Sigmoid", Activation::sigmoid},
    {"Tanh", Activation::tanh},
    {"Softplus", Activation::softplus},
    {"Squareplus", Activation::squareplus},
};

constexpr std::pair<std::string_view, Loss> losses[] = {
    {"L2", Loss::l2},
    {"L1", Loss::l1},
    {"RelativeL2", Loss::relative_l2},
    {"RelativeL2Luminance", Loss::relative_l2_luminance},
    {"RelativeL1", Loss::relative_l1},
    {"MAPE", Loss::mape},
    {"SMAPE", Loss::smape},
    {"CrossEntropy", Loss::cross_entropy},
    {"Variance", Loss::variance},
};

int checked_dims(int64_t dims, std::string_view name) {
  if (dims < 1 || dims > max_columns) {
    fail<ArgumentError>("field: {} must be from 1 to {}, not {}", name, max_columns, dims);
  }
  return static_cast<int>(dims);
}

void add_network(const Json& config, int output_dims, Architecture& field) {
  // They differ in tiny-cuda-nn by what they can't do, and here not at all.
  static constexpr std::pair<std::string_view, bool> types[] = {
      {"FullyFusedMLP", true}, {"MegakernelMLP", true}, {"CutlassMLP", true}, {"MLP", true}};
  Settings settings(config);
  settings.choice("otype", "MLP", types);
  const auto width = static_cast<int>(settings.integer("n_neurons", 128, 1, max_width));
  const int64_t hidden_layers = settings.integer("n_hidden_layers", 5, 0, max_hidden_layers);
  field.activation = settings.choice("activation", "ReLU", activations);
  field.output_activation = settings.choice("output_activation", "None", activations);
  settings.warn_of_unknown_keys("a network");

  field.output_dims = output_dims;
  const auto padded_outputs = static_cast<int>(round_up(output_dims, matrix_alignment));
  for (int64_t layer = 0; layer <= hidden_layers; ++layer) {
    const Matrix matrix{layer == hidden_layers ? padded_outputs : width,
                        layer == 0 ? field.encoded_width : width, field.matrix_parameters};
    field.matrices.push_back(matrix);
    field.matrix_parameters += int64_t{matrix.rows} * matrix.columns;
  }
}

Architecture finished(Architecture field, const Json& config, const Options& options) {
  if (options.precision != DType::float16 && options.precision != DType::float32) {
    fail<DTypeError>("field: precision must be float16 or float32, not {}", options.precision);
  }
  if (field.parameter_count() > max_parameters) {
    config.reject(fmt::format("asks for {} parameters, which take {:.0f} GB, and the limit is 2^32",
                              field.parameter_count(),
                              static_cast<double>(field.parameter_count()) * 4e-9));
  }
  field.float16 = options.precision == DType::float16;
  field.deterministic = options.deterministic;
  return field;
}

double initial_bound(const Architecture& field, const Matrix& matrix) {
  if (field.activation != Activation::sine) return std::sqrt(6.0 / (matrix.rows + matrix.columns));
  return matrix.first == 0 ? 30.0 / matrix.columns : std::sqrt(6.0 / matrix.columns);
}

}  // namespace

Json parse_config(std::string_view text) {
  if (std::ssize(text) > max_config_bytes) {
    fail<FormatError>("the config has {} bytes, and the limit is {}", text.size(),
                      max_config_bytes);
  }
  return Json::parse(text, "the config");
}

Architecture read_field(const Json& config, int64_t input_dims, int64_t output_dims,
                        const Options& options) {
  Settings settings(config);
  Architecture field = read_encoding(settings["encoding"], checked_dims(input_dims, "input_dims"),
                                     matrix_alignment, options.legacy_indexing);
  if (field.encoded_width == 0) settings["encoding"].reject("gives the network no inputs");
  add_network(settings["network"], checked_dims(output_dims, "output_dims"), field);
  settings["loss"];
  settings["optimizer"];
  settings.warn_of_unknown_keys("a config");
  return finished(std::move(field), config, options);
}

Architecture read_bare_encoding(const Json& config, int64_t input_dims, const Options& options) {
  return finished(
      read_encoding(config, checked_dims(input_dims, "input_dims"), 1, options.legacy_indexing),
      config, options);
}

Loss read_loss(const Json& config, int64_t output_dims) {
  Settings settings(config);
  const Loss loss = settings.choice("otype", "RelativeL2", losses);
  if (loss == Loss::relative_l2_luminance && output_dims < 3) {
    settings["otype"].reject(
        fmt::format("is RelativeL2Luminance, which needs 3 outputs or more, not {}", output_dims));
  }
  settings.warn_of_unknown_keys("a loss");
  return loss;
}

void initialize(const Architecture& field, uint64_t seed, const Tensor& parameters) {
  constexpr int64_t piece = 1 << 22;  // so that a large grid isn't held twice
  const random::State state(seed);
  const auto fill = [&](int64_t begin, int64_t end, double bound) {
    for (; begin < end; begin += piece) {
      const int64_t count = std::min(piece, end - begin);
      assign(slice(parameters, 0, begin, begin + count),
             random::uniform({count}, -bound, bound, DType::float32, state));
    }
  };
  for (const Matrix& matrix : field.matrices) {
    fill(matrix.first, matrix.first + int64_t{matrix.rows} * matrix.columns,
         initial_bound(field, matrix));
  }
  fill(field.matrix_parameters, field.parameter_count(), 1e-4);
}

}  // namespace treadle::fields
