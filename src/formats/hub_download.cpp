#include "formats/hub_download.h"

#include <algorithm>
#include <csignal>
#include <sstream>

#include "core/errors.h"
#include "core/load_watch.h"
#include "core/platform/environment.h"
#include "core/platform/process.h"

namespace treadle {
namespace {

constexpr size_t max_reason_bytes = 400;

// The line of `hf`'s stderr that says what went wrong: its own error, or the end of a traceback.
std::string reason_in(const std::string& output) {
  std::istringstream lines(output);
  std::string reason = "it printed nothing";
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("Error: ")) return line.substr(7, max_reason_bytes);
    if (!line.empty()) reason = line.substr(0, max_reason_bytes);
  }
  return reason;
}

// `hf` exits with 1 for every failure, so the kind has to be told from its words.
[[noreturn]] void fail_download(const HubModel& model, int status, const std::string& output) {
  const auto mentions = [&](std::initializer_list<std::string_view> phrases) {
    return std::ranges::any_of(
        phrases, [&](std::string_view phrase) { return output.find(phrase) != std::string::npos; });
  };
  if (status == 128 + SIGINT || mentions({"Aborted!", "KeyboardInterrupt"})) {
    fail<CancelledError>("{}: the download was interrupted", model.name);
  }
  if (mentions({"requires approval", "GatedRepoError"})) {
    fail<DownloadError>(
        "{0}: the model is gated; ask for access at https://huggingface.co/{0}, then set HF_TOKEN "
        "or run `hf auth login`",
        model.name);
  }
  if (mentions({"Revision not found", "RevisionNotFoundError"})) {
    fail<NotFoundError>("{}: the model has no revision \"{}\"", model.name, model.revision);
  }
  if (mentions({"' not found.", "Repository not found", "RepositoryNotFoundError"})) {
    fail<NotFoundError>(
        "{}: no such folder, and no such model on Hugging Face; check the spelling, or for a "
        "private model set HF_TOKEN or run `hf auth login`",
        model.name);
  }
  // Mirrors give the status alone.
  if (mentions({"401 Unauthorized", "403 Forbidden", "404 Not Found"})) {
    fail<NotFoundError>(
        "{}: no such folder, and Hugging Face doesn't serve its revision \"{}\" ({}); check the "
        "spelling and HF_TOKEN",
        model.name, model.revision, reason_in(output));
  }
  if (mentions({"ConnectError", "ConnectionError", "Timeout", "Connection refused",
                "name resolution", "Name or service not known", "Network is unreachable"})) {
    fail<DownloadError>(
        "{}: the model must be downloaded, but Hugging Face can't be reached ({}); check the "
        "network, or give a model folder",
        model.name, reason_in(output));
  }
  fail<DownloadError>("{}: no such folder, and the download failed with status {}: {}", model.name,
                      status, reason_in(output));
}

}  // namespace

void download_files(const HubModel& model, const std::set<std::string>& files) {
  const std::optional<std::filesystem::path> program = platform::find_program("hf");
  if (!program) {
    fail<DownloadError>(
        "{}: downloading needs the `hf` program, which isn't on PATH; install it with "
        "`pip install huggingface_hub`, or give a model folder",
        model.name);
  }
  platform::Command command{.program = *program,
                            .arguments = {"download", model.name, "--revision", model.revision,
                                          "--cache-dir", hub_cache_folder().string()},
                            .environment = {{"HF_HUB_DISABLE_UPDATE_CHECK", "1"},
                                            {"HF_HUB_DISABLE_PROGRESS_BARS", "1"},
                                            {"NO_COLOR", "1"}}};
  // Given a lone file name, `hf` keeps no listing, and retries at length when there is no network.
  if (files.size() == 1) command.arguments.emplace_back("--include");
  command.arguments.insert(command.arguments.end(), files.begin(), files.end());

  platform::Process process(std::move(command));
  if (const int status = process.wait([] { LoadWatch::poll(); }); status != 0) {
    fail_download(model, status, process.error_tail());
  }
}

}  // namespace treadle
