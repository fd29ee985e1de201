// Attention, whose call takes more arrays than any other operator's.
#include "python/bindings/arguments.h"
#include "python/bindings/operator.h"

namespace tw::python {
namespace {

using namespace nb::literals;
using Attention = Typed<tw_attention_create>;
using Threads = std::optional<int64_t>;

Operator::Further read_inputs(nb::handle value, nb::handle mask) {
  Operator::Further further = {.value = view_or_copy(value, "value")};
  if (mask.is_none()) return further;
  nb::object given = nb::module_::import_("numpy").attr("asanyarray")(mask);
  if (given.attr("dtype").equal(nb::str("bool"))) given = given.attr("view")("uint8");
  further.mask = view_or_copy(given, "mask");
  return further;
}

void construct(Attention* self, std::optional<int64_t> heads, std::optional<int64_t> key_heads,
               std::optional<float> scale, const std::variant<bool, std::string>& causal) {
  if (scale == 0.0F) value_error("scale is 0: leave it out for the usual one");
  const bool* flag = std::get_if<bool>(&causal);
  new (self) Attention(tw_attention_desc{
      .size = sizeof(tw_attention_desc),
      .heads = to_size(heads.value_or(0), "heads"),
      .key_heads = to_size(key_heads.value_or(0), "key_heads"),
      .scale = scale.value_or(0),
      .causality = flag != nullptr ? (*flag ? TW_CAUSAL : TW_NOT_CAUSAL)
                                   : TW_CAUSAL + to_choice(std::get<std::string>(causal),
                                                           {"start", "end"}, "causal")});
}

}  // namespace

void bind_attention(nb::module_& module) {
  nb::class_<Attention, Operator>(
      module, "Attention",
      "softmax(scale * query @ key.T + mask) @ value, on arrays of [..., heads, length, size], or "
      "of [..., length, heads * size] if `heads` is given. "
      "With `causal`, the first query lines up with the first key, or with 'end' the last with the "
      "last.")
      .def("__init__", construct, nb::kw_only(), "heads"_a = nb::none(), "key_heads"_a = nb::none(),
           "scale"_a = nb::none(), "causal"_a = false)
      .def(
          "__call__",
          [](Attention& self, nb::handle query, nb::handle key, nb::handle value, nb::handle mask,
             nb::handle out, Threads threads) {
            return self.call_with(query, key, read_inputs(value, mask), out, nb::none(), threads);
          },
          "query"_a, "key"_a, "value"_a, "mask"_a = nb::none(), nb::kw_only(), "out"_a = nb::none(),
          "threads"_a = nb::none(),
          nb::sig("def __call__(self, query: numpy.typing.ArrayLike, key: numpy.typing.ArrayLike, "
                  "value: numpy.typing.ArrayLike, "
                  "mask: numpy.typing.ArrayLike | None = None, *, out: "
                  "numpy.typing.NDArray[typing.Any] | None = None, threads: int | None = None) -> "
                  "typing.Any"),
          "A mask of floats is added. One of bools says which keys to attend to, and one of int32, "
          "whose last axis has length 1, to how many.")
      .def(
          "plan",
          [](Attention& self, nb::handle query, nb::handle key, nb::handle value, nb::handle mask,
             Threads threads) {
            return self.plan_with(query, key, read_inputs(value, mask), threads);
          },
          "query"_a, "key"_a, "value"_a, "mask"_a = nb::none(), nb::kw_only(),
          "threads"_a = nb::none());
}

}  // namespace tw::python
