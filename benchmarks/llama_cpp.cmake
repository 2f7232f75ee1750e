# Read into llama.cpp's build. Its Python package turns on a library of helpers for llama.cpp's own
# programs, which it never loads and which takes minutes to compile.
set(LLAMA_BUILD_COMMON OFF)
