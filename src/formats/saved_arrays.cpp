// The files of treadle/files.h. docs/checkpoints.md describes them.

#include <zlib.h>

#include <algorithm>

#include "core/platform/write_file.h"
#include "core/storage.h"
#include "formats/elements.h"
#include "formats/json.h"
#include "formats/safetensors.h"
#include "ops/door.h"
#include "treadle/autograd.h"
#include "treadle/elementwise.h"
#include "treadle/files.h"
#include "treadle/random.h"
#include "treadle/values.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

constexpr int64_t format_version = 1;
constexpr std::string_view own_prefix = "treadle.";
constexpr const char* version_key = "treadle.version";
constexpr const char* random_part = "treadle.random";

std::string checksum_key(const std::string& part) {
  return "treadle.crc32/" + part;
}

void require_text(const std::string& text, const std::string& origin) {
  const std::string quoted = json_quote(text);
  if (Json::parse(quoted, origin).as<std::string>() != text) {
    fail<ArgumentError>("{}: {:.80} is not UTF-8", origin, quoted);
  }
}

void require_users_name(const std::string& name, const std::string& origin) {
  require_text(name, origin);
  if (name.starts_with(own_prefix)) {
    fail<ArgumentError>("{}: {} starts with \"{}\", which is reserved", origin, json_quote(name),
                        own_prefix);
  }
}

Checkpoint new_file(const fs::path& path, const Metadata& metadata) {
  Checkpoint file{.origin = path.string(), .metadata = metadata};
  for (const auto& [key, value] : metadata) {
    require_users_name(key, file.origin);
    require_text(value, file.origin);
  }
  file.metadata[version_key] = std::to_string(format_version);
  return file;
}

void add_tensor(Checkpoint& file, const std::string& name, const Tensor& tensor) {
  require_text(name, file.origin);
  require_defined(tensor, file.origin + ": " + json_quote(name));
  require_values(tensor, "save");
  file.tensors[name] = readable(tensor, tensor.dtype());
}

// Other programs' files have no version.
Checkpoint open_file(const fs::path& path) {
  Checkpoint file = open_safetensors(path);
  if (file.metadata.contains(version_key)) check_format_version(file, version_key, format_version);
  return file;
}

Metadata users_metadata(Metadata metadata) {
  std::erase_if(metadata, [](const auto& entry) { return entry.first.starts_with(own_prefix); });
  return metadata;
}

NamedTensors part_of(const Checkpoint& file, const std::string& part) {
  const std::string prefix = part + "/";
  NamedTensors tensors;
  for (const auto& [name, tensor] : file.tensors) {
    if (name.starts_with(prefix)) tensors[name.substr(prefix.size())] = tensor;
  }
  return tensors;
}

std::string checksum_of(const NamedTensors& tensors) {
  uLong checksum = 0;
  for (const auto& [name, tensor] : tensors) {
    const std::string_view bytes = bytes_of(tensor);
    if (bytes.empty()) continue;
    checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  }
  return fmt::format("{:08x}", checksum);
}

CheckpointParts with_random_state(CheckpointParts parts, const std::string& origin) {
  for (const auto& [part, tensors] : parts) {
    require_users_name(part, origin);
    if (part.find('/') != std::string::npos) {
      fail<ArgumentError>("{}: the part's name {} has a \"/\"", origin, json_quote(part));
    }
  }
  parts[random_part] = {{"state", random::default_state().tensor()}};
  return parts;
}

void check_target(const Tensor& target, const Tensor& saved, const std::string& subject) {
  require_defined(target, subject);
  if (target.dtype() != saved.dtype() || target.shape() != saved.shape()) {
    fail<ArgumentError>("{} was saved as {}, but is now {}", subject, describe(saved),
                        describe(target));
  }
  if (!target.storage()->writable() || may_overlap_itself(target)) {
    fail<ArgumentError>("{} can't be restored: its array is read-only, or broadcast", subject);
  }
}

void check_part(const Checkpoint& file, const std::string& part, const NamedTensors& targets) {
  const auto checksum = file.metadata.find(checksum_key(part));
  if (checksum == file.metadata.end()) {
    fail<ArgumentError>("{}: the checkpoint has no part {}", file.origin, json_quote(part));
  }
  const auto subject = [&](const std::string& name) {
    return fmt::format("{}: {}", file.origin, json_quote(part + "/" + name));
  };
  const NamedTensors saved = part_of(file, part);
  for (const auto& [name, target] : targets) {
    if (!saved.contains(name)) fail<ArgumentError>("{} was not saved", subject(name));
    check_target(target, saved.at(name), subject(name));
  }
  for (const auto& [name, tensor] : saved) {
    if (!targets.contains(name)) fail<ArgumentError>("{} has no place to go", subject(name));
  }
  if (checksum_of(saved) != checksum->second) {
    fail<FormatError>("{}: part {} fails its checksum; the file is damaged", file.origin,
                      json_quote(part));
  }
}

}  // namespace

void save(const fs::path& path, const NamedTensors& arrays, const Metadata& metadata) {
  Checkpoint file = new_file(path, metadata);
  for (const auto& [name, tensor] : arrays) add_tensor(file, name, tensor);
  platform::write_file(path, [&](platform::Append append) { write_safetensors(file, append); });
}

NamedTensors load(const fs::path& path, Device device) {
  std::error_code ignored;
  const Checkpoint file = fs::is_directory(path, ignored) ? open_checkpoint(path, open_file)
                          : path.extension() == ".json"   ? open_shards(path, open_file)
                                                          : open_file(path);
  NamedTensors arrays;
  for (const auto& [name, view] : file.tensors) {
    arrays[name] = device.is_cpu() ? copy_from_file(view) : constant(copy_from_file(view), device);
  }
  return arrays;
}

Metadata load_metadata(const fs::path& path) {
  return users_metadata(open_file(path).metadata);
}

void save_checkpoint(const fs::path& path, const CheckpointParts& parts, const Metadata& metadata) {
  Checkpoint file = new_file(path, metadata);
  const CheckpointParts sources = with_random_state(parts, file.origin);
  for (const auto& [part, tensors] : sources) {
    for (const auto& [name, tensor] : tensors) {
      add_tensor(file, fmt::format("{}/{}", part, name), tensor);
    }
    file.metadata[checksum_key(part)] = checksum_of(part_of(file, part));
  }
  platform::write_file(path, [&](platform::Append append) {
    write_safetensors(file, append);
    // Otherwise a file that can't be loaded would replace one that can.
    for (const auto& [part, tensors] : sources) {
      if (checksum_of(part_of(file, part)) == file.metadata.at(checksum_key(part))) continue;
      fail<ArgumentError>(
          "{}: not saved, because part {} was written to meanwhile; pause training, or save copies",
          file.origin, json_quote(part));
    }
  });
}

Metadata load_checkpoint(const fs::path& path, const CheckpointParts& parts) {
  if (is_recording()) fail<RecordingError>("load_checkpoint: it can't be recorded");
  const Checkpoint file = open_file(path);
  if (!file.metadata.contains(version_key) || !file.metadata.contains(checksum_key(random_part))) {
    fail<FormatError>("{}: not a checkpoint; `load` reads plain arrays", file.origin);
  }
  CheckpointParts targets = with_random_state(parts, file.origin);
  for (const auto& [part, tensors] : targets) check_part(file, part, tensors);

  const NoGrad untracked;
  for (auto& [part, tensors] : targets) {
    const NamedTensors saved = part_of(file, part);
    for (auto& [name, target] : tensors) {
      assign(target, to_device(copy_from_file(saved.at(name)), target.device()));
    }
  }
  return users_metadata(file.metadata);
}

}  // namespace treadle
