treadle_tests(text treadle_text)
