// tiny-cuda-nn's snapshots: JSON or MessagePack, gzipped or not, by themselves or under the key
// "snapshot", where instant-ngp has them. They hold neither a config nor a version.

#include "fields/trainer_state.h"
#include "formats/file_contents.h"
#include "formats/json_size.h"
#include "ops/checks.h"
#include "treadle/elementwise.h"
#include "treadle/values.h"

namespace treadle::fields {
namespace {

constexpr int64_t max_snapshot_bytes = int64_t{2} << 30;

Json read_snapshot(const std::filesystem::path& path) {
  uint8_t first = 0;
  FileContents(path).read_some({&first, 1});
  // MessagePack's maps start with these bytes.
  const bool packed = (first & 0xF0) == 0x80 || first == 0xDE || first == 0xDF;
  FileContents contents(path);
  const std::string_view bytes =
      contents.read_all(packed ? max_snapshot_bytes : Json::max_file_bytes);
  if (!packed) check_json_size(bytes, INT64_MAX, path.string());
  const Json root =
      packed ? Json::parse_message_pack(bytes, path.string()) : Json::parse(bytes, path.string());
  return root.contains("snapshot") ? root["snapshot"] : root;
}

// In JSON's text, a blob is {"bytes": [...]}.
std::string bytes_in(const Json& blob) {
  if (!blob.is_object()) return blob.as<std::string>();
  const Json list = blob["bytes"];
  std::string bytes(list.size(), '\0');
  for (int64_t index = 0; index < std::ssize(bytes); ++index) {
    const auto value = list.at(index).as<int32_t>();
    if (value < 0 || value > 255) list.reject(fmt::format("holds {}, which is no byte", value));
    bytes[index] = static_cast<char>(value);
  }
  return bytes;
}

// Float32, of the parameters' shape and device.
Tensor vector_in(const Json& blob, DType dtype, const Tensor& parameters) {
  const std::string bytes = bytes_in(blob);
  const int64_t needed = bytes_of(parameters.shape(), dtype);
  if (std::ssize(bytes) != needed) {
    blob.reject(fmt::format("has {} bytes, not {}", bytes.size(), needed));
  }
  const Tensor values = from_bytes(std::as_bytes(std::span(bytes)), parameters.shape(), dtype);
  return to_device(astype(values, DType::float32), parameters.device());
}

DType dtype_of(const Json& type) {
  const auto name = type.value_or<std::string>("__half");
  if (name != "__half" && name != "float") type.reject(R"(must be "__half" or "float")");
  return name == "float" ? DType::float32 : DType::float16;
}

// The innermost of the wrappers' states.
Json adam_in(Json optimizer) {
  while (optimizer["nested"].is_object()) optimizer = optimizer["nested"];
  return optimizer["second_moments_binary"].is_null() ? Json() : optimizer;
}

}  // namespace

void Trainer::import_snapshot(const std::filesystem::path& path) {
  const Json snapshot = read_snapshot(path);
  const Tensor& parameters = state_->parameters;
  if (const Json count = snapshot["n_params"]; count.as<int64_t>() != parameters.size(0)) {
    count.reject(fmt::format("is {}, but this config has {} parameters", count.as<int64_t>(),
                             parameters.size(0)));
  }
  const Tensor weights =
      vector_in(snapshot["params_binary"], dtype_of(snapshot["params_type"]), parameters);

  // By the names of the optimizer's state. Averages start from the weights, and the rest from zero.
  std::map<std::string, Tensors, std::less<>> imported;
  int64_t steps = 0;
  if (const Json adam = adam_in(snapshot["optimizer"]); !adam.is_null()) {
    steps = adam["current_step"].as<int32_t>();
    if (steps < 0) adam["current_step"].reject("is negative");
    for (const std::string name : {"first_moments", "second_moments", "param_steps"}) {
      const Json blob = adam[name + "_binary"];
      if (blob.is_null()) continue;
      const DType dtype = name == "param_steps" ? DType::uint32 : DType::float32;
      imported[name] = state_->pieces_of(vector_in(blob, dtype, parameters));
    }
    for (const char* name : {"average", "slow_weight", "samples"}) {
      imported[name] = state_->pieces_of(weights);
    }
  }

  const std::lock_guard lock(state_->mutex);
  state_->gradients = {};
  assign(state_->parameters, weights);
  for (auto [key, tensor] : state_->optimizer.state_dict()) {
    if (key.starts_with("lr.")) continue;
    std::string name = key.substr(key.find('.') + 1);  // after the leaf's position
    while (name.starts_with("outer_")) name.erase(0, name.find('_') + 1);
    if (const auto found = imported.find(name); found != imported.end()) {
      if (name == "samples" && steps < tensor.size(0)) {  // a ring, which isn't full yet
        assign(tensor, 0);
        tensor = slice(tensor, 0, 1, steps + 1);
      }
      assign(tensor, found->second[std::stoul(key)]);
    } else {
      assign(tensor, name == "updates" || name == "step" ? steps : 0);
    }
  }
}

}  // namespace treadle::fields
