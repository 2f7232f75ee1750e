#pragma once

// What several submodules' bindings use.

#include "arrays.h"
#include "treadle/losses.h"

namespace treadle::python {

nn::Reduction reduction_of(const char* op, const std::string& name);

// Takes the GIL, and calls a Python function from lists of arrays to one such list.
Tensors call_with(nb::handle function, std::initializer_list<const Tensors*> lists);

}  // namespace treadle::python
