#pragma once

#include <nanobind/nanobind.h>

namespace treadle::python {

// A key that is absent leaves the field as it is.
template <class T>
void read(const nanobind::dict& values, const char* key, T& field) {
  if (values.contains(key)) field = nanobind::cast<T>(values[key]);
}

}  // namespace treadle::python
