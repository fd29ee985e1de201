// The matrix multiply operator: shapes and broadcasting.
#include <algorithm>
#include <optional>
#include <utility>

#include "src/operators/create.h"
#include "src/operators/gemm/constant_matrix.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

// A tensor with its last two dimensions exchanged if it is transposed.
struct Matrix {
  Matrix(const tw_layout& given, const char* name, bool transposed)
      : layout(given), type(type_of(given.type)) {
    if (!is_float(type))
      invalid("%s has type %s: it must be f32 or f16", name, type_name(given.type));
    if (layout.rank < 2)
      invalid("%s has shape %s: it must be a matrix, or a batch of them", name,
              shape_text(given).c_str());
    if (transposed) {
      std::swap(layout.dims[layout.rank - 2], layout.dims[layout.rank - 1]);
      std::swap(layout.strides[layout.rank - 2], layout.strides[layout.rank - 1]);
    }
    rows = from_end(1), columns = from_end(0);
  }

  // A batch dimension of length 1, or past the rank, is broadcast.
  Dimension from_end(size_t index) const {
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
      : transpose_input_(desc.transpose_input), transpose_right_(desc.transpose_right) {
    epilogue_.clamp = check_clamp(desc.clamp);
    if (desc.bias != nullptr) {
      checked_product({desc.bias_count, sizeof(float)}, "the bias");
      epilogue_.bias = padded({desc.bias, desc.bias_count});
    }
    if (desc.right != nullptr || desc.right_layout.type != TW_TYPE_NONE) pack(desc);
  }

  size_t arity() const override { return constant_ ? 1 : 2; }
  bool takes_residual() const override { return true; }
  Fusion fusion() const override { return clamps(epilogue_.clamp) ? Fusion::clamp : Fusion::all; }

  std::optional<std::array<bool, 2>> plain_product() const override {
    if (constant_ || !epilogue_.bias.empty() || clamps(epilogue_.clamp)) return std::nullopt;
    return std::array{transpose_input_, transpose_right_};
  }

  // Only one of a matrix's two dimensions has to be dense.
  bool reads(const tw_layout& input) const override {
    return std::ranges::any_of(std::array{input.rank - 1, input.rank - 2},
                               [&](size_t axis) {
                                 return input.dims[axis] > 1 &&
                                        input.strides[axis] == element_bytes(input.type);
                               }) ||
           is_row_major(input);
  }

  std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const override {
    const Matrix a(inputs[kInput], "input", transpose_input_), b = right_of(inputs);
    const auto refuse = [&](const char* reason) {
      invalid("input has shape %s and right %s, after any transposes: %s",
              shape_text(a.layout).c_str(), shape_text(b.layout).c_str(), reason);
    };
    if (a.columns.length != b.rows.length) refuse("their depths differ");
    std::vector<size_t> dims = {a.rows.length, b.columns.length};
    for (size_t i = 2; i < std::max(a.layout.rank, b.layout.rank); ++i) {
      const size_t left = a.from_end(i).length, right = b.from_end(i).length;
      if (left != right && left != 1 && right != 1) refuse("their batches do not broadcast");
      dims.insert(dims.begin(), left == 1 ? right : left);
    }
    check_bias(b);
    return {shape_only(a.layout.type, dims)};
  }

  std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const override {
    const Matrix a(tensors.input(), "input", transpose_input_), b = right_of(tensors.inputs);
    const Matrix out(tensors.output(), "output", false),
        residual(tensors.has(kResidual) ? tensors.inputs[kResidual] : tensors.output(), "residual",
                 false);
    // The geometry sees A as it is broadcast.
    Tensors seen = tensors;
    tw_layout& broadcast = seen.inputs[kInput] = out.layout;
    for (size_t i = 0; i < broadcast.rank; ++i)
      broadcast.strides[broadcast.rank - 1 - i] = a.from_end(i).stride;

    Product product = {
        .geometry = Geometry(seen),
        .type = a.type,
        .inputs = a.columns.length,
        .outputs = b.columns.length,
        .channel_stride = a.columns.stride,
        .right = {.type = b.type, .depth_stride = b.rows.stride, .column_stride = b.columns.stride},
        .epilogue = epilogue_,
        .right_row_stride = b.from_end(2).stride};
    product.epilogue.append(options.fused);
    for (size_t i = 3; i < out.layout.rank; ++i) {
      if (out.from_end(i).length == 1) continue;
      product.batch.push_back({.length = out.from_end(i).length,
                               .input = a.from_end(i).stride,
                               .right = b.from_end(i).stride,
                               .output = out.from_end(i).stride,
                               .residual = residual.from_end(i).stride});
    }
    if (product.batch.size() == 1 && product.batch[0].right == 0 && product.right_row_stride == 0 &&
        !product.transposed())
      product.batch.clear();
    if (matrix_) {
      matrix_->complete(product, options);
    } else {
      require_direct(options);
    }
    return plan_product(tensors, options, std::move(product));
  }

 private:
  Matrix right_of(std::span<const tw_layout> inputs) const {
    return constant_ ? *constant_ : Matrix(inputs[kRight], "right", transpose_right_);
  }

  void check_bias(const Matrix& b) const {
    if (!epilogue_.bias.empty() && epilogue_.bias.size() - kMaxLanes != b.columns.length)
      invalid("bias_count is %zu: it must be the %zu output columns",
              epilogue_.bias.size() - kMaxLanes, b.columns.length);
  }

  // Afterwards the batch strides are those of the panels.
  void pack(const tw_matmul_desc& desc) {
    Matrix& b = constant_.emplace(resolve(desc.right_layout, "right_layout"), "right_layout",
                                  transpose_right_);
    if (element_count(b.layout) != 0) non_null(desc.right, "right");
    check_bias(b);
    const IgemmKernel& kernel = choose_kernel(b.type, 1, b.rows.length, b.columns.length);
    const PanelLayout layout(kernel, b.rows.length, b.columns.length);
    std::vector<Loop> batch;
    size_t matrices = 1;
    for (size_t axis = b.layout.rank - 2; axis-- > 0; matrices *= b.layout.dims[axis]) {
      const size_t stride = layout.bytes(matrices);
      batch.push_back({b.layout.dims[axis], std::exchange(b.layout.strides[axis], stride), stride});
    }
    matrix_.emplace(kernel, layout.pack(desc.right, b.rows.stride, b.columns.stride, batch));
  }

  bool transpose_input_, transpose_right_;
  ChannelEpilogue epilogue_;
  std::optional<Matrix> constant_;
  std::optional<ConstantMatrix> matrix_;  // the packed form of that
};

}  // namespace

std::shared_ptr<Operator> create(const tw_matmul_desc& desc) {
  return std::make_shared<MatMul>(desc);
}

}  // namespace tw
