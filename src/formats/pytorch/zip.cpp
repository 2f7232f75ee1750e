// An archive ends with a record that points to its directory, whose entries point to the members.
// In zip64, a field that is too narrow holds all ones, and its value is in a further record.

#include "formats/pytorch/zip.h"

#include <algorithm>

#include "formats/json.h"
#include "formats/pytorch/byte_reader.h"

namespace treadle::pytorch {
namespace {

constexpr std::string_view member_mark = "PK\x03\x04";
constexpr std::string_view entry_mark = "PK\x01\x02";
constexpr std::string_view end_mark = "PK\x05\x06";
constexpr std::string_view wide_end_mark = "PK\x06\x06";
constexpr std::string_view locator_mark = "PK\x06\x07";
constexpr size_t end_bytes = 22;
constexpr size_t locator_bytes = 20;
constexpr size_t max_comment_bytes = 0xFFFF;
constexpr uint64_t too_narrow = 0xFFFFFFFF;
constexpr uint64_t wide_fields_id = 1;

struct Directory {
  uint64_t entries = 0;
  uint64_t offset = 0;
};

class Archive {
 public:
  Archive(std::string_view bytes, const std::string& origin) : bytes_(bytes), origin_(origin) {}

  ZipMembers list() const {
    const Directory directory = find_directory();
    if (directory.entries > max_zip_members) {
      fail<FormatError>("{}: the archive claims {} members, and the limit is {}", origin_,
                        directory.entries, max_zip_members);
    }
    ZipMembers members;
    ByteReader entries = at(directory.offset, "directory");
    for (uint64_t index = 0; index < directory.entries; ++index) add_member(entries, members);
    return members;
  }

 private:
  ByteReader at(uint64_t offset, std::string_view what) const {
    ByteReader reader(bytes_, fmt::format("{}: the archive's {}", origin_, what));
    reader.take(offset);
    return reader;
  }

  void expect(ByteReader& reader, std::string_view mark, std::string_view what) const {
    if (reader.take(mark.size()) == mark) return;
    fail<FormatError>("{}: the archive is damaged: {} isn't where it should be", origin_, what);
  }

  Directory find_directory() const {
    const size_t tail = bytes_.size() - std::min(bytes_.size(), end_bytes + max_comment_bytes);
    const size_t found = bytes_.substr(tail).rfind(end_mark);
    if (found == std::string_view::npos) {
      fail<FormatError>("{}: the archive has no directory; the download may be incomplete",
                        origin_);
    }
    const size_t end = tail + found;
    at(end, "end").take(end_bytes);
    if (end >= locator_bytes && bytes_.substr(end - locator_bytes).starts_with(locator_mark)) {
      ByteReader record = at(at(end - locator_bytes + 8, "end").number(8), "end");
      expect(record, wide_end_mark, "its zip64 record");
      record.take(28);  // sizes, versions and disks
      const uint64_t entries = record.number(8);
      record.take(8);  // the directory's size
      return {entries, record.number(8)};
    }
    ByteReader record = at(end + 10, "end");
    const uint64_t entries = record.number(2);
    record.take(4);  // the directory's size
    return {entries, record.number(4)};
  }

  // The zip64 values among an entry's extra fields.
  ByteReader wide_fields(std::string_view extra) const {
    const std::string subject = origin_ + ": a zip64 field";
    for (ByteReader fields(extra, subject); fields.rest().size() >= 4;) {
      const uint64_t id = fields.number(2);
      const std::string_view values = fields.take(fields.number(2));
      if (id == wide_fields_id) return {values, subject};
    }
    return {{}, subject};
  }

  void add_member(ByteReader& entry, ZipMembers& members) const {
    expect(entry, entry_mark, "an entry of its directory");
    entry.take(4);  // versions
    const bool encrypted = (entry.number(2) & 1) != 0;
    const bool compressed = entry.number(2) != 0;
    entry.take(4);  // the time
    const auto checksum = static_cast<uint32_t>(entry.number(4));
    uint64_t size = entry.number(4);
    uint64_t original_size = entry.number(4);
    const uint64_t name_bytes = entry.number(2);
    const uint64_t extra_bytes = entry.number(2);
    const uint64_t comment_bytes = entry.number(2);
    entry.take(8);  // the disk and attributes
    uint64_t offset = entry.number(4);
    const std::string_view name = entry.take(name_bytes);
    ByteReader wide = wide_fields(entry.take(extra_bytes));
    entry.take(comment_bytes);
    for (uint64_t* field : {&original_size, &size, &offset}) {
      if (*field == too_narrow) *field = wide.number(8);
    }

    const std::string what = fmt::format("member {:.80}", json_quote(name));
    ByteReader member = at(offset, what);
    expect(member, member_mark, what);
    member.take(22);  // what the entry has said
    const uint64_t own_name_bytes = member.number(2);
    member.take(own_name_bytes + member.number(2));
    const ZipMember found{member.take(size), checksum, !encrypted && !compressed};
    if (!members.emplace(name, found).second) {
      fail<FormatError>("{}: the archive has its {} twice", origin_, what);
    }
  }

  std::string_view bytes_;
  const std::string& origin_;
};

}  // namespace

ZipMembers list_zip(std::string_view archive, const std::string& origin) {
  return Archive(archive, origin).list();
}

}  // namespace treadle::pytorch
