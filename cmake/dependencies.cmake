# Finds the libraries that Treadle links, and lists them for each layer. The installed package
# includes this file too, for a program that links Treadle statically.

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(treadle_text REQUIRED IMPORTED_TARGET oniguruma libutf8proc sentencepiece)

set(treadle_core_libraries fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
set(treadle_backends_libraries hwy::hwy)
set(treadle_formats_libraries ZLIB::ZLIB)
set(treadle_text_libraries PkgConfig::treadle_text)

if("audio" IN_LIST TREADLE_COMPONENTS)
  pkg_check_modules(treadle_audio REQUIRED IMPORTED_TARGET sndfile libmpg123 soxr)
  set(treadle_audio_libraries PkgConfig::treadle_audio)
endif()
if("training" IN_LIST TREADLE_COMPONENTS)
  find_package(PNG REQUIRED)
  find_package(JPEG REQUIRED)
  list(APPEND treadle_formats_libraries PNG::PNG JPEG::JPEG)
endif()
