treadle_layer(optim treadle_ops)
