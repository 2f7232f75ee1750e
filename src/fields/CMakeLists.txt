treadle_layer(fields treadle_nn treadle_optim)
