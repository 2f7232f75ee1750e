treadle_layer(core ${CMAKE_DL_LIBS})
