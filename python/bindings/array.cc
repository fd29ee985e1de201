#include "python/bindings/array.h"

#include <algorithm>
#include <cstdint>

#include "client/client.h"

namespace tw::python {
namespace {

using namespace nb::literals;

constexpr nb::dlpack::dtype kHalf = {static_cast<uint8_t>(nb::dlpack::dtype_code::Float), 16, 1};

// Indexed by tw_type.
constexpr nb::dlpack::dtype kDtypes[] = {{},
                                         nb::dtype<float>(),
                                         kHalf,
                                         nb::dtype<int8_t>(),
                                         nb::dtype<uint8_t>(),
                                         nb::dtype<int32_t>(),
                                         nb::dtype<int64_t>()};

[[noreturn]] void refuse_dtype(nb::handle object, const char* name) {
  value_error("{} has dtype {}: convert it to one that the operator takes, such as float32", name,
              object.attr("dtype"));
}

std::optional<Array> describe(const AnyArray& array, nb::handle object, const char* name,
                              bool any_dtype) {
  // PyTorch exports such a view without its sign. NumPy's arrays are buffers, and skip the lookup.
  if (PyObject_CheckBuffer(object.ptr()) == 0 && nb::hasattr(object, "is_neg") &&
      nb::bool_(object.attr("is_neg")()))
    value_error("{} is a lazily negated tensor: call its resolve_neg() first", name);
  const auto* type = std::find(kDtypes + 1, std::end(kDtypes), array.dtype());
  if (type == std::end(kDtypes) && any_dtype)
    type = std::ranges::find(kDtypes, array.dtype().bits, &nb::dlpack::dtype::bits);
  if (type == std::end(kDtypes)) refuse_dtype(object, name);
  if (array.ndim() > TW_MAX_RANK) {
    value_error("{} has rank {}: the limit is {}", name, array.ndim(), TW_MAX_RANK);
  }
  Array result = {
      array,
      {static_cast<tw_type>(type - kDtypes), static_cast<uint32_t>(array.ndim()), {}, {}},
      true};
  if (reinterpret_cast<uintptr_t>(array.data()) % array.itemsize() != 0) return std::nullopt;

  int64_t inner = 1;  // elements from the first to the end of the last, in the dimensions so far
  for (size_t i = array.ndim(); i-- > 0;) {
    result.layout.dims[i] = array.shape(i);
    if (array.shape(i) <= 1 || array.size() == 0) continue;
    const int64_t stride = array.stride(i);
    if (stride < inner || (i + 1 == array.ndim() && stride != 1)) return std::nullopt;
    result.layout.strides[i] = stride * array.itemsize();
    result.dense = result.dense && stride == inner;
    inner += stride * static_cast<int64_t>(array.shape(i) - 1);
  }
  return result;
}

std::optional<Array> view(nb::handle object, const char* name, bool any_dtype) {
  AnyArray array;
  if (object.is_none() || !nb::try_cast(object, array, false)) return std::nullopt;
  return describe(array, object, name, any_dtype);
}

Array copy(nb::handle object, const char* name, bool any_dtype) {
  const nb::object given = nb::module_::import_("numpy").attr("asarray")(object);
  const nb::object native = given.attr("dtype").attr("newbyteorder")("=");
  std::optional<Array> result =
      view(given.attr("astype")(native, "order"_a = "C"), name, any_dtype);
  if (!result) refuse_dtype(given, name);
  return *result;
}

}  // namespace

Array view_or_copy(nb::handle object, const char* name, bool any_dtype) {
  std::optional<Array> result = view(object, name, any_dtype);
  return result ? *std::move(result) : copy(object, name, any_dtype);
}

Array dense_array(nb::handle object, const char* name, bool any_dtype) {
  Array result = view_or_copy(object, name, any_dtype);
  if (!result.dense) result = copy(object, name, any_dtype);
  return result;
}

Array writable_view(nb::handle object, const char* name, bool any_dtype) {
  nb::ndarray<nb::device::cpu> array;
  if (!nb::try_cast(object, array, false)) {
    value_error("{} must be a writable array in the CPU's memory and byte order", name);
  }
  std::optional<Array> result = describe(AnyArray(array), object, name, any_dtype);
  if (!result) value_error("{} must be aligned and in C order, with a dense last axis", name);
  return *std::move(result);
}

nb::object allocate(const tw_layout& layout, nb::dlpack::dtype dtype, void*& data) {
  const size_t element = client::element_bytes(layout.type);
  int64_t strides[TW_MAX_RANK];
  for (size_t i = 0; i < layout.rank; ++i)
    strides[i] = static_cast<int64_t>(layout.strides[i] / element);
  const size_t size = layout.rank != 0 ? layout.dims[0] * layout.strides[0] : element;
  auto bytes = std::make_unique<client::Bytes>(client::element_count(layout) != 0 ? size : 0);
  data = bytes->data();
  const nb::capsule owner(bytes.release(),
                          [](void* owned) noexcept { delete static_cast<client::Bytes*>(owned); });
  return nb::ndarray<nb::numpy>(data, layout.rank, layout.dims, owner, strides, dtype).cast();
}

nb::dlpack::dtype dtype_of(tw_type type) { return kDtypes[type]; }

}  // namespace tw::python
