// Since PyTorch 1.6 a file is a zip archive of one folder, with the pickle in `data.pkl` and each
// storage in `data/KEY`. Before, it was five pickles (a magic number, a version, the machine's
// traits, the object, and a list of keys), and then for each key a 64-bit count and the elements.

#include "formats/pytorch/file.h"

#include <zlib.h>

#include "core/platform/files.h"
#include "formats/elements.h"
#include "formats/json.h"
#include "formats/pytorch/byte_reader.h"
#include "formats/pytorch/state_dict.h"
#include "formats/pytorch/zip.h"

namespace treadle {
namespace pytorch {
namespace {

constexpr std::string_view legacy_magic = "\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19";
constexpr size_t legacy_magic_reach = 24;  // it follows the protocol, and maybe a frame's size
constexpr int64_t legacy_version = 1001;

Checkpoint read_zip(const std::shared_ptr<Storage>& file, const std::string& origin) {
  const ZipMembers members = list_zip(bytes_of(*file), origin);
  const std::string_view first = members.empty() ? "" : members.begin()->first;
  const std::string folder(first.substr(0, first.find('/') + 1));
  const auto member = [&](const std::string& name) {
    const auto found = members.find(folder + name);
    if (found == members.end()) {
      fail<FormatError>("{}: the archive has no {:.80}; it is damaged, or not from torch.save",
                        origin, json_quote(name));
    }
    if (!found->second.plain) {
      fail<UnsupportedError>(
          "{}: the archive's {:.80} is compressed or encrypted, which torch.save never does; use "
          "the file as it was saved",
          origin, json_quote(name));
    }
    return found->second;
  };

  const ZipMember pickled = member("data.pkl");
  const Pickle pickle(pickled.bytes, origin, is_tensor_name);
  const auto* start = reinterpret_cast<const Bytef*>(pickled.bytes.data());
  // PyTorch can be told to leave the checksums at zero.
  if (pickled.checksum != 0 && crc32_z(0, start, pickle.byte_count()) != pickled.checksum) {
    fail<FormatError>("{}: the pickle fails its checksum; the file is damaged", origin);
  }
  const auto find = [&](std::string_view key) { return member("data/" + std::string(key)).bytes; };
  const bool big_endian =
      members.contains(folder + "byteorder") && member("byteorder").bytes == "big";
  return read_state_dict(pickle.root(), {file, find, big_endian}, origin);
}

Checkpoint read_legacy(const std::shared_ptr<Storage>& file, const std::string& origin) {
  ByteReader input(bytes_of(*file), origin + ": a storage");
  for (int index = 0; index < 3; ++index) {
    const Pickle header(input.rest(), origin, is_tensor_name);
    if (index == 1 && header.root().integer != legacy_version) {
      fail<FormatError>("{}: the layout's version isn't {}", origin, legacy_version);
    }
    input.take(header.byte_count());
  }
  const Pickle pickle(input.rest(), origin, is_tensor_name);
  input.take(pickle.byte_count());
  const Pickle keys(input.rest(), origin, is_tensor_name);
  input.take(keys.byte_count());

  // Only the references say how wide a storage's elements are.
  std::map<std::string_view, DType> dtypes;
  for (const PickleValue& value : pickle.values()) {
    if (value.kind != PickleValue::Kind::reference) continue;
    const StorageReference storage = read_reference(value, origin + ": a tensor");
    dtypes.emplace(storage.key, storage.dtype);
  }
  const auto entry_for = [&](const auto& table, std::string_view key) {
    const auto found = table.find(key);
    if (found != table.end()) return found->second;
    fail<FormatError>("{}: the tensors and the list of storages disagree on {}", origin,
                      json_quote(key.substr(0, max_name_bytes)));
  };
  std::map<std::string_view, std::string_view> storages;
  for (const PickleValue* key : keys.root().items) {
    const DType dtype = entry_for(dtypes, key->text);
    const Shape count{static_cast<int64_t>(input.number(8))};
    storages[key->text] = input.take(checked_byte_count(count, dtype, origin + ": a storage"));
  }
  const auto find = [&](std::string_view key) { return entry_for(storages, key); };
  return read_state_dict(pickle.root(), {file, find}, origin);
}

}  // namespace
}  // namespace pytorch

Checkpoint open_pytorch(const std::filesystem::path& path) {
  const std::shared_ptr<Storage> file = platform::map_file(path);
  const std::string_view start = bytes_of(*file).substr(0, pytorch::legacy_magic_reach);
  if (start.starts_with("PK\x03\x04")) return pytorch::read_zip(file, path.string());
  if (start.find(pytorch::legacy_magic) != std::string_view::npos) {
    return pytorch::read_legacy(file, path.string());
  }
  std::string_view reason = "it starts with neither of the headers that torch.save writes";
  if (start.size() < pytorch::legacy_magic_reach) {
    reason = "it is too short; the download may be incomplete";
  }
  fail<FormatError>("{}: not a PyTorch checkpoint: {}", path.string(),
                    lookalike(bytes_of(*file)).value_or(reason));
}

}  // namespace treadle
