treadle_layer(ops treadle_backends)
