// Keyword arguments as the fields of descriptors.
#pragma once

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <span>
#include <utility>

#include "python/bindings/array.h"

namespace tw::python {

using Sizes = std::variant<int64_t, std::vector<int64_t>>;
using Padding = std::variant<int64_t, std::vector<int64_t>, std::string>;
using Quantization = std::optional<std::pair<float, int32_t>>;
inline tw_quantization to_quantization(const Quantization& given) {
  return given ? tw_quantization{given->first, given->second}
               : tw_quantization TW_QUANTIZATION_INIT;
}
using Bounds = std::optional<std::pair<std::optional<float>, std::optional<float>>>;

inline size_t to_size(int64_t value, const char* name) {
  if (value < 0) value_error("{} is {}: it must not be negative", name, value);
  if (!std::in_range<size_t>(value))
    value_error("{} is {}: the limit is {}", name, value, SIZE_MAX);
  return value;
}

// One number stands for all.
template <class Variant>
void read_sizes(const Variant& given, std::span<size_t> sizes, const char* name) {
  const auto* list = std::get_if<1>(&given);
  if (list != nullptr && list->size() != sizes.size()) {
    value_error("{} has {} values: it must be an int, or {} of them", name, list->size(),
                sizes.size());
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    sizes[i] = to_size(list != nullptr ? (*list)[i] : std::get<0>(given), name);
  }
}

// The index of `word` among an enumeration's names.
inline int32_t to_choice(const std::string& word, const std::vector<std::string>& names,
                         const char* name) {
  const auto found = std::ranges::find(names, word);
  if (found == names.end()) value_error("{} is {!r}: it must be one of {}", name, word, names);
  return static_cast<int32_t>(found - names.begin());
}

inline tw_precision to_precision(const std::string& word) {
  return to_choice(word, {"full", "fast"}, "precision");
}

// A tw_window or a tw_window3d.
template <class Window = tw_window>
Window to_window(const Sizes& kernel, const Sizes& stride, const Padding& padding,
                 const Sizes& dilation) {
  Window window = {};
  const size_t axes = std::size(window.kernel);
  read_sizes(kernel, window.kernel, "kernel");
  read_sizes(stride, window.stride, "stride");
  read_sizes(dilation, window.dilation, "dilation");
  const auto* list = std::get_if<1>(&padding);
  if (const auto* word = std::get_if<std::string>(&padding)) {
    window.same_padding = to_choice(*word, {"valid", "same"}, "padding") == 1;
  } else if (list != nullptr && list->size() != 2 * axes) {
    if (list->size() != axes)
      value_error("padding has {} values: it must be an int, or {} of them for both ends, or {}",
                  list->size(), axes, 2 * axes);
    for (size_t* end : {window.padding, window.padding + axes})
      read_sizes(padding, {end, axes}, "padding");
  } else {
    read_sizes(padding, window.padding, "padding");
  }
  return window;
}

inline tw_clamp to_clamp(const Bounds& bounds) {
  if (!bounds) return TW_CLAMP_INIT;
  return {bounds->first.value_or(-INFINITY), bounds->second.value_or(INFINITY)};
}

// The name of anything that NumPy takes for a dtype.
inline std::string dtype_name(nb::handle dtype) {
  return nb::cast<std::string>(nb::module_::import_("numpy").attr("dtype")(dtype).attr("name"));
}

inline tw_type to_type(nb::handle dtype, const char* name) {
  return TW_F32 + to_choice(dtype_name(dtype),
                            {"float32", "float16", "int8", "uint8", "int32", "int64"}, name);
}

}  // namespace tw::python
