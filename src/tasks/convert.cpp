#include "treadle/convert.h"

#include "core/errors.h"
#include "core/load_watch.h"
#include "core/platform/files.h"
#include "core/platform/staged_folder.h"
#include "core/thread_pool.h"
#include "formats/converted.h"
#include "formats/model_folder.h"
#include "formats/safetensors.h"
#include "models/adapter_fit.h"
#include "models/sentence_head.h"
#include "tasks/runtime.h"
#include "text/alphabet.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

// A folder that couldn't be loaded is no use, and its original may be gone by the time that shows.
void check_companions(const FoundModel& source) {
  if (source.spec.ctc) {
    const Alphabet alphabet(source.folder, source.spec.vocabulary_size);
    return;
  }
  const Tokenizer tokenizer(source.folder.string());
  if (source.spec.task == Task::embed) {
    const SentenceHead head(source.folder, source.spec.width);
  } else {
    read_generation_config(source.folder, source.config, source.spec);
  }
}

void copy_companions(const fs::path& folder, const platform::StagedFolder& output) {
  for (const fs::path& name : companion_files(folder)) {
    const std::shared_ptr<Storage> file = platform::map_file(folder / name);
    output.write(name, [&](platform::Append append) {
      append({reinterpret_cast<const char*>(file->data()), static_cast<size_t>(file->bytes())});
    });
  }
}

}  // namespace

void convert(const std::string& model, const fs::path& output, const ModelOptions& options,
             const Monitor& monitor) {
  if (output.empty() || output.native().find('\0') != std::string::npos) {
    fail<ArgumentError>("output: {} is not a folder's name", json_quote(output.string()));
  }
  const WeightType type = check_options(options).value_or(default_weight_type({}));
  if (!options.tokenizer.empty()) {
    fail<ArgumentError>("tokenizer: a converted model keeps its own, and takes no other");
  }
  platform::StagedFolder::check_vacant(output);
  const LoadWatch watch(monitor);
  const FoundModel source = find_checkpoint(model, "be converted again", {}, options);
  const Checkpoint original = open_checkpoint(source.folder);
  if (const std::optional<WeightType> stored = converted_type(original)) {
    fail<ArgumentError>("{} is already converted, to {}; convert the original model instead", model,
                        name_of(*stored));
  }
  check_companions(source);

  const platform::StagedFolder staged(output);
  const ThreadLimit limit(options.threads);
  Checkpoint converted = new_converted_checkpoint(type);
  load_merged(original, source.config, {.type = type, .record = &converted}, model,
              options.adapter);
  copy_companions(source.folder, staged);
  staged.write(weights_file, [&](platform::Append append) {
    write_safetensors(converted, [&](std::string_view bytes) {
      check_cancelled(monitor);
      append(bytes);
    });
  });
  check_cancelled(monitor);
  staged.commit("config.json");
}

}  // namespace treadle
