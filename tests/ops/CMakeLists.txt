treadle_tests(ops treadle_nn)
