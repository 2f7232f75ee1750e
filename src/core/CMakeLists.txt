treadle_layer(core)
