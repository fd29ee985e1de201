// Moments are merged in f64, first over the segments of each channel, and then over the channels of
// each group. The first step sums about the mean of the channel's first segment, so little cancels.
#include "src/operators/norm/group_factors.h"

#include <cmath>

#include "src/operators/tensor.h"
#include "src/runtime/memory.h"

namespace tw {
namespace {

class GroupFactorsPlan final : public Plan {
 public:
  GroupFactorsPlan(const Tensors& layouts, std::shared_ptr<const GroupParameters> parameters,
                   const RowSegments& segments)
      : Plan(layouts),
        kernel_(*find_kernel<MergeMomentsKernel>()),
        parameters_(std::move(parameters)),
        segments_(segments) {
    constexpr double kVectorSlots = 20, kChannelSlots = 20;
    const size_t images = tensors.input().dims[0], channels = parameters_->channels;
    computes_boxes = false;
    extents = {.images = images, .channels = channels};
    grain = {.channels = round_up(kMaxLanes, parameters_->group_size())};
    sums_ = reserve<double>(scratch_bytes, channels + kMaxLanes);
    squares_ = reserve<double>(scratch_bytes, channels + kMaxLanes);
    cost.slots = 1.0 * images * channels *
                 (kVectorSlots * tensors.input().dims[1] / kernel_.lanes + kChannelSlots);
    facts.kernel = kernel_.name;
  }

  // A region's channels may be any whole groups.
  void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const override {
    const tw_layout &input = tensors.input(), &output = tensors.output();
    const size_t first = region.channels.begin, count = region.channels.size();
    double *const sums = sums_.in(scratch), *const squares = squares_.in(scratch);
    for (size_t image = region.images.begin; image < region.images.end; ++image) {
      const float* moments = advance(static_cast<const float*>(buffers.inputs[kInput]) + first,
                                     image * input.strides[0]);
      const float* origins = advance(moments, kRoughMean * input.strides[2]);
      std::fill_n(sums, round_up(count, kMaxLanes), 0),
          std::fill_n(squares, round_up(count, kMaxLanes), 0);
      for (size_t segment = 0; segment < input.dims[1]; ++segment) {
        kernel_.run({.moments = advance(moments, segment * input.strides[1]),
                     .origins = origins,
                     .moment_stride = input.strides[2],
                     .lines = count,
                     .length = segments_[segment].size(),
                     .sums = sums,
                     .squares = squares});
      }
      float* factors =
          advance(static_cast<float*>(buffers.outputs[kOutput]), image * output.strides[1]);
      for (size_t i = 0, size = parameters_->group_size(); i < count; i += size)
        write_group({first + i, first + i + size}, origins + i, sums + i, squares + i, factors);
    }
  }

 private:
  // The three arrays start at the group's first channel, and the factors at the image's.
  void write_group(Range channels, const float* origins, const double* sums, const double* squares,
                   float* factors) const {
    const double pixels = 1.0 * segments_.rows * segments_.columns,
                 share = 1 / (pixels * channels.size());
    double sum = 0, square = 0;
    for (size_t i = 0; i < channels.size(); ++i) {
      const double distance = double{origins[i]} - origins[0];
      sum += sums[i] + pixels * distance;
      square += squares[i] + distance * (2 * sums[i] + pixels * distance);
    }
    const double shift = sum * share, variance = std::max(square * share - shift * shift, 0.0);
    const double reciprocal = 1 / std::sqrt(variance + parameters_->epsilon);
    const auto mean = static_cast<float>(origins[0] + shift);
    // The bias makes up for the rounding of the mean.
    const double lost = double{origins[0]} - mean + shift;
    const size_t stride = tensors.output().strides[0];
    for (size_t c = channels.begin; c < channels.end; ++c) {
      const double scale = parameters_->affine.scale_at(c) * reciprocal;
      advance(factors, kMeanFactor * stride)[c] = mean;
      advance(factors, kScaleFactor * stride)[c] = static_cast<float>(scale);
      advance(factors, kBiasFactor * stride)[c] =
          static_cast<float>(parameters_->affine.bias_at(c) - lost * scale);
    }
  }

  const MergeMomentsKernel& kernel_;
  std::shared_ptr<const GroupParameters> parameters_;
  RowSegments segments_;
  ScratchArray<double> sums_, squares_;
};

}  // namespace

Expression apply_factors() {
  const auto factor = [](size_t which) { return Term::input(1 + which); };
  return {{.function = TW_SUBTRACT, .terms = {Term::input(0), factor(kMeanFactor)}},
          {.function = TW_MULTIPLY_ADD,
           .terms = {Term::result(0), factor(kScaleFactor), factor(kBiasFactor)}}};
}

std::vector<tw_layout> GroupFactors::infer(std::span<const tw_layout> inputs) const {
  const size_t dims[] = {kFactorCount, inputs[kInput].dims[0], parameters_->channels};
  return {dense_layout(TW_F32, dims)};
}

std::unique_ptr<Plan> GroupFactors::plan(const Tensors& tensors, const PlanOptions&) const {
  return std::make_unique<GroupFactorsPlan>(tensors, parameters_, segments_);
}

}  // namespace tw
