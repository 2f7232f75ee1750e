treadle_layer(audio treadle_core)
