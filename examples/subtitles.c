// Usage: subtitles_example openai/whisper-base talk.mp3 > talk.srt
//
// Ctrl-C cancels it.

#include <signal.h>
#include <stdio.h>
#include <treadle/c_api.h>

static volatile sig_atomic_t interrupted = 0;

static void interrupt(int number) {
  interrupted = number;
}

static int is_interrupted(void* context) {
  (void)context;
  return interrupted;
}

static void show_progress(void* stream, double done, double total) {
  fprintf(stream, "%.0f of %.0f s\n", done, total);
}

static void show_message(void* stream, treadle_log_level level, const char* message) {
  fprintf(stream, "%s: %s\n", level == TREADLE_LOG_WARNING ? "warning" : "note", message);
}

int main(int count, char** values) {
  if (count != 3) {
    fputs("usage: subtitles_example MODEL RECORDING\n", stderr);
    return 2;
  }
  signal(SIGINT, interrupt);
  treadle_set_log_handler(show_message, stderr);

  treadle_monitor monitor = {.context = stderr, .cancelled = is_interrupted};
  treadle_model* model = NULL;
  treadle_results* results = NULL;
  treadle_status status = treadle_load(TREADLE_TRANSCRIBE, values[1], NULL, &monitor, &model);
  if (status == TREADLE_OK) {
    monitor.progress = show_progress;
    status = treadle_transcribe_file(model, values[2], "{\"format\": \"srt\"}", &monitor, &results);
  }
  if (status == TREADLE_OK) {
    fputs(treadle_result_text(results, 0, NULL), stdout);
  } else {
    fprintf(stderr, "%s\n", treadle_last_error());
  }
  treadle_results_free(results);
  treadle_model_free(model);
  return status == TREADLE_OK ? 0 : 1;
}
