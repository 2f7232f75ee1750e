# fuzz_tests replays inputs through the targets in every build. The preset `fuzz` adds treadle_fuzz,
# which gives them to libFuzzer. See docs/fuzzing.md.

if(NOT TARGET treadle_server)
  return()
endif()

set(shared_sources files.cpp format_targets.cpp model_targets.cpp mutator.cpp request_target.cpp
  targets.cpp text_targets.cpp)
treadle_test_program(fuzz_tests ${shared_sources} replay_test.cpp)
target_include_directories(fuzz_tests PRIVATE ${PROJECT_SOURCE_DIR}/apps)
target_link_libraries(fuzz_tests PRIVATE treadle_server)
add_test(NAME fuzz COMMAND fuzz_tests)

if(NOT TREADLE_FUZZ_LIBRARY)
  # So that the compiler and clang-tidy read it.
  add_library(fuzz_entry OBJECT entry.cpp)
  target_include_directories(fuzz_entry PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(fuzz_entry PRIVATE treadle_settings)
  return()
endif()

# Only what reads untrusted input is compiled again. The linker takes the rest from the library.
set(parsers "")
foreach(pattern src/formats/*.cpp src/text/*.cpp src/models/*.cpp apps/server/*.cpp)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${pattern})
  list(APPEND parsers ${found})
endforeach()
list(FILTER parsers EXCLUDE REGEX "/(formats/images/|formats/hub_|server/(http|server)\\.cpp)")
foreach(name core/allocator decoding/generation_config fields/config fields/encodings fields/grids
    fields/saving fields/snapshots optim/configs)
  list(APPEND parsers ${PROJECT_SOURCE_DIR}/src/${name}.cpp)
endforeach()

find_package(Boost CONFIG REQUIRED)
find_package(nlohmann_json REQUIRED)
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
add_library(fuzz_settings INTERFACE)
target_compile_definitions(fuzz_settings INTERFACE _GLIBCXX_ASSERTIONS)
target_compile_options(fuzz_settings INTERFACE ${sanitizers})
target_link_libraries(fuzz_settings INTERFACE treadle_settings Boost::headers
  nlohmann_json::nlohmann_json ${treadle_audio_libraries} ${treadle_backends_libraries}
  ${treadle_formats_libraries} ${treadle_text_libraries})

add_library(fuzz_parsers OBJECT EXCLUDE_FROM_ALL ${parsers})
target_compile_options(fuzz_parsers PRIVATE -fsanitize=fuzzer-no-link)
target_link_libraries(fuzz_parsers PRIVATE fuzz_settings)
target_precompile_headers(fuzz_parsers PRIVATE
  <algorithm> <filesystem> <functional> <map> <memory> <optional> <set> <span> <vector>)

add_executable(treadle_fuzz EXCLUDE_FROM_ALL ${shared_sources} entry.cpp)
target_compile_definitions(treadle_fuzz PRIVATE TREADLE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_include_directories(treadle_fuzz PRIVATE
  ${PROJECT_SOURCE_DIR}/apps ${PROJECT_SOURCE_DIR}/tests)
# entry.cpp has its own platform::map_file.
target_link_options(treadle_fuzz PRIVATE
  ${sanitizers} -fsanitize=fuzzer LINKER:--allow-multiple-definition)
target_link_libraries(treadle_fuzz PRIVATE fuzz_parsers ${TREADLE_FUZZ_LIBRARY} fuzz_settings)
