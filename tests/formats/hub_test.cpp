#include "formats/hub.h"

#include <set>
#include <vector>

#include "core/load_watch.h"
#include "formats/hub_cache.h"
#include "support/captured_log.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "support/variables.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::HasSubstr;
using Names = std::set<std::string>;

Names files_in(const fs::path& folder) {
  Names names;
  for (const auto& file : fs::recursive_directory_iterator(folder)) {
    if (file.is_regular_file()) names.insert(file.path().lexically_relative(folder).string());
  }
  return names;
}

// An empty cache, and mock_hf.sh in the place of `hf`.
class Hub : public ::testing::Test {
 protected:
  Hub() {
    for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE",
                             "TRANSFORMERS_OFFLINE", "HF_TOKEN"}) {
      variables.set(name, std::nullopt);
    }
    variables.set("HF_HOME", root / "my cache");
    variables.set("MOCK_HUB", root);
    variables.set("PATH", root.string() + ":" + std::getenv("PATH"));
    fs::create_symlink(TREADLE_SOURCE_DIR "/tests/formats/mock_hf.sh", root / "hf");
  }

  void publish(const Names& files) const {
    for (const std::string& file : files) scratch.write("files/" + file, "[]");
  }

  void publish_shards() const {
    publish({"config.json", "tokenizer.json", "one.safetensors", "two.safetensors"});
    scratch.write("files/model.safetensors.index.json",
                  R"({"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}})");
  }

  // The runs of `hf` since the last call.
  std::vector<std::string> runs() const {
    std::vector<std::string> lines;
    std::ifstream file(root / "runs");
    for (std::string line; std::getline(file, line);) lines.push_back(line);
    fs::remove(root / "runs");
    return lines;
  }

  static fs::path load(const std::string& model = "owner/model") {
    locate_model(model, ModelFiles::config);
    return locate_model(model, ModelFiles::weights);
  }

  const Names plain{"config.json", "model.safetensors", "tokenizer.json"};
  testing::ScratchFolder scratch;
  const fs::path root = scratch.path();
  testing::ScopedVariables variables;
  testing::CapturedLog log;
};

TEST_F(Hub, FetchesOnlyWhatEachLevelNeeds) {
  publish(plain);
  publish({"generation_config.json", "vocab.json", "merges.txt", "README.md", "pytorch_model.bin",
           "onnx/config.json", "onnx/model.safetensors"});
  scratch.write("files/model.safetensors", std::string(3000000, 'x'));
  EXPECT_EQ(files_in(locate_model("owner/model", ModelFiles::config)), Names{"config.json"});
  EXPECT_EQ(files_in(locate_model("owner/model", ModelFiles::tokenizer)),
            (Names{"config.json", "generation_config.json", "tokenizer.json"}));
  EXPECT_EQ(files_in(load()), (Names{"config.json", "generation_config.json", "model.safetensors",
                                     "tokenizer.json"}));
  EXPECT_THAT(log.messages, Contains(HasSubstr("downloading owner/model: 3 MB")));
}

TEST_F(Hub, FetchesTheChatTemplateWithTheTokenizer) {
  publish(plain);
  publish({"chat_template.jinja"});
  const fs::path file = locate_model("owner/model", ModelFiles::tokenizer) / "chat_template.jinja";
  EXPECT_TRUE(fs::remove(file));
  load();
  EXPECT_TRUE(fs::exists(file));
}

TEST_F(Hub, RunsNothingForACachedModelThatHasNoOptionalFiles) {
  publish(plain);
  const fs::path folder = load();
  EXPECT_EQ(runs().size(), 2U);
  log.messages.clear();
  EXPECT_EQ(load(), folder);
  fs::remove_all(folder / "../../trees");
  EXPECT_EQ(load(), folder);
  EXPECT_EQ(runs().size(), 0U);
  EXPECT_THAT(log.messages, ::testing::IsEmpty());
}

TEST_F(Hub, FindsEachKindOfTokenizerWithOrWithoutAListing) {
  int count = 0;
  for (const bool listing : {true, false}) {
    if (!listing) scratch.write("no_listing", "");
    for (Names files : {Names{"vocab.json", "merges.txt"}, Names{"vocab.txt"},
                        Names{"spiece.model"}, Names{"source.spm", "target.spm", "vocab.json"}}) {
      files.insert({"config.json", "model.safetensors"});
      fs::remove_all(root / "files");
      publish(files);
      const std::string model = "model" + std::to_string(++count);
      load(model);
      EXPECT_EQ(files_in(load(model)), files);
      EXPECT_EQ(runs().size(), 2U);
    }
  }
}

TEST_F(Hub, TakesOneFileOrShardsButNotBoth) {
  publish_shards();
  EXPECT_EQ(files_in(load("sharded")), files_in(root / "files"));
  publish({"model.safetensors"});
  EXPECT_EQ(files_in(load("both")), plain);
}

TEST_F(Hub, FindsEachKindOfWeightsWithOrWithoutAListing) {
  int count = 0;
  for (const bool listing : {true, false}) {
    if (!listing) scratch.write("no_listing", "");
    for (Names files :
         {Names{"pytorch_model.bin", "tokenizer.json"},
          Names{"pytorch_model.bin.index.json", "one.bin", "tokenizer.json"},
          Names{"pytorch_model.bin", "tokenizer.json", "modules.json", "2_Dense/config.json",
                "2_Dense/pytorch_model.bin"},
          Names{"model.safetensors", "vocab.json", "preprocessor_config.json"},
          Names{"model.bin", "vocabulary.txt", "tokenizer.json"},
          Names{"model.bin", "shared_vocabulary.json", "vmap.txt", "source.spm", "target.spm"}}) {
      files.insert("config.json");
      fs::remove_all(root / "files");
      publish(files);
      const auto fill = [&](const std::string& file, const char* text) {
        if (files.contains(file)) scratch.write("files/" + file, text);
      };
      fill("pytorch_model.bin.index.json", R"({"weight_map": {"a": "one.bin"}})");
      fill("modules.json", R"([{"path": "2_Dense", "type": "Dense"}])");
      const std::string model = "model" + std::to_string(++count);
      EXPECT_EQ(files_in(load(model)), files) << model;
      runs();
      load(model);
      EXPECT_EQ(runs().size(), 0U) << model;
    }
  }
}

TEST_F(Hub, KeepsToAPickleThatIsCached) {
  publish({"config.json", "tokenizer.json", "pytorch_model.bin"});
  const fs::path folder = load();
  publish({"model.safetensors"});
  scratch.write(folder / "../../trees" / (folder.filename() += ".json"),
                R"({"format_version": 1, "files": {"model.safetensors": {}}})");
  EXPECT_FALSE(fs::exists(load() / "model.safetensors"));
}

TEST_F(Hub, FinishesAnInterruptedDownload) {
  publish_shards();
  scratch.write("interrupt", "two.safetensors");
  EXPECT_ERROR(load(), CancelledError, "interrupted");
  variables.set("HF_HUB_OFFLINE", "1");
  EXPECT_ERROR(load(), DownloadError, "lacks its two.safetensors");
  variables.set("HF_HUB_OFFLINE", "0");
  fs::remove(root / "interrupt");
  EXPECT_EQ(files_in(load()), files_in(root / "files"));
}

TEST_F(Hub, CancelsADownloadThatStalls) {
  publish(plain);
  scratch.write("stall", "");
  const Monitor monitor{.cancelled = [&] { return !fs::is_empty(root / "stall"); }};
  const LoadWatch watch(monitor);
  EXPECT_ERROR(load(), CancelledError, "cancelled");
  std::string process;
  std::ifstream(root / "stall") >> process;
  EXPECT_FALSE(fs::exists("/proc/" + process));
}

TEST_F(Hub, FetchesTheModulesOfASentenceModel) {
  publish(plain);
  publish({"sentence_bert_config.json", "pool/config.json", "2_Dense/config.json",
           "2_Dense/model.safetensors"});
  scratch.write("files/modules.json", R"([
      {"path": "", "type": "sentence_transformers.models.Transformer"},
      {"path": "pool", "type": "sentence_transformers.models.Pooling"},
      {"path": "2_Dense", "type": "sentence_transformers.models.Dense"},
      {"path": "3_Normalize", "type": "sentence_transformers.models.Normalize"}])");
  const Names needed = files_in(root / "files");
  publish({"2_Dense/pytorch_model.bin"});
  EXPECT_EQ(files_in(load()), needed);

  scratch.write("files/modules.json", R"([{"path": "../other", "type": "Dense"}])");
  EXPECT_ERROR(load("escaping"), FormatError, "must be a folder in the model's folder");
}

TEST_F(Hub, FetchesASettingThatAnotherClientLeftOutOrWarns) {
  publish(plain);
  publish({"modules.json"});
  const fs::path folder = load();
  fs::remove(folder / "modules.json");
  variables.set("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(files_in(load()), plain);
  EXPECT_THAT(log.messages, Contains(HasSubstr("going on without modules.json")));
  variables.set("HF_HUB_OFFLINE", std::nullopt);
  EXPECT_TRUE(fs::exists(load() / "modules.json"));
}

TEST_F(Hub, PassesOnTheRevisionAndTheToken) {
  publish(plain);
  variables.set("HF_TOKEN", "example");
  const fs::path folder = load("owner/model@refs/pr/1");
  const std::string run = runs().at(0);
  EXPECT_THAT(run, HasSubstr("download owner/model --revision refs/pr/1 "));
  EXPECT_THAT(run, HasSubstr("update_check_off=1 token=example"));
  variables.set("TRANSFORMERS_OFFLINE", "true");
  EXPECT_EQ(load("owner/model@" + folder.filename().string()), folder);
  EXPECT_ERROR(load(), DownloadError, "unset TRANSFORMERS_OFFLINE");
  EXPECT_EQ(runs().size(), 0U);
}

TEST_F(Hub, RecoversFromDamagedRecordsInTheCache) {
  publish(plain);
  const fs::path folder = load();
  scratch.write(folder / "../../refs/main", "../..");
  EXPECT_EQ(load(), folder);
  scratch.write(folder / "../../trees" / (folder.filename() += ".json"), "{\"format");
  EXPECT_EQ(load(), folder);
}

TEST_F(Hub, FindsTheCacheAsTheHubsOwnClientDoes) {
  variables.set("HOME", "/home/me");
  variables.set("HF_HOME", std::nullopt);
  variables.set("XDG_CACHE_HOME", std::nullopt);
  EXPECT_EQ(hub_cache_folder(), "/home/me/.cache/huggingface/hub");
  variables.set("XDG_CACHE_HOME", "/xdg");
  EXPECT_EQ(hub_cache_folder(), "/xdg/huggingface/hub");
  variables.set("HF_HOME", "~/hf");
  EXPECT_EQ(hub_cache_folder(), "/home/me/hf/hub");
  variables.set("HUGGINGFACE_HUB_CACHE", "/old");
  EXPECT_EQ(hub_cache_folder(), "/old");
  variables.set("HF_HUB_CACHE", "/new");
  EXPECT_EQ(hub_cache_folder(), "/new");
}

TEST_F(Hub, ExplainsWhyADownloadFailed) {
  const auto load_failing_with = [&](const char* message) {
    scratch.write("failure", message);
    load();
  };
  EXPECT_ERROR(load_failing_with("Error: Model 'owner/model' not found.\nIf the repo is private"),
               NotFoundError, "owner/model: no such folder, and no such model");
  EXPECT_ERROR(load_failing_with("Error: Access denied. Model 'owner/model' requires approval."),
               DownloadError, "gated; ask for access at https://huggingface.co/owner/model");
  EXPECT_ERROR(load_failing_with("Error: Revision not found in model 'owner/model'."),
               NotFoundError, "no revision \"main\"");
  EXPECT_ERROR(load_failing_with("Error: Local entry not found. [Errno 111] Connection refused"),
               DownloadError, "can't be reached");
  EXPECT_ERROR(load_failing_with("Error: Local entry not found. 403 Forbidden: None."),
               NotFoundError, "check the spelling");
  EXPECT_ERROR(load_failing_with("Traceback:\n  File\nOSError: No space left on device\n"),
               DownloadError, "status 1: OSError: No space left on device");
  variables.set("PATH", root / "nowhere");
  EXPECT_ERROR(load(), DownloadError, "pip install huggingface_hub");
}

TEST_F(Hub, ExplainsWhatAPublishedModelLacks) {
  publish({"tokenizer.json"});
  EXPECT_ERROR(load("tokens"), NotFoundError, "no config.json");
  EXPECT_EQ(files_in(locate_model("tokens", ModelFiles::tokenizer)), Names{"tokenizer.json"});
  publish({"config.json", "tf_model.h5"});
  EXPECT_ERROR(load("foreign"), UnsupportedError, "the weights are in tf_model.h5");
  scratch.write("no_listing", "");
  EXPECT_ERROR(load("unlisted"), DownloadError, "brought no model.safetensors");
}

TEST_F(Hub, NeverAsksTheHubAboutAFolderOrAnImpossibleName) {
  EXPECT_ERROR(load(root), NotFoundError, "no config.json");
  EXPECT_EQ(locate_model(root, ModelFiles::tokenizer), root);
  EXPECT_ERROR(load(scratch.write("config.json", "{}")), ArgumentError, "give the model's folder");
  EXPECT_EQ(load(root), root);
  EXPECT_ERROR(load(""), ArgumentError, "neither a folder nor");
  for (const char* model : {"./typo", "/no/such", "../typo", "~/model", "a/b/c", "typo/", "--help",
                            "a b", "a--b", "a/b@", "a/b@../x", "a/b@--help"}) {
    EXPECT_ERROR(load(model), NotFoundError, std::string(model) + ": no such folder");
  }
  EXPECT_EQ(runs().size(), 0U);
}

}  // namespace
}  // namespace treadle
