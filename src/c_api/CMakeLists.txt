treadle_layer(c_api treadle_tasks)
