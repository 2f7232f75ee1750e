treadle_tests(audio treadle_audio)
