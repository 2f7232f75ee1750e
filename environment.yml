# What building, running and testing need, for machines where Debian's packages can't be installed.
name: treadle
channels:
  - conda-forge
  - nodefaults
dependencies:
  - ccache
  - cmake>=3.25
  - cxx-compiler
  - ninja
  - patchelf
  - pkg-config
  - python=3.11

  - cli11
  - ffmpeg
  - fmt
  - libboost-devel
  - libhwy
  - libjpeg-turbo
  - libpng
  - libsentencepiece
  - libsndfile
  - libutf8proc
  - mpg123
  - nlohmann_json
  - oniguruma
  - openblas
  - soxr
  - xbyak
  - zlib

  - curl
  - gmock
  - gtest
  - openmpi
  - simde
