treadle_layer(text treadle_formats)
