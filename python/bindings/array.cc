#include "python/bindings/array.h"

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "client/client.h"

namespace tw::python {
namespace {

using namespace nb::literals;

constexpr nb::dlpack::dtype kF16 = {static_cast<uint8_t>(nb::dlpack::dtype_code::Float), 16, 1};

// Indexed by tw_type.
constexpr nb::dlpack::dtype kDtypes[] = {{},
                                         nb::dtype<float>(),
                                         kF16,
                                         nb::dtype<int8_t>(),
                                         nb::dtype<uint8_t>(),
                                         nb::dtype<int32_t>(),
                                         nb::dtype<int64_t>()};

// Indexed by DLPack's codes. The later ones are floats of 8 bits or fewer.
constexpr const char* kKinds[] = {"int", "uint", "float", "handle", "bfloat", "complex", "bool"};

nb::module_ numpy() { return nb::module_::import_("numpy"); }

// Such an array has no state beside its memory, so the usual call skips the lookups for any.
bool is_plain_numpy(nb::handle object) {
  return std::string_view(Py_TYPE(object.ptr())->tp_name) == "numpy.ndarray";
}

bool numpy_has(nb::dlpack::dtype dtype) {
  using enum nb::dlpack::dtype_code;
  const auto code = static_cast<nb::dlpack::dtype_code>(dtype.code);
  if (dtype.lanes != 1) return false;
  if (code == Complex) return dtype.bits >= 64;
  return dtype.bits >= (code == Float ? 16 : 8) &&
         (code == Int || code == UInt || code == Float || code == Bool);
}

nb::str dtype_name(nb::dlpack::dtype dtype) {
  const char* kind = dtype.code < std::size(kKinds) ? kKinds[dtype.code] : "float";
  return nb::str(dtype.lanes == 1 ? "{}{}" : "{}{}x{}").format(kind, dtype.bits, dtype.lanes);
}

[[noreturn]] void refuse_dtype(nb::handle dtype, const char* name) {
  value_error("{} has dtype {}: convert it to one that the operator takes, such as float32", name,
              dtype);
}

// Refuses an array whose memory does not hold its values, since it is exported all the same.
void check_values(nb::handle object, const char* name) {
  if (is_plain_numpy(object)) return;
  const auto says = [&](const char* method) {
    return nb::hasattr(object, method) && object.attr(method)().is(Py_True);
  };
  if (says("is_neg"))
    value_error("{} is a lazily negated tensor: call its resolve_neg() first", name);
  if (says("is_conj"))
    value_error("{} is a lazily conjugated tensor: call its resolve_conj() first", name);
  if (nb::hasattr(object, "_mask") && nb::bool_(numpy().attr("ma").attr("is_masked")(object)))
    value_error("{} has masked elements: call its filled() first", name);
}

// NumPy drops the masks of arrays that it gathers from a list.
void check_items(nb::handle object, const char* name, size_t depth = 0) {
  if (depth > TW_MAX_RANK) value_error("{} is nested past the limit of rank {}", name, TW_MAX_RANK);
  if (PyFloat_Check(object.ptr()) || PyLong_Check(object.ptr())) return;
  if (!PyList_Check(object.ptr()) && !PyTuple_Check(object.ptr()))
    return check_values(object, name);
  for (const nb::handle item : object) check_items(item, name, depth + 1);
}

// The object's own memory, if it exports that by DLPack or as a buffer.
template <class Result = AnyArray>
std::optional<Result> borrow(nb::handle object, const char* name) {
  check_values(object, name);
  nb::object source = nb::borrow(object);
  // A ctypes array leaves out its strides, which nanobind reads. A memoryview fills them in.
  if (!is_plain_numpy(object) && PyObject_CheckBuffer(object.ptr()) != 0) {
    if (PyObject* view = PyMemoryView_FromObject(object.ptr())) source = nb::steal(view);
    PyErr_Clear();
  }
  Result array;
  if (object.is_none() || !nb::try_cast(source, array, false)) return std::nullopt;
  if (array.data() == nullptr && array.size() != 0)
    value_error("{} has no memory that holds its values", name);
  return array;
}

// For lists, numbers and whatever else `borrow` cannot read.
nb::object to_numpy(nb::handle object, const char* name) {
  check_items(object, name);
  // NumPy would wrap such an object whole, and hide the reason why it is not exported.
  const bool only_dlpack = nb::hasattr(object, "__dlpack__") && !nb::hasattr(object, "__array__");
  nb::object array;
  try {
    array = numpy().attr(only_dlpack ? "from_dlpack" : "asanyarray")(object);
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_Exception) || error.matches(PyExc_MemoryError)) throw;
    const nb::str cause(error.value());
    nb::raise_from(error, PyExc_ValueError, "%s cannot be read as an array: %s", name,
                   cause.c_str());
  }
  check_values(array, name);
  return numpy().attr("asarray")(array);
}

// The same memory, until `array` is gone.
nb::object numpy_view(const AnyArray& array, nb::dlpack::dtype dtype) {
  const std::vector<size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  return nb::ndarray<nb::numpy, nb::ro>(array.data(), shape.size(), shape.data(), {},
                                        array.stride_ptr(), dtype)
      .cast(nb::rv_policy::reference);
}

AnyArray read(nb::handle object, const char* name) {
  if (std::optional<AnyArray> array = borrow(object, name)) return *std::move(array);
  const nb::object given = to_numpy(object, name);
  const nb::object dtype = given.attr("dtype");
  // Some dtypes have no byte order to change, and no operator takes those.
  const nb::object native =
      nb::bool_(dtype.attr("isnative")) ? dtype : dtype.attr("newbyteorder")("=");
  std::optional<AnyArray> array = borrow(given.attr("astype")(native, "order"_a = "C"), name);
  if (!array) refuse_dtype(dtype, name);
  return *std::move(array);
}

std::optional<Array> describe(const AnyArray& array, const char* name, bool any_dtype) {
  const nb::dlpack::dtype dtype = array.dtype();
  const auto* type = std::find(kDtypes + 1, std::end(kDtypes), dtype);
  if (type == std::end(kDtypes) && any_dtype && dtype.lanes == 1)
    type = std::ranges::find(kDtypes + 1, std::end(kDtypes), dtype.bits, &nb::dlpack::dtype::bits);
  if (type == std::end(kDtypes)) refuse_dtype(dtype_name(dtype), name);
  if (array.ndim() > TW_MAX_RANK) {
    value_error("{} has rank {}: the limit is {}", name, array.ndim(), TW_MAX_RANK);
  }
  Array result = {
      array,
      dtype,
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

// Copies bits, so that it serves the dtypes that NumPy lacks too.
Array copy(const AnyArray& array, const char* name, bool any_dtype) {
  nb::dlpack::dtype carrier = array.dtype();
  if (!numpy_has(carrier)) carrier.code = static_cast<uint8_t>(nb::dlpack::dtype_code::UInt);
  std::optional<Array> result =
      describe(read(numpy_view(array, carrier).attr("copy")("C"), name), name, any_dtype);
  if (!result) value_error("{} cannot be copied to aligned memory", name);
  result->dtype = array.dtype();
  return *std::move(result);
}

}  // namespace

Array view_or_copy(nb::handle object, const char* name, bool any_dtype) {
  const AnyArray array = read(object, name);
  std::optional<Array> result = describe(array, name, any_dtype);
  return result ? *std::move(result) : copy(array, name, any_dtype);
}

Array dense_array(nb::handle object, const char* name, bool any_dtype) {
  Array result = view_or_copy(object, name, any_dtype);
  if (!result.dense) result = copy(result.array, name, any_dtype);
  return result;
}

Array writable_view(nb::handle object, const char* name, bool any_dtype) {
  const auto array = borrow<nb::ndarray<nb::device::cpu>>(object, name);
  if (!array) {
    if (is_plain_numpy(object) && nb::bool_(object.attr("dtype").attr("hasobject")))
      refuse_dtype(object.attr("dtype"), name);
    value_error("{} must be a writable array of numbers in the CPU's memory and byte order", name);
  }
  std::optional<Array> result = describe(AnyArray(*array), name, any_dtype);
  if (!result) value_error("{} must be aligned and in C order, with a dense last axis", name);
  return *std::move(result);
}

nb::object real_numbers(nb::handle object, const char* name) {
  const std::optional<AnyArray> array = borrow(object, name);
  if (array && !numpy_has(array->dtype())) refuse_dtype(dtype_name(array->dtype()), name);
  nb::object result =
      array ? numpy_view(*array, array->dtype()).attr("copy")() : to_numpy(object, name);
  // A forced cast would read None as NaN, parse strings and drop imaginary parts.
  if (!nb::bool_(numpy().attr("can_cast")(result.attr("dtype"), "float64", "same_kind")))
    refuse_dtype(result.attr("dtype"), name);
  return result;
}

nb::object allocate(const tw_layout& layout, nb::dlpack::dtype dtype, void*& data) {
  if (!numpy_has(dtype))
    value_error("the result has dtype {}, which NumPy lacks: pass `out`", dtype_name(dtype));
  const size_t element = tw_element_bytes(layout.type);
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
