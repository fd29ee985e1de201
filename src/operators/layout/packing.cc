#include "src/operators/layout/packing.h"

#include <array>
#include <numeric>
#include <optional>
#include <utility>

#include "src/operators/create.h"
#include "src/operators/tensor.h"

namespace tw {

// The whole blocks are one copy. The edges of K and N make up to five more.
Rearrangement packing(const Blocking& blocking, const Matrices& m) {
  const auto [n0, k0, h0, transpose, interleave] = blocking;
  const size_t fast = transpose ? k0 : n0, slow = transpose ? n0 : k0;
  const size_t slow_step = m.element * fast * (interleave ? h0 : 1),
               s_step = m.element * fast * (interleave ? 1 : slow);
  const size_t i_step = transpose ? m.element : slow_step,
               j_step = transpose ? slow_step : m.element;
  const size_t block_bytes = m.element * k0 * n0 * h0;
  const size_t k_blocks = m.k / k0, rows = m.n / (n0 * h0), groups = m.n / n0 % h0;

  struct KPart {
    size_t first_block, blocks, depth;
  };
  struct NPart {
    size_t first_row, rows, first_group, groups, width;
  };
  Rearrangement work;
  for (const KPart& k : {KPart{0, k_blocks, k0}, {k_blocks, 1, m.k % k0}}) {
    for (const NPart& n :
         {NPart{0, rows, 0, h0, n0}, {rows, 1, 0, groups, n0}, {rows, 1, groups, 1, m.n % n0}}) {
      CopySpec copy = {
          m.element, m.batch,
          m.src + k.first_block * k0 * m.k_stride +
              (n.first_row * h0 + n.first_group) * n0 * m.n_stride,
          m.dst + k.first_block * block_bytes + n.first_row * m.row_pitch + n.first_group * s_step};
      copy.loops.insert(copy.loops.end(), {{k.blocks, k0 * m.k_stride, block_bytes},
                                           {k.depth, m.k_stride, i_step},
                                           {n.rows, h0 * n0 * m.n_stride, m.row_pitch},
                                           {n.groups, n0 * m.n_stride, s_step},
                                           {n.width, m.n_stride, j_step}});
      work.copies.push_back(std::move(copy));
    }
  }
  if (m.k % k0 != 0) {
    work.zeros.push_back({block_bytes, m.batch, 0, m.dst + k_blocks * block_bytes});
    work.zeros.back().loops.push_back({rows, 0, m.row_pitch});
  }
  if (m.n % (n0 * h0) != 0)
    work.zeros.push_back(
        {blocking.columns(m.k) * m.element, m.batch, 0, m.dst + rows * m.row_pitch});
  return work;
}

namespace {

// One operator packs and unpacks: the second is the first with its sides exchanged.
class Packer final : public Operator {
 public:
  explicit Packer(const tw_packing& given)
      : blocking_{given.n0, given.k0, given.h0, given.transpose != (given.side == TW_LHS),
                  given.interleave},
        k_first_((given.side == TW_RHS) != given.source_transposed) {
    if (given.side != TW_RHS && given.side != TW_LHS)
      invalid("side is %d: it must be TW_RHS or TW_LHS", given.side);
    const bool rhs = given.side == TW_RHS;
    const auto check = [](size_t value, const char* name, size_t most) {
      if (value == 0) invalid("%s is 0: it must be at least 1", name);
      if (value > most) invalid("%s is %zu: the limit is %zu", name, value, most);
    };
    check(given.n0, rhs ? "n0" : "m0", 16);
    check(given.k0, "k0", 16);
    check(given.h0, rhs ? "h0" : "v0", limit_by_width(32, 16));
    if (rhs && given.transpose && given.k0 == 1) invalid("k0 is 1, which cannot be transposed");
  }

  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override {
    const tw_layout& input = inputs[kInput];
    if (input.rank < 2)
      invalid("input has shape %s: it must be a matrix, or a batch of them",
              shape_text(input).c_str());
    const auto [row_axis, k_axis, n_axis] = axes_of(input);
    tw_layout plain = shape_only(input.type, dims_of(input)), packed = plain;
    if (unpacked) plain.dims[k_axis] = unpacked->first, plain.dims[n_axis] = unpacked->second;
    packed.dims[row_axis] = blocking_.rows(plain.dims[n_axis]);
    packed.dims[row_axis + 1] = blocking_.columns(plain.dims[k_axis]);
    if (unpacked) {
      resolve(shape_only(input.type, dims_of(input)), "input", input.type, dims_of(packed));
      return {plain};
    }
    const size_t element = element_bytes(input.type);
    packed.strides[row_axis] =
        round_up(packed.dims[row_axis + 1] * element, std::lcm(row_alignment, element));
    return {packed};
  }

  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override {
    const tw_layout &plain = unpacked ? tensors.output() : tensors.input(),
                    &packed = unpacked ? tensors.input() : tensors.output();
    const auto [row_axis, k_axis, n_axis] = axes_of(plain);
    const size_t element = element_bytes(plain.type);
    Matrices matrices = {element,
                         plain.dims[k_axis],
                         plain.dims[n_axis],
                         plain.strides[k_axis],
                         plain.strides[n_axis],
                         packed.strides[row_axis]};
    for (size_t i = 0; i < row_axis; ++i)
      matrices.batch.push_back({plain.dims[i], plain.strides[i], packed.strides[i]});
    Rearrangement work = packing(blocking_, matrices);
    if (!unpacked) return plan_rearrangement(tensors, options, work);
    work.zeros.clear();
    for (CopySpec& copy : work.copies) copy = copy.reversed();
    return plan_rearrangement(tensors, options, work);
  }

  size_t row_alignment = 1;
  std::optional<std::pair<size_t, size_t>> unpacked;  // K and N

 private:
  // Where a matrix's rows, its depth and its width are among the dimensions.
  std::array<size_t, 3> axes_of(const tw_layout& layout) const {
    const size_t rows = layout.rank - 2;
    return {rows, rows + (k_first_ ? 0 : 1), rows + (k_first_ ? 1 : 0)};
  }

  Blocking blocking_;
  bool k_first_;
};

}  // namespace

std::shared_ptr<Operator> create(const tw_pack_desc& desc) {
  constexpr size_t kMaxAlignment = limit_by_width(30, 24);
  if (desc.row_alignment == 0 || desc.row_alignment > kMaxAlignment) {
    invalid("row_alignment is %zu: it must be 1 to %zu", desc.row_alignment, kMaxAlignment);
  }
  auto packer = std::make_shared<Packer>(desc.packing);
  packer->row_alignment = desc.row_alignment;
  return packer;
}

std::shared_ptr<Operator> create(const tw_unpack_desc& desc) {
  checked_product({std::max<size_t>(desc.k, 1), std::max<size_t>(desc.n, 1)},
                  "the unpacked matrix");
  auto packer = std::make_shared<Packer>(desc.packing);
  packer->unpacked = {desc.k, desc.n};
  return packer;
}

}  // namespace tw
