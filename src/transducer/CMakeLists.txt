treadle_layer(transducer treadle_ops)
