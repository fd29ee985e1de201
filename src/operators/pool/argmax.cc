// Max pooling with indices. The first maximum of a window in row-major order must win, so rows and
// columns cannot be combined apart as they are for values alone. For each output pixel, a kernel
// visits every tap that is inside the image, with a vector of channels at a time.
#include "src/dispatch/machine.h"
#include "src/operators/pool/problem.h"

namespace tw {
namespace {

class ArgmaxPlan final : public Plan {
 public:
  ArgmaxPlan(const PoolProblem& problem, tw_indices indices)
      : Plan(problem.tensors),
        p_(problem),
        argmax_(
            *find_kernel<ArgmaxKernel>([&](const ArgmaxKernel& k) { return k.type == p_.type; })),
        finish_(Finisher(p_.rule, p_.type)(1, 1)),
        in_plane_(indices == TW_PLANE_INDICES),
        row_index_(in_plane_ ? uint64_t{p_.h.dilation} * p_.w.input : p_.w.kernel),
        column_index_(in_plane_ ? p_.w.dilation : 1) {
    const double span = (std::min(p_.h.kernel, p_.h.input) - 1.0) * row_index_ +
                        (p_.w.kernel - 1.0) * column_index_;
    if (span > INT32_MAX)
      unsupported("the indices within one window differ by %.0f: the limit is 2^31 - 1", span);
    facts.kernel = argmax_.name;
    down = p_.h, across = p_.w;
    cost.slots = 1.0 * extents.pixels() * divide_up(p_.channels(), argmax_.lanes) *
                 (4.0 * p_.h.kernel * p_.w.kernel + 8);
  }

  void compute(const Buffers& buffers, const Region& region, std::byte*) const override {
    for (size_t n = region.images.begin; n < region.images.end; ++n) {
      for (size_t y = region.rows.begin; y < region.rows.end; ++y)
        run_row(buffers, n, y, region.columns);
    }
  }

 private:
  void run_row(const Buffers& buffers, size_t n, size_t y, Range columns) const {
    using Index = ArgmaxArgs::Index;
    const auto &h = p_.h, &w = p_.w;
    const ImageStrides indices = ImageStrides::of(tensors.outputs[kIndices]);
    const tw_type type = tensors.outputs[kIndices].type;
    const Range rows = h.taps(y);
    const size_t top = h.start(y) + rows.begin * h.dilation;
    for_each_stretch(w, w.interior(), columns, [&](Range outputs, Range taps) {
      const size_t left = w.start(outputs.begin) + taps.begin * w.dilation;
      argmax_.run({
          .src = p_.input.at(buffers.inputs[kInput], n, top, left),
          .down = {rows.size(), h.dilation * p_.input.row, static_cast<int32_t>(row_index_)},
          .across = {taps.size(), w.dilation * p_.input.pixel, static_cast<int32_t>(column_index_)},
          .lines = outputs.size(),
          .columns = p_.channels(),
          .src_stride = w.stride * p_.input.pixel,
          .dst = p_.output.at(buffers.outputs[kOutput], n, y, outputs.begin),
          .dst_stride = p_.output.pixel,
          .finish = finish_,
          .first_index = static_cast<int64_t>(in_plane_ ? top * w.input + left
                                                        : rows.begin * w.kernel + taps.begin),
          .line_index = static_cast<int64_t>(in_plane_ ? w.stride : 0),
          .index_type = type == TW_S32   ? Index::s32
                        : type == TW_S64 ? Index::s64
                                         : Index::own,
          .indices = indices.at(buffers.outputs[kIndices], n, y, outputs.begin),
          .indices_stride = indices.pixel,
      });
    });
  }

  PoolProblem p_;
  const ArgmaxKernel& argmax_;
  Finish finish_;
  bool in_plane_;
  uint64_t row_index_, column_index_;  // from one tap's index to the next
};

}  // namespace

std::unique_ptr<Plan> plan_argmax(const PoolProblem& problem, tw_indices indices) {
  return std::make_unique<ArgmaxPlan>(problem, indices);
}

}  // namespace tw
