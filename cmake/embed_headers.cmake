# cmake -DOUTPUT=FILE -P embed_headers.cmake -- NAME=PATH...
# Writes the definition of `embedded_headers`, which generated GPU kernels are compiled with.

set(items "")
math(EXPR last "${CMAKE_ARGC} - 1")
foreach(index RANGE ${last})
  if(CMAKE_ARGV${index} MATCHES "^([a-z][^=]*)=(.*)$")
    set(name "${CMAKE_MATCH_1}")
    file(READ "${CMAKE_MATCH_2}" text)
    string(APPEND items "{\"${name}\", R\"header(${text})header\"},\n")
  endif()
endforeach()

file(WRITE "${OUTPUT}" "#include <span>

#include \"core/gpu/driver.h\"

namespace treadle::gpu::programs {

std::span<const SourceFile> embedded_headers() {
  static constexpr SourceFile headers[] = {
${items}};
  return headers;
}

}
")
