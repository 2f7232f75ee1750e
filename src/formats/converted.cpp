#include "formats/converted.h"

#include "backends/cpu/pack.h"
#include "core/errors.h"
#include "formats/json.h"
#include "formats/safetensors.h"

namespace treadle {
namespace {

constexpr const char* format_name = "treadle";

std::string metadata_value(const Checkpoint& checkpoint, const std::string& key) {
  const auto found = checkpoint.metadata.find(key);
  return found == checkpoint.metadata.end() ? "" : found->second;
}

WeightType known_type(const Checkpoint& checkpoint, const std::string& name) {
  if (const std::optional<WeightType> type = weight_type_named(name)) return *type;
  fail<UnsupportedError>(
      "{}: the compute type {:.80} is unknown; upgrade Treadle, or convert the original again",
      checkpoint.origin, json_quote(name));
}

bool has_its_size(const PackedWeight& weight) {
  if (weight.data.dtype() != DType::uint8 || weight.data.rank() != 1) return false;
  // A weight takes more than a bit. Checking that first keeps the exact count from overflowing.
  const int64_t bytes = weight.data.size(0);
  return weight.inputs > 0 && weight.outputs > 0 && weight.outputs <= 8 * bytes / weight.inputs &&
         bytes == cpu::packed_bytes(weight.view());
}

}  // namespace

Checkpoint new_converted_checkpoint(WeightType type) {
  return {.metadata = {{"format", format_name},
                       {"format_version", std::to_string(converted_format_version)},
                       {"compute_type", std::string(name_of(type))}}};
}

void add_packed(Checkpoint& checkpoint, const std::string& name, const PackedWeight& weight) {
  checkpoint.tensors[name] = weight.data;
  checkpoint.metadata[name] =
      fmt::format(R"({{"type":"{}","outputs":{},"inputs":{},"gated":{}}})", name_of(weight.type),
                  weight.outputs, weight.inputs, weight.gated);
}

std::optional<WeightType> converted_type(const Checkpoint& checkpoint) {
  if (metadata_value(checkpoint, "format") != format_name) return std::nullopt;
  check_format_version(checkpoint, "format_version", converted_format_version,
                       "upgrade it, or convert the original again");
  return known_type(checkpoint, metadata_value(checkpoint, "compute_type"));
}

std::optional<PackedWeight> find_packed(const Checkpoint& checkpoint, const std::string& name) {
  const auto tensor = checkpoint.tensors.find(name);
  if (tensor == checkpoint.tensors.end() || !checkpoint.metadata.contains(name)) return {};
  const std::string subject = fmt::format("{}: matrix {}", checkpoint.origin, json_quote(name));
  const Json entry = Json::parse(checkpoint.metadata.at(name), subject);
  PackedWeight weight{.data = tensor->second,
                      .type = known_type(checkpoint, entry["type"].as<std::string>()),
                      .outputs = entry["outputs"].as<int64_t>(),
                      .inputs = entry["inputs"].as<int64_t>(),
                      .gated = entry["gated"].as<bool>()};
  if (!has_its_size(weight)) {
    fail<FormatError>(
        "{} is {} {}, which is the wrong size for {} weights of shape [{}, {}]; the file is "
        "damaged, so convert the original again",
        subject, name_of(weight.data.dtype()), to_string(weight.data.shape()), name_of(weight.type),
        weight.outputs, weight.inputs);
  }
  return weight;
}

int64_t element_count(const PackedWeight& weight) {
  return weight.outputs * weight.inputs * (weight.gated ? 2 : 1);
}

}  // namespace treadle
