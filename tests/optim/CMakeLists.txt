treadle_tests(optim treadle_optim treadle_nn)
