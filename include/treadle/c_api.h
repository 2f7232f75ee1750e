#pragma once

// Treadle's four tasks, for C99 and for other languages to bind. See docs/c.md.
//
// Text is UTF-8. `options` is a JSON object, or null for the defaults. No argument is kept beyond
// its call, but for the log handler. Threads may share a model, and their calls share batches.

#include <stddef.h>

#pragma GCC visibility push(default)
#ifdef __cplusplus
extern "C" {
#endif

// Each stands for one of the exceptions in treadle/error.h.
typedef enum treadle_status {
  TREADLE_OK = 0,
  TREADLE_ERROR = 1,  // of no other kind
  TREADLE_ARGUMENT_ERROR = 2,
  TREADLE_FILE_ERROR = 3,
  TREADLE_NOT_FOUND_ERROR = 4,
  TREADLE_DOWNLOAD_ERROR = 5,
  TREADLE_FORMAT_ERROR = 6,
  TREADLE_UNSUPPORTED_ERROR = 7,
  TREADLE_NUMERIC_ERROR = 8,
  TREADLE_OUT_OF_MEMORY_ERROR = 9,
  TREADLE_CANCELLED_ERROR = 10
} treadle_status;

typedef enum treadle_task {
  TREADLE_TRANSLATE = 0,
  TREADLE_GENERATE = 1,  // and chat
  TREADLE_TRANSCRIBE = 2,
  TREADLE_EMBED = 3
} treadle_task;

typedef enum treadle_log_level { TREADLE_LOG_INFO = 0, TREADLE_LOG_WARNING = 1 } treadle_log_level;

typedef struct treadle_model treadle_model;
typedef struct treadle_results treadle_results;

// Watches a call. It, and any of its functions, may be null. They run on the calling thread.
typedef struct treadle_monitor {
  void* context;  // their first argument
  // Polled between steps. Once it isn't 0, the call fails with TREADLE_CANCELLED_ERROR.
  int (*cancelled)(void* context);
  // Counts inputs, seconds of audio, or the weights being loaded. `total` is 0 while it is unknown.
  void (*progress)(void* context, double done, double total);
  // Gets an input's next piece of text, in whole characters and followed by a zero byte: generated
  // text as it comes, each segment of a transcript, and each translation at the end.
  void (*text)(void* context, size_t input, const char* piece, size_t size);
} treadle_monitor;

// Such as "1.2.3".
const char* treadle_version(void);
// Why this thread's last call that failed did so. It lasts until the thread's next failure.
const char* treadle_last_error(void);

// For the whole process. 0 forbids downloading models, or running `hf` and `ffmpeg`.
void treadle_set_permissions(int downloads, int subprocesses);
// For the whole process. A message arrives on the thread whose call it concerns, and is dropped
// while the handler is null. `context` must outlive the calls that are under way.
void treadle_set_log_handler(void (*handler)(void* context, treadle_log_level level,
                                             const char* message),
                             void* context);

// `name` is a folder, or a Hugging Face model as `name` or `name@revision`.
treadle_status treadle_load(treadle_task task, const char* name, const char* options,
                            const treadle_monitor* monitor, treadle_model** model);
// Takes null too. No call may be using the model, but its results stay valid.
void treadle_model_free(treadle_model* model);

// Each of these sets `*results`, or sets it to null and fails.

// A result for each text.
treadle_status treadle_translate(const treadle_model* model, const char* const* texts, size_t count,
                                 const char* options, const treadle_monitor* monitor,
                                 treadle_results** results);
treadle_status treadle_generate(const treadle_model* model, const char* const* prompts,
                                size_t count, const char* options, const treadle_monitor* monitor,
                                treadle_results** results);
treadle_status treadle_embed(const treadle_model* model, const char* const* texts, size_t count,
                             const char* options, const treadle_monitor* monitor,
                             treadle_results** results);
// One result: the assistant's answer to `count` messages.
treadle_status treadle_chat(const treadle_model* model, const char* const* roles,
                            const char* const* contents, size_t count, const char* options,
                            const treadle_monitor* monitor, treadle_results** results);
// One result, for an audio or video file, or for mono samples between -1 and 1 at 16 kHz.
treadle_status treadle_transcribe_file(const treadle_model* model, const char* path,
                                       const char* options, const treadle_monitor* monitor,
                                       treadle_results** results);
treadle_status treadle_transcribe_samples(const treadle_model* model, const float* samples,
                                          size_t count, const char* options,
                                          const treadle_monitor* monitor,
                                          treadle_results** results);

size_t treadle_results_count(const treadle_results* results);
// What these three return belongs to the results, and is null if the result has no such part or
// `index` is out of range. `size` may be null, and else gets the number of bytes or floats. Text
// ends with a zero byte, which isn't counted, and may hold others.
const char* treadle_result_text(const treadle_results* results, size_t index, size_t* size);
// A text with its tokens, score and finish reason, or a transcript with its segments.
const char* treadle_result_json(const treadle_results* results, size_t index, size_t* size);
const float* treadle_result_embedding(const treadle_results* results, size_t index, size_t* size);
// Takes null too.
void treadle_results_free(treadle_results* results);

#ifdef __cplusplus
}
#endif
#pragma GCC visibility pop
