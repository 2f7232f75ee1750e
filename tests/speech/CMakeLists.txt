treadle_tests(speech treadle_tasks)
