#include "text/tokenizers/stages.h"

#include "core/errors.h"

namespace treadle::tokenizers {

std::vector<Json> list_stages(const Json& part, std::string_view sequence_key) {
  if (part.is_null()) return {};
  if (type_of(part) != "Sequence") return {part};
  std::vector<Json> stages;
  const Json members = part[sequence_key];
  for (int64_t index = 0; index < members.size(); ++index) {
    const std::vector<Json> inner = list_stages(members.at(index), sequence_key);
    stages.insert(stages.end(), inner.begin(), inner.end());
    if (stages.size() > max_stages) part.reject(fmt::format("has more than {} stages", max_stages));
  }
  return stages;
}

void fail_on_stage(const Json& stage, std::string_view part_name) {
  fail<UnsupportedError>("{}: the {} {} is not supported", stage.origin(), part_name,
                         json_quote(type_of(stage)));
}

}  // namespace treadle::tokenizers
