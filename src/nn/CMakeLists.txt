treadle_layer(nn treadle_ops)
