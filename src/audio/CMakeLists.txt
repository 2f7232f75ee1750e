pkg_check_modules(sndfile REQUIRED IMPORTED_TARGET sndfile)
pkg_check_modules(mpg123 REQUIRED IMPORTED_TARGET libmpg123)
pkg_check_modules(soxr REQUIRED IMPORTED_TARGET soxr)
treadle_layer(audio treadle_core PkgConfig::sndfile PkgConfig::mpg123 PkgConfig::soxr)
