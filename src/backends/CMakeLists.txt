find_package(hwy CONFIG REQUIRED)
treadle_layer(backends treadle_core hwy::hwy)

# Only these files are compiled for an instruction set, and they run only where it is present.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # GCC 12 warns of the deliberately undefined vectors in its own AVX-512 header.
  set(avx512 -mavx512f -mavx512bw $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  set_source_files_properties(cpu/products/avx2.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
  set_source_files_properties(cpu/products/avx512.cpp PROPERTIES COMPILE_OPTIONS "${avx512}")
  set_source_files_properties(cpu/products/avx512_vnni.cpp
    PROPERTIES COMPILE_OPTIONS "${avx512};-mavx512vnni")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set_source_files_properties(cpu/products/neon_dot.cpp
    PROPERTIES COMPILE_OPTIONS "-march=armv8.2-a+dotprod")
endif()
