// The mean of NHWC images over height and width.
#include "src/dispatch/machine.h"
#include "src/operators/create.h"
#include "src/operators/tensor.h"
#include "src/operators/window.h"

namespace tw {
namespace {

class MeanPlan final : public Plan {
 public:
  explicit MeanPlan(const Tensors& layouts)
      : Plan(layouts),
        columns_(*find_kernel<ColumnKernel>(
            [](const ColumnKernel& k) { return k.reduction == Reduction::sum; })),
        row_(reserve<float>(scratch_bytes, tensors.input.dims[2] * tensors.input.dims[3])) {
    kernel = columns_.name;
  }

  void run(const tw_buffers& buffers, const Workers& workers) const override {
    const size_t* dims = tensors.input.dims;
    const ImageStrides input = ImageStrides::of(tensors.input);
    workers.for_each(dims[0], [&](size_t n, std::byte* scratch) {
      const size_t pixel = dims[3] * sizeof(float);
      columns_.run({dims[2], dims[1], dims[3],
                    input.at(static_cast<const float*>(buffers.input), n, 0, 0), input.row,
                    input.pixel, row_.in(scratch), pixel});
      columns_.run({1, dims[2], dims[3], row_.in(scratch), pixel, 0,
                    advance(static_cast<float*>(buffers.output), n * tensors.output.strides[0]), 0,
                    1.0F / (dims[1] * dims[2])});
    });
  }

 private:
  const ColumnKernel& columns_;
  Slot<float> row_;
};

class Mean final : public Operator {
 public:
  explicit Mean(const tw_reduce_desc& desc) : keep_dims_(desc.keep_dims) {
    if (desc.kind != TW_REDUCE_MEAN || desc.axis_count != 2 ||
        non_null(desc.axes, "axes")[0] != 1 || desc.axes[1] != 2) {
      unsupported("only the mean over axes 1 and 2 is implemented");
    }
  }

  std::unique_ptr<Plan> plan(const tw_plan_desc& desc) const override {
    require_direct(desc);
    require_rank(desc.input, "input", 4, "[N, H, W, C]");
    require_type(desc.input, "input", TW_F32);
    const size_t* in = desc.input.dims;
    if (in[1] * in[2] == 0) unsupported("the image is empty");
    const auto dims =
        keep_dims_ ? std::vector<size_t>{in[0], 1, 1, in[3]} : std::vector{in[0], in[3]};
    return std::make_unique<MeanPlan>(
        Tensors{desc.input, resolve(desc.output, "output", TW_F32, dims)});
  }

 private:
  bool keep_dims_;
};

}  // namespace

std::shared_ptr<Operator> create(const tw_reduce_desc& desc) {
  return std::make_shared<Mean>(desc);
}

}  // namespace tw
