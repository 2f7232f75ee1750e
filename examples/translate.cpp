// Usage: translate_example google-t5/t5-small "The house is wonderful." "It is raining."

#include <treadle/treadle.h>

#include <iostream>

int main(int count, char** values) {
  if (count < 3) {
    std::cerr << "usage: translate_example MODEL TEXT...\n";
    return 2;
  }
  treadle::set_log_handler(
      [](treadle::LogLevel /*level*/, std::string_view message) { std::cerr << message << '\n'; });
  try {
    const treadle::Translator translator(values[1]);
    const std::vector<std::string> texts(values + 2, values + count);
    for (const treadle::Result& result :
         translator.translate(texts, {.beam_size = 4}, {.target_language = "de"})) {
      std::cout << result.text << '\n';
    }
  } catch (const treadle::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
