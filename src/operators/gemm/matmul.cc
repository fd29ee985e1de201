// The matrix multiply operator: shapes and broadcasting.
#include <algorithm>
#include <optional>
#include <utility>

#include "src/operators/create.h"
#include "src/operators/gemm/product.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

// The last two dimensions of a tensor, exchanged if it is transposed.
struct Matrix {
  Matrix(const tw_layout& tensor, const char* name, bool transposed) : layout(tensor) {
    if (layout.type != TW_F32 && layout.type != TW_F16)
      invalid("%s has type %s: it must be f32 or f16", name, type_name(layout.type));
    if (layout.rank < 2)
      invalid("%s has shape %s: it must be a matrix, or a batch of them", name,
              shape_text(layout).c_str());
    type = arithmetic_type(layout.type, name);
    rows = outer(transposed ? 0 : 1), columns = outer(transposed ? 1 : 0);
  }

  // Counted from the last. One of length 1, or past the rank, is broadcast.
  Dimension outer(size_t index) const {
    if (index >= layout.rank) return {1, 0};
    const size_t axis = layout.rank - 1 - index;
    return {layout.dims[axis], index >= 2 && layout.dims[axis] == 1 ? 0 : layout.strides[axis]};
  }

  tw_layout layout;
  Type type;
  Dimension rows, columns;
};

class MatMul final : public Operator {
 public:
  explicit MatMul(const tw_matmul_desc& desc)
      : transpose_input_(desc.transpose_input),
        transpose_right_(desc.transpose_right),
        clamp_(check_clamp(desc.clamp)) {
    if (desc.bias != nullptr) {
      bias_.resize(checked_product({desc.bias_count, sizeof(float)}, "the bias") / sizeof(float) +
                   kMaxLanes);
      std::copy_n(desc.bias, desc.bias_count, bias_.data());
    }
    if (desc.right != nullptr || desc.right_layout.type != TW_TYPE_NONE) pack(desc);
  }

  bool takes_right() const override { return !constant_; }

  std::unique_ptr<Plan> plan(const tw_plan_desc& desc) const override {
    if (!constant_ && desc.right.type == TW_TYPE_NONE)
      invalid(
          "right has no type: this operator was created without a right side, and needs its "
          "layout");
    const Matrix a(desc.input, "input", transpose_input_);
    const Matrix b =
        constant_ ? *constant_ : Matrix(resolve(desc.right, "right"), "right", transpose_right_);
    const std::vector<size_t> dims = output_shape(a, b);
    check_bias(b);
    const Tensors tensors = {.input = a.layout,
                             .output = resolve(desc.output, "output", a.layout.type, dims),
                             .residual = resolve(desc.residual, "residual", a.layout.type, dims),
                             .right = constant_ ? std::nullopt : std::optional(b.layout)};
    const Matrix out(tensors.output, "output", false),
        residual(*tensors.residual, "residual", false);
    Product product = {a.type,
                       a.rows.length,
                       b.columns.length,
                       a.columns.length,
                       {a.rows.stride, 0, out.rows.stride, residual.rows.stride},
                       a.columns.stride,
                       bias_.empty() ? nullptr : bias_.data(),
                       clamp_};
    for (size_t i = 2; i < dims.size(); ++i) {
      product.repeat(
          {out.outer(i).length,
           {a.outer(i).stride, b.outer(i).stride, out.outer(i).stride, residual.outer(i).stride}});
    }
    return plan_product(
        tensors, desc, product,
        {kernel_, panels_ ? &*panels_ : nullptr, b.type, b.rows.stride, b.columns.stride});
  }

 private:
  static std::vector<size_t> output_shape(const Matrix& a, const Matrix& b) {
    const auto refuse = [&](const char* reason) {
      invalid("input has shape %s and right %s: %s", shape_text(a.layout).c_str(),
              shape_text(b.layout).c_str(), reason);
    };
    if (a.columns.length != b.rows.length) refuse("their depths differ");
    std::vector<size_t> dims = {a.rows.length, b.columns.length};
    for (size_t i = 2; i < std::max(a.layout.rank, b.layout.rank); ++i) {
      const size_t left = a.outer(i).length, right = b.outer(i).length;
      if (left != right && left != 1 && right != 1) refuse("their batches do not broadcast");
      dims.insert(dims.begin(), left == 1 ? right : left);
    }
    return dims;
  }

  void check_bias(const Matrix& b) const {
    if (!bias_.empty() && bias_.size() - kMaxLanes != b.columns.length)
      invalid("bias_count is %zu: it must be the %zu output columns", bias_.size() - kMaxLanes,
              b.columns.length);
  }

  // Afterwards the batch strides are those of the panels.
  void pack(const tw_matmul_desc& desc) {
    Matrix& b = constant_.emplace(resolve(desc.right_layout, "right_layout"), "right_layout",
                                  transpose_right_);
    if (element_count(b.layout) != 0) non_null(desc.right, "right");
    check_bias(b);
    kernel_ = &choose_kernel(b.type, 1, b.rows.length, b.columns.length);
    const PanelLayout layout(*kernel_, b.rows.length, b.columns.length);
    std::vector<Loop> batch;
    size_t matrices = 1;
    for (size_t axis = b.layout.rank - 2; axis-- > 0; matrices *= b.layout.dims[axis]) {
      const size_t stride = layout.bytes(matrices);
      batch.push_back({b.layout.dims[axis], std::exchange(b.layout.strides[axis], stride), stride});
    }
    panels_.emplace(layout, matrices);
    Mover(layout.packing(b.rows.stride, b.columns.stride, batch))
        .run(desc.right, panels_->panel(0, 0));
  }

  bool transpose_input_, transpose_right_;
  Clamp clamp_;
  std::vector<float> bias_;
  std::optional<Matrix> constant_;
  const IgemmKernel* kernel_ = nullptr;
  std::optional<Panels> panels_;
};

}  // namespace

std::shared_ptr<Operator> create(const tw_matmul_desc& desc) {
  return std::make_shared<MatMul>(desc);
}

}  // namespace tw
