treadle_tests(core treadle_core)
