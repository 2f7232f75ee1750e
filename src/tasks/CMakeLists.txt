find_package(ZLIB REQUIRED)
treadle_layer(tasks treadle_fields treadle_decoding treadle_text treadle_audio ZLIB::ZLIB)
set_source_files_properties(info.cpp PROPERTIES
  COMPILE_DEFINITIONS TREADLE_VERSION="${PROJECT_VERSION}")
add_library(treadle::treadle ALIAS treadle_tasks)
