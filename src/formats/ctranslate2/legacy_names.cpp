#include "formats/ctranslate2/legacy_names.h"

#include <array>
#include <initializer_list>

namespace treadle::ctranslate2 {
namespace {

// The first revision kept the names of OpenNMT-tf. Each rule applies once, in this order.
std::string from_tensorflow(std::string name) {
  const bool in_encoder = name.find("encoder") != std::string::npos;
  const auto rules = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"transformer/", ""},
      {":0", ""},
      {"w_embs", "embeddings/weight"},
      {"kernel", "weight"},
      {"LayerNorm", "layer_norm"},
      {"dense", "projection"},
      {"conv1d_", "linear_"},
      {"conv1d", "linear_0"},
      {"masked_multi_head", "self_attention"},
      {"multi_head", in_encoder ? "self_attention" : "attention"},
  });
  for (const auto& [old_part, new_part] : rules) {
    const size_t start = name.find(old_part);
    if (start != std::string::npos) name.replace(start, old_part.size(), new_part);
  }
  return name;
}

void rename_from_tensorflow(ModelFile& file) {
  decltype(file.variables) renamed;
  for (const auto& [name, variable] : file.variables) {
    if (!renamed.emplace(from_tensorflow(name), variable).second) {
      file.reject(name, "is another variable under its old name");
    }
  }
  file.variables = std::move(renamed);
}

void move_from_root(ModelFile& file, const std::string& name,
                    std::initializer_list<const char*> stacks) {
  const auto node = file.variables.extract(name);
  if (node.empty()) return;
  for (const char* stack : stacks) file.variables.try_emplace(stack + ("/" + name), node.mapped());
}

void update_translator(ModelFile& file) {
  if (file.revision == 1) rename_from_tensorflow(file);
  if (file.spec == "TransformerBig") {
    file.variables.try_emplace("num_heads", Tensor::of(std::array<int32_t, 1>{16}, {}));
  }
  file.spec = "TransformerSpec";
  if (file.revision >= 5) return;
  for (const char* name : {"num_heads", "pre_norm", "activation"}) {
    move_from_root(file, name, {"encoder", "decoder"});
  }
  move_from_root(file, "embeddings_merge", {"encoder"});
  move_from_root(file, "alignment_layer", {"decoder"});
  move_from_root(file, "alignment_heads", {"decoder"});
}

}  // namespace

void update_names(ModelFile& file) {
  if (file.spec.empty() || file.spec == "TransformerBase" || file.spec == "TransformerBig" ||
      file.spec == "TransformerSpec") {
    update_translator(file);
  } else if (file.spec == "TransformerDecoderSpec" && file.revision < 2) {
    for (const char* name : {"num_heads", "pre_norm", "activation"}) {
      move_from_root(file, name, {"decoder"});
    }
  }
  // These only say which variables follow.
  file.variables.erase("with_relative_position");
  file.variables.erase("layernorm_embedding");
}

}  // namespace treadle::ctranslate2
