#include "backends/gpu/fields/source.h"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "backends/gpu/fields/args.h"
#include "backends/gpu/programs/source.h"

namespace treadle {
namespace {

using namespace fields;

std::string definition_of(const Part& part, size_t index) {
  return fmt::format(
      "  struct Part{} {{\n    TREADLE_FIELD_INLINE static constexpr Part get() {{\n"
      "      return {{Part::Kind({}), {}, {}, {}, {}, {:.9e}F, {:.9e}F,\n"
      "              Interpolation({}), {}, {}, {}U, {{{}U, {}U, {}U, {}U}}, {}, {}}};\n"
      "    }}\n  }};\n",
      index, static_cast<int>(part.kind), part.input, part.dims, part.column, part.count,
      part.scale, part.offset, static_cast<int>(part.interpolation), part.hashed, part.stochastic,
      part.size, part.factors[0], part.factors[1], part.factors[2], part.factors[3], part.first,
      part.level);
}

// The members of a `Code` that describe the field.
std::string members_of(const Architecture& field) {
  std::string text;
  std::string forward;
  std::string reversed;
  const size_t count = field.parts.size();
  for (size_t index = 0; index < count; ++index) {
    text += definition_of(field.parts[index], index);
    forward += fmt::format("{}Part{}", index > 0 ? ", " : "", index);
    reversed += fmt::format("{}Part{}", index > 0 ? ", " : "", count - 1 - index);
  }
  const bool has_network = !field.matrices.empty();
  return text + fmt::format(R"(  using Forward = Parts<{}>;
  using Reversed = Parts<{}>;
  static constexpr int input_dims = {}, output_dims = {}, encoded_width = {}, column_count = {};
  static constexpr int matrices = {}, width = {}, padded_outputs = {};
  static constexpr int64_t matrix_parameters = {};
  static constexpr Activation activation = Activation({}), output_activation = Activation({});
)",
                            forward, reversed, field.input_dims, field.output_dims,
                            field.encoded_width, field.column_count, field.matrices.size(),
                            has_network ? field.matrices.front().rows : 0,
                            has_network ? field.matrices.back().rows : 0, field.matrix_parameters,
                            static_cast<int>(field.activation),
                            static_cast<int>(field.output_activation));
}

// An embedded header, less the lines that only make sense in a file of its own.
std::string text_of(std::string_view name) {
  const auto headers = gpu::programs::embedded_headers();
  std::istringstream lines(std::ranges::find(headers, name, [](auto file) {
                             return std::string_view(file.name);
                           })->text);
  std::string text;
  for (std::string line; std::getline(lines, line);) {
    if (line == "#pragma once" || line == "#include <cstdint>") continue;
    if (!line.starts_with("#include \"")) text += line + "\n";
  }
  return text;
}

}  // namespace

std::string gpu::fields::source_of(const Architecture& field, const Pass& pass, int threads) {
  return fmt::format(R"(#include "backends/gpu/fields/generated.cuh"

namespace treadle::gpu::fields {{
struct Code {{
{}  static constexpr Loss loss = Loss({});
  static constexpr bool backward = {}, input_gradients = {}, parameter_gradients = {};
  static constexpr bool deterministic = {};
  static constexpr int threads = {};
}};
}}

using Args = treadle::gpu::fields::FusedArgs;
static_assert(sizeof(Args) == {});

extern "C" __global__ void __launch_bounds__({}) {}(Args args) {{
  treadle::gpu::fields::run_generated<treadle::gpu::fields::Code>(args);
}}
)",
                     members_of(field), static_cast<int>(pass.loss), pass.backward,
                     pass.input_gradients, pass.parameter_gradients,
                     field.deterministic && pass.parameter_gradients, threads, sizeof(FusedArgs),
                     threads, generated_name);
}

std::string fields::device_function_source(const Architecture& field, const std::string& name) {
  return fmt::format(
      R"(// A neural field of {1} inputs, {2} outputs and {3} parameters, from Treadle.

#ifndef TREADLE_FIELD_INLINE
namespace treadle::fields {{
using uint8_t = unsigned char;
using uint32_t = unsigned int;
using int64_t = long long;
}}
{4}{5}#endif

namespace treadle::fields {{
struct Code_{0} {{
{6}}};
}}

TREADLE_FIELD_INLINE void {0}(const float* inputs, const float* parameters, float* outputs) {{
  treadle::fields::evaluate_alone<treadle::fields::Code_{0}>(inputs, parameters, outputs);
}}
)",
      name, field.input_dims, field.output_dims, field.parameter_count(),
      text_of("backends/field_formulas.h"), text_of("backends/gpu/fields/sample.cuh"),
      members_of(field));
}

}  // namespace treadle
