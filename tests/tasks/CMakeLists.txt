treadle_tests(tasks treadle_tasks)
