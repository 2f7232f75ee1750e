treadle_layer(ops treadle_autograd)
