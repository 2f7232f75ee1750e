#include "treadle/info.h"

#include <algorithm>

#include "backends/cpu/isa.h"
#include "core/thread_pool.h"
#include "formats/converted.h"
#include "tasks/devices.h"
#include "tasks/found_model.h"
#include "tasks/stored_models.h"
#include "treadle/device.h"

namespace treadle {

SystemInfo system_info() {
  SystemInfo info{.version = version(),
                  .cpu_isa = std::string(cpu::active_isa().name),
                  .threads = thread_count(),
                  .compute_types = {"float32", "float16", "bfloat16", "int16", "int8", "int4"},
                  .gpus = describe_gpus()};
  for (const Device device : available_devices()) info.devices.push_back(to_string(device));
  for (const cpu::Isa& isa : cpu::available_isas()) info.cpu_isas.emplace_back(isa.name);
  return info;
}

ModelInfo inspect(const std::string& model) {
  const auto [folder, config, spec, stored] = find_model(model);
  ModelInfo info{.folder = folder.string(),
                 .family = spec.family,
                 .task = std::string(name_of(spec.task)),
                 .width = spec.width,
                 .heads = spec.heads,
                 .encoder_layers = spec.encoder_layers,
                 .decoder_layers = spec.decoder_layers,
                 .vocabulary_size = spec.vocabulary_size,
                 .max_positions = spec.max_positions};
  if (stored) {
    count_stored_weights(*stored, info);
    return info;
  }
  const Checkpoint checkpoint = open_checkpoint(folder);
  if (const std::optional<WeightType> type = converted_type(checkpoint)) {
    info.converted_to = name_of(*type);
  }
  for (const auto& [name, tensor] : checkpoint.tensors) {
    // Old checkpoints also hold GPT-2's causal masks and BERT's position numbers.
    if (name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") ||
        name.ends_with(".position_ids")) {
      continue;
    }
    const auto packed = info.converted_to ? find_packed(checkpoint, name) : std::nullopt;
    info.parameters += packed ? element_count(*packed) : tensor.element_count();
    info.weight_bytes += tensor.element_count() * size_of(tensor.dtype());
    const std::string_view dtype = packed ? name_of(packed->type) : name_of(tensor.dtype());
    if (std::ranges::count(info.stored_dtypes, dtype) == 0) info.stored_dtypes.emplace_back(dtype);
  }
  return info;
}

}  // namespace treadle
