treadle_layer(backends treadle_core)
add_subdirectory(gpu)

# LAPACK is not linked, but loaded on first use. BLA_VENDOR chooses the one that is tried first.
set(chosen_vendor "${BLA_VENDOR}")
find_package(LAPACK QUIET)
if(LAPACK_FOUND AND LAPACK_LIBRARIES)
  list(GET LAPACK_LIBRARIES 0 lapack)
  message(STATUS "LAPACK: ${lapack}")
  set_property(GLOBAL PROPERTY TREADLE_LAPACK ${lapack})
  set_property(SOURCE cpu/lapack.cpp PROPERTY COMPILE_DEFINITIONS TREADLE_FOUND_LAPACK="${lapack}")
elseif(chosen_vendor)
  message(FATAL_ERROR "BLA_VENDOR is ${BLA_VENDOR}, but no such LAPACK was found")
endif()

# Compiles cpu/products/NAME.cpp with the flags, and defines TREADLE_BUILDS_NAME, unless the
# compiler or its assembler is too old for them or for the instruction.
include(CheckCXXSourceCompiles)
function(treadle_optional_isa name instruction)
  string(TOUPPER TREADLE_BUILDS_${name} builds)
  list(JOIN ARGN " " CMAKE_REQUIRED_FLAGS)
  check_cxx_source_compiles("int main() { asm(\"${instruction}\"); }" ${builds})
  if(${builds})
    set_source_files_properties(cpu/products/${name}.cpp PROPERTIES COMPILE_OPTIONS "${ARGN}")
    set_property(SOURCE cpu/isa.cpp cpu/products/${name}.cpp
      APPEND PROPERTY COMPILE_DEFINITIONS ${builds})
  endif()
endfunction()

# Only these files are compiled for an instruction set, and they run only where it is present.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 -mavx512f -mavx512bw)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # GCC 12 warns of the deliberately undefined vectors in its own AVX-512 header.
    list(APPEND avx512 -Wno-maybe-uninitialized)
  endif()
  set_source_files_properties(cpu/products/avx2.cpp PROPERTIES COMPILE_OPTIONS "${avx2}")
  set_source_files_properties(cpu/products/avx512.cpp PROPERTIES COMPILE_OPTIONS "${avx512}")
  set_source_files_properties(cpu/products/avx512_vnni.cpp
    PROPERTIES COMPILE_OPTIONS "${avx512};-mavx512vnni")
  treadle_optional_isa(avx_vnni "{vex} vpdpbusd %ymm0, %ymm1, %ymm2" ${avx2} -mavxvnni)
  treadle_optional_isa(amx tilerelease ${avx512} -mavx512vnni -mamx-tile -mamx-int8)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # GCC would hoist a tile's loads before it allocates registers, and then spill the sums.
    set(neon -fno-schedule-insns)
  endif()
  set_source_files_properties(cpu/products/neon_dot.cpp
    PROPERTIES COMPILE_OPTIONS "-march=armv8.2-a+dotprod;${neon}")
  treadle_optional_isa(neon_i8mm "smmla v0.4s, v1.16b, v2.16b"
    -march=armv8.2-a+dotprod+i8mm ${neon})
endif()

# Without it GCC won't turn floorf and comparisons into vector instructions.
set_source_files_properties(cpu/fields/losses.cpp cpu/fields/parts.cpp
  PROPERTIES COMPILE_OPTIONS -fno-trapping-math)

# Generated GPU kernels are compiled at run time, with these headers.
set(embedded cstdint=${CMAKE_CURRENT_SOURCE_DIR}/gpu/programs/cstdint.cuh
  treadle/dtype.h=${PROJECT_SOURCE_DIR}/include/treadle/dtype.h
  core/opcodes.h=${PROJECT_SOURCE_DIR}/src/core/opcodes.h
  backends/field_formulas.h=${CMAKE_CURRENT_SOURCE_DIR}/field_formulas.h)
foreach(header device/cuda.cuh device/hip.cuh device/device.cuh device/arguments.cuh device/tile.cuh
    programs/args.h programs/formulas.cuh programs/walk.cuh programs/generated.cuh
    fields/args.h fields/sample.cuh fields/backward.cuh fields/network.cuh fields/generated.cuh)
  list(APPEND embedded backends/gpu/${header}=${CMAKE_CURRENT_SOURCE_DIR}/gpu/${header})
endforeach()
list(TRANSFORM embedded REPLACE "^[^=]*=(.*)$" "\\1" OUTPUT_VARIABLE embedded_files)
set(embedder ${PROJECT_SOURCE_DIR}/cmake/embed_headers.cmake)
add_custom_command(OUTPUT embedded_headers.cpp DEPENDS ${embedder} ${embedded_files} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=embedded_headers.cpp -P ${embedder} -- ${embedded})
target_sources(treadle_backends PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded_headers.cpp)
