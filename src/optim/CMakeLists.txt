treadle_layer(optim treadle_formats)
