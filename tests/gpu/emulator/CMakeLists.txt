# Builds the GPU backend's sources with the host's compiler. See docs/gpu-testing.md.

find_package(Boost CONFIG QUIET COMPONENTS context)
if(NOT TARGET Boost::context)
  add_custom_target(treadle_emulator
    COMMAND ${CMAKE_COMMAND} -E echo "The GPU emulator needs Boost.Context"
    COMMAND ${CMAKE_COMMAND} -E false)
  return()
endif()

# No function is aligned at -O1, which the count of no-ops in platform.h relies on.
set(kernel_flags -O1 -g1 -fno-strict-aliasing -Wno-unknown-pragmas
  -fsanitize=address,alignment,bounds,shift-exponent -fno-sanitize-recover=all
  -fno-sanitize-address-use-after-scope --param=asan-use-after-return=0)

add_library(emulator_settings INTERFACE)
target_include_directories(emulator_settings INTERFACE include)
target_link_libraries(emulator_settings INTERFACE treadle_settings Boost::context ${CMAKE_DL_LIBS})
target_link_options(emulator_settings INTERFACE -fsanitize=address,undefined LINKER:--no-undefined)

add_library(emulator_runtime OBJECT blocks.cpp cublas.cpp devices.cpp fragments.cpp memory.cpp
  nvrtc.cpp streams.cpp)
target_link_libraries(emulator_runtime PRIVATE emulator_settings)
set_source_files_properties(cublas.cpp fragments.cpp memory.cpp PROPERTIES COMPILE_OPTIONS -O3)
list(JOIN kernel_flags " " joined_flags)
set_source_files_properties(nvrtc.cpp PROPERTIES COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS
  "TREADLE_COMPILER=\"${CMAKE_CXX_COMPILER}\";TREADLE_KERNEL_FLAGS=\"${joined_flags}\"")

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backends/gpu/*.cu)
file(GLOB driver CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backends/gpu/driver/*.cu)
set_source_files_properties(${kernels} checks.cu PROPERTIES LANGUAGE CXX)
list(REMOVE_ITEM kernels ${driver})

add_library(emulator_driver OBJECT ${driver})
target_link_libraries(emulator_driver PRIVATE emulator_settings)
target_compile_options(emulator_driver PRIVATE -O0 -g1 -fsanitize=address)
target_compile_definitions(emulator_driver PRIVATE TREADLE_VERSION="${PROJECT_VERSION}")

# Sources compiled at run time find these beside the libraries.
foreach(header platform.h kernel_calls.h)
  configure_file(include/${header} ${PROJECT_BINARY_DIR}/emulator/${header} COPYONLY)
endforeach()

add_custom_target(treadle_emulator)
add_custom_target(emulator_checks)

# Fills the folder emulator/CARD with libtreadle_BACKEND.so and the program `checks`.
function(treadle_emulated_card card backend)
  add_library(emulator_${card} SHARED card.cpp ${kernels})
  target_link_libraries(emulator_${card} PRIVATE emulator_driver)
  set_target_properties(emulator_${card} PROPERTIES OUTPUT_NAME treadle_${backend})

  add_executable(emulator_checks_${card} card.cpp checks.cu)
  add_dependencies(emulator_checks emulator_checks_${card})
  set_target_properties(emulator_checks_${card} PROPERTIES OUTPUT_NAME checks)

  string(TOUPPER TREADLE_EMULATE_${card} macro)
  set(folder ${PROJECT_BINARY_DIR}/emulator/${card})
  foreach(target emulator_${card} emulator_checks_${card})
    target_link_libraries(${target} PRIVATE emulator_runtime emulator_settings)
    target_compile_options(${target} PRIVATE ${kernel_flags})
    target_compile_definitions(${target} PRIVATE ${macro} TREADLE_GPU_PLATFORM="platform.h")
    set_target_properties(${target} PROPERTIES
      LIBRARY_OUTPUT_DIRECTORY ${folder} RUNTIME_OUTPUT_DIRECTORY ${folder})
  endforeach()
endfunction()

treadle_emulated_card(32 cuda)
treadle_emulated_card(64 hip)
treadle_emulated_card(plain hip)
add_dependencies(treadle_emulator emulator_32 emulator_64)
