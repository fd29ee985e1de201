// The operators that only move elements, and so take any dtype of 1, 2, 4 or 8 bytes.
#include "python/bindings/arguments.h"
#include "python/bindings/operator.h"

namespace tw::python {
namespace {

using namespace nb::literals;

template <auto Constructor, int kVariant = 0>
struct LayoutOperator : Operator {
  explicit LayoutOperator(const auto& desc) : Operator(client::create(Constructor, &desc)) {
    moves_only = true;
  }
};

template <auto Constructor>
void bind_blocks(nb::module_& module, const char* name, const char* help) {
  using Class = LayoutOperator<Constructor>;
  nb::class_<Class, Operator>(module, name, help)
      .def(
          "__init__",
          [](Class* self, int64_t block, const std::string& order, const std::string& input,
             const std::string& output) {
            new (self) Class(
                tw_depth_to_space_desc{sizeof(tw_depth_to_space_desc), to_size(block, "block"),
                                       to_choice(order, {"dcr", "crd"}, "order"),
                                       to_choice(input, {"nhwc", "nchw"}, "input_layout"),
                                       to_choice(output, {"nhwc", "nchw"}, "output_layout")});
          },
          "block"_a, nb::kw_only(), "order"_a = "dcr", "input_layout"_a = "nhwc",
          "output_layout"_a = "nhwc");
}

template <tw_side kSide>
void bind_packing(nb::module_& module, const char* pack, const char* unpack, const char* help) {
  static constexpr const char* kWidth = kSide == TW_RHS ? "n0" : "m0";
  static constexpr const char* kGroups = kSide == TW_RHS ? "h0" : "v0";
  static constexpr auto to_packing = [](int64_t n0, int64_t k0, int64_t h0, bool transpose,
                                        bool interleave, bool source_transposed) {
    return tw_packing{kSide,     to_size(n0, kWidth), to_size(k0, "k0"), to_size(h0, kGroups),
                      transpose, interleave,          source_transposed};
  };
  using Pack = LayoutOperator<tw_pack_create, kSide>;
  nb::class_<Pack, Operator>(module, pack, help)
      .def(
          "__init__",
          [](Pack* self, int64_t n0, int64_t k0, int64_t h0, bool transpose, bool interleave,
             bool source_transposed, int64_t row_alignment) {
            new (self)
                Pack(tw_pack_desc{sizeof(tw_pack_desc),
                                  to_packing(n0, k0, h0, transpose, interleave, source_transposed),
                                  to_size(row_alignment, "row_alignment")});
          },
          nb::arg(kWidth), "k0"_a, nb::arg(kGroups), nb::kw_only(), "transpose"_a = false,
          "interleave"_a = false, "source_transposed"_a = false, "row_alignment"_a = 1);

  using Unpack = LayoutOperator<tw_unpack_create, kSide>;
  nb::class_<Unpack, Operator>(module, unpack,
                               "The inverse of the packing, for matrices of `shape`.")
      .def(
          "__init__",
          [](Unpack* self, int64_t n0, int64_t k0, int64_t h0, std::pair<int64_t, int64_t> shape,
             bool transpose, bool interleave, bool source_transposed) {
            if ((kSide == TW_RHS) == source_transposed) std::swap(shape.first, shape.second);
            new (self) Unpack(
                tw_unpack_desc{sizeof(tw_unpack_desc),
                               to_packing(n0, k0, h0, transpose, interleave, source_transposed),
                               to_size(shape.first, "shape"), to_size(shape.second, "shape")});
          },
          nb::arg(kWidth), "k0"_a, nb::arg(kGroups), "shape"_a, nb::kw_only(),
          "transpose"_a = false, "interleave"_a = false, "source_transposed"_a = false);
}

}  // namespace

void bind_layouts(nb::module_& module) {
  using Transpose = LayoutOperator<tw_transpose_create>;
  nb::class_<Transpose, Operator>(module, "Transpose",
                                  "Axis i of the output is axis perm[i] of the input.")
      .def(
          "__init__",
          [](Transpose* self, const std::vector<int32_t>& perm) {
            new (self)
                Transpose(tw_transpose_desc{sizeof(tw_transpose_desc), perm.data(), perm.size()});
          },
          "perm"_a);
  bind_blocks<tw_depth_to_space_create>(
      module, "DepthToSpace",
      "Moves channels into blocks of pixels. 'crd' is PyTorch's pixel_shuffle.");
  bind_blocks<tw_space_to_depth_create>(module, "SpaceToDepth", "The inverse of DepthToSpace.");
  bind_packing<TW_RHS>(module, "PackRhs", "UnpackRhs", "Packs [..., K, N] for a matrix kernel.");
  bind_packing<TW_LHS>(module, "PackLhs", "UnpackLhs", "Packs [..., M, K] for a matrix kernel.");
}

}  // namespace tw::python
