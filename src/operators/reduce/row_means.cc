#include "src/operators/reduce/row_means.h"

#include "src/operators/reduce/plan.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

// Runs the reduction of one row on each.
class RowMeansPlan final : public Plan {
 public:
  explicit RowMeansPlan(const Tensors& layouts)
      : Plan(layouts),
        input_(ImageStrides::of(tensors.input())),
        output_(ImageStrides::of(tensors.output())) {
    Tensors one_row = tensors;
    for (tw_layout* layout : {one_row.inputs.data(), one_row.outputs.data()})
      layout->dims[0] = layout->dims[1] = 1;
    row_ = plan_reduction(one_row, one_row.output(), TW_REDUCE_MEAN,
                          OutputRule(TW_CLAMP_INIT, TW_QUANTIZATION_INIT, TW_QUANTIZATION_INIT));
    extents = Extents::of(tensors.input());
    grain = {.columns = extents.columns, .channels = extents.channels};
    needs_whole_pixels = true;
    cost.slots = row_->cost.slots * extents.images * extents.rows;
    facts.kernel = row_->facts.kernel;
    scratch_bytes = row_->scratch_bytes;
    shared_ = reserve<std::byte>(scratch_bytes, row_->shared_bytes);
  }

  void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const override {
    for (size_t n = region.images.begin; n < region.images.end; ++n) {
      for (size_t y = region.rows.begin; y < region.rows.end; ++y) {
        const Buffers row = {.inputs = {input_.at(buffers.inputs[kInput], n, y, 0)},
                             .outputs = {output_.at(buffers.outputs[kOutput], n, y, 0)},
                             .shared = shared_.in(scratch)};
        if (row_->prepares) row_->prepare(row);
        row_->compute(row, row_->extents.all(), scratch);
        if (row_->finishes) row_->finish(row, scratch);
      }
    }
  }

 private:
  ImageStrides input_, output_;
  std::unique_ptr<Plan> row_;
  ScratchArray<std::byte> shared_;  // what that plan's regions would share
};

}  // namespace

std::vector<tw_layout> RowMeans::infer(std::span<const tw_layout> inputs) const {
  const size_t* dims = inputs[kInput].dims;
  return {dense_layout(TW_F32, std::array{dims[0], dims[1], size_t{1}, dims[3]})};
}

std::unique_ptr<Plan> RowMeans::plan(const Tensors& tensors, const PlanOptions&) const {
  return std::make_unique<RowMeansPlan>(tensors);
}

}  // namespace tw
