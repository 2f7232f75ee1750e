pkg_check_modules(oniguruma REQUIRED IMPORTED_TARGET oniguruma)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(sentencepiece REQUIRED IMPORTED_TARGET sentencepiece)
treadle_layer(text treadle_formats PkgConfig::oniguruma PkgConfig::utf8proc PkgConfig::sentencepiece)
