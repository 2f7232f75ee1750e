#include "c_api/results.h"

namespace {

template <class T>
const T* sized(const T* data, size_t count, size_t* size) {
  if (size != nullptr) *size = count;
  return data;
}

const char* text_at(const treadle_results* results, size_t index,
                    std::string treadle_results::Text::* part, size_t* size) {
  if (results == nullptr || index >= results->texts.size()) return sized<char>(nullptr, 0, size);
  const std::string& text = results->texts[index].*part;
  return sized(text.c_str(), text.size(), size);
}

}  // namespace

size_t treadle_results_count(const treadle_results* results) {
  if (results == nullptr) return 0;
  return results->embeddings.defined() ? results->embeddings.size(0) : results->texts.size();
}

const char* treadle_result_text(const treadle_results* results, size_t index, size_t* size) {
  return text_at(results, index, &treadle_results::Text::plain, size);
}

const char* treadle_result_json(const treadle_results* results, size_t index, size_t* size) {
  return text_at(results, index, &treadle_results::Text::json, size);
}

const float* treadle_result_embedding(const treadle_results* results, size_t index, size_t* size) {
  if (index >= treadle_results_count(results) || !results->embeddings.defined()) {
    return sized<float>(nullptr, 0, size);
  }
  const treadle::Tensor& rows = results->embeddings;
  return sized(rows.data<float>() + index * rows.stride(0), rows.size(1), size);
}

void treadle_results_free(treadle_results* results) {
  delete results;
}
