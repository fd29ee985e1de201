#include "src/operators/conv/staged.h"

#include <algorithm>
#include <tuple>

#include "src/dispatch/machine.h"
#include "src/operators/tensor.h"

namespace tw {
namespace {

// The blocks along one dimension. Those that the padding cuts alike have the same shape.
class Blocks {
 public:
  struct Block {
    size_t first_input, first_output, shape;
  };

  Blocks(const Axis& axis, size_t outputs) : axis_(axis), outputs_(outputs) {
    const Range interior = axis.interior();
    for (size_t block = 0; block < size(); ++block) {
      const size_t first = block * outputs;
      Axis part = axis;
      part.output = std::min(outputs, axis.output - first);
      const Range live =
          inside(axis.start(first), 1, (part.output - 1) * axis.stride + axis.extent(), axis.input);
      part.input = live.size();
      part.padding = live.empty() ? 0 : live.begin;
      const auto same = std::ranges::find_if(shapes, [&](const Axis& other) {
        return std::tie(other.input, other.output, other.padding) ==
               std::tie(part.input, part.output, part.padding);
      });
      runs_.push_back({block, static_cast<size_t>(same - shapes.begin())});
      if (same == shapes.end()) shapes.push_back(part);
      if (first >= interior.begin && first + outputs <= interior.end)
        block = interior.end / outputs - 1;
    }
  }

  size_t size() const { return divide_up(axis_.output, outputs_); }
  Block operator[](size_t block) const {
    const size_t shape = std::prev(std::ranges::upper_bound(runs_, block, {}, &Run::first))->shape;
    return {axis_.start(block * outputs_) + shapes[shape].padding, block * outputs_, shape};
  }

  std::vector<Axis> shapes;

 private:
  // One run has all the blocks that meet no padding, so a plan's size does not grow with its image.
  struct Run {
    size_t first, shape;
  };

  Axis axis_;
  size_t outputs_;
  std::vector<Run> runs_;
};

struct BlockSize {
  size_t images, rows, columns;
};

// A block's floats should stay in L2. But each block reads all the weights, and the edges of its
// input again.
BlockSize block_size(const ConvRequest& request, const Plan& whole) {
  const Filter& filter = request.filter;
  const auto &h = request.geometry.h, &w = request.geometry.w;
  const double pixel_bytes =
      sizeof(float) * filter.groups * (1.0 * filter.inputs * h.stride * w.stride + filter.outputs);
  const size_t weight_bytes =
      std::max(whole.weight_bytes, sizeof(float) * filter.groups * filter.outputs * filter.depth());
  const size_t grains = weight_bytes <= machine().l2_bytes / 2 ? 24
                        : whole.weight_bytes != 0              ? 48
                                                               : 384;
  const size_t pixels = std::max<size_t>(machine().l2_bytes / 2 / pixel_bytes,
                                         grains * whole.grain[0] * whole.grain[1]);
  const auto length = [](const Axis& axis, size_t wanted, size_t grain) {
    wanted = std::max(
        {wanted, 4 * (axis.extent() - std::min(axis.stride, axis.extent())) / axis.stride, grain});
    // Half as much again is better than a short block at the end.
    return round_up(
        Split(axis.output, std::max<size_t>((axis.output + wanted / 2) / wanted, 1)).largest(),
        grain);
  };
  const size_t columns =
      length(w, std::max<size_t>(pixels / length(h, 1, whole.grain[0]), 28), whole.grain[1]);
  const size_t rows = length(h, pixels / columns, whole.grain[0]);
  return {std::clamp<size_t>(pixels / h.output / w.output, 1, request.geometry.batch), rows,
          columns};
}

// Many blocks are shared out between the threads. A few are taken in turn, by all threads together.
class StagedPlan final : public Plan {
 public:
  StagedPlan(const ConvRequest& request, const Planner& planner)
      : Plan(request.tensors),
        filter_(request.filter),
        geometry_(request.geometry),
        narrowing_(request.narrowing),
        inputs_(filter_.groups * filter_.inputs),
        outputs_(filter_.groups * filter_.outputs),
        whole_(plan_floats(planner, request.desc, geometry_.batch, geometry_.h, geometry_.w)),
        size_(block_size(request, *whole_)),
        images_(Split::at_most(geometry_.batch, size_.images)),
        rows_(geometry_.h, size_.rows),
        columns_(geometry_.w, size_.columns),
        widener_(narrowing_.type, Type::f32),
        narrow_(narrowing_.kernel_from(Type::f32)) {
    algorithm = whole_->algorithm, kernel = whole_->kernel;
    weight_bytes = whole_->weight_bytes, multiply_adds = whole_->multiply_adds;
    threads = whole_->threads, threads_worth_waking = whole_->threads_worth_waking;
    in_turn_ = round_up(blocks(), threads) * 5 > blocks() * 6;

    tw_plan_desc desc = request.desc;
    desc.algorithm = algorithm.c_str();
    desc.max_threads = in_turn_ ? threads : 1;
    size_t input_floats = 0, output_floats = 0;
    for (const size_t images : {images_.largest(), images_[images_.parts() - 1].size()}) {
      for (const Axis& h : rows_.shapes) {
        for (const Axis& w : columns_.shapes) {
          const Plan& part = *parts_.emplace_back(plan_floats(planner, desc, images, h, w));
          input_floats = std::max(input_floats, element_count(part.tensors.input));
          output_floats = std::max(output_floats, element_count(part.tensors.output));
          part_scratch_ = std::max(part_scratch_, part.scratch_bytes);
        }
      }
      if (geometry_.batch % images_.parts() == 0) break;
    }
    input_ = reserve<float>(staging_bytes_, input_floats + kMaxLanes);
    output_ = reserve<float>(staging_bytes_, output_floats + kMaxLanes);
    scratch_bytes = part_scratch_;
    (in_turn_ ? shared_bytes : scratch_bytes) += staging_bytes_;
  }

  void run(const tw_buffers& buffers, const Workers& workers) const override {
    for (size_t block = 0; in_turn_ && block < blocks(); ++block)
      run_block(buffers, block, workers);
    if (in_turn_) return;
    workers.for_each(blocks(), [&](size_t block, std::byte* scratch) {
      run_block(buffers, block, Workers(nullptr, 1, scratch, staging_bytes_, part_scratch_));
    });
  }

 private:
  size_t blocks() const { return images_.parts() * rows_.size() * columns_.size(); }

  std::unique_ptr<Plan> plan_floats(const Planner& planner, const tw_plan_desc& desc, size_t images,
                                    const Axis& h, const Axis& w) const {
    const tw_layout input = resolve({TW_F32, 4, {images, h.input, w.input, inputs_}, {}}, "input");
    const tw_layout output =
        resolve({TW_F32, 4, {images, h.output, w.output, outputs_}, {}}, "output");
    const ImageStrides strides = ImageStrides::of(output);
    return planner({filter_,
                    {images, h, w, ImageStrides::of(input), strides, strides},
                    {input, output},
                    desc,
                    {Type::f32, kNoClamp}});
  }

  void run_block(const tw_buffers& buffers, size_t block, const Workers& workers) const {
    const Blocks::Block column = columns_[block % columns_.size()];
    const Blocks::Block row = rows_[block / columns_.size() % rows_.size()];
    const Range images = images_[block / columns_.size() / rows_.size()];
    const size_t shorter = images.size() != images_.largest() ? rows_.shapes.size() : 0;
    const Plan& part = *parts_[(shorter + row.shape) * columns_.shapes.size() + column.shape];
    const Axis &h = rows_.shapes[row.shape], &w = columns_.shapes[column.shape];
    const auto &input = geometry_.input, &output = geometry_.output, &residual = geometry_.residual;
    tw_buffers floats = TW_BUFFERS_INIT;
    floats.input = input_.in(workers.shared());
    floats.output = output_.in(workers.shared());

    // A short line spills into the next, so those are left to one task.
    const size_t pixel = inputs_ * sizeof(float), lines = images.size() * h.input;
    const Split tasks(lines, inputs_ < widener_.width() ? 1 : std::min(lines, threads));
    workers.for_each(tasks.parts(), [&](size_t task, std::byte*) {
      for (size_t i = tasks[task].begin; i < tasks[task].end; ++i) {
        widener_({input.at(buffers.input, images.begin + i / h.input, row.first_input + i % h.input,
                           column.first_input),
                  advance(input_.in(workers.shared()), i * w.input * pixel),
                  inputs_,
                  {w.input, input.pixel, pixel},
                  {},
                  filter_.input.zero_point});
      }
    });
    part.run(floats, workers);
    workers.for_each(images.size() * h.output, [&](size_t i, std::byte*) {
      const size_t n = images.begin + i / h.output, y = row.first_output + i % h.output;
      narrowing_.run(narrow_, 0,
                     {.src = output_.in(workers.shared()) + i * w.output * outputs_,
                      .dst = output.at(buffers.output, n, y, column.first_output),
                      .count = outputs_,
                      .inner = {w.output, outputs_ * sizeof(float), output.pixel},
                      .residual = buffers.residual != nullptr
                                      ? residual.at(buffers.residual, n, y, column.first_output)
                                      : nullptr,
                      .residual_inner = residual.pixel});
    });
  }

  const Filter& filter_;
  Geometry geometry_;
  Narrowing narrowing_;
  size_t inputs_, outputs_;      // channels, over all groups
  std::unique_ptr<Plan> whole_;  // never run: it chooses the algorithm
  BlockSize size_;
  Split images_;
  Blocks rows_, columns_;
  Widener widener_;
  const NarrowKernel& narrow_;
  std::vector<std::unique_ptr<Plan>> parts_;  // [count of images][shape of rows][shape of columns]
  bool in_turn_ = false;
  size_t staging_bytes_ = 0, part_scratch_ = 0;
  Slot<float> input_, output_;
};

}  // namespace

std::unique_ptr<Plan> plan_in_floats(const ConvRequest& request, const Planner& planner) {
  if (request.narrowing.type == Type::f32) return planner(request);
  // An empty output is never computed, so any plan serves.
  if (request.geometry.pixels() == 0)
    return planner(
        {request.filter, request.geometry, request.tensors, request.desc, {Type::f32, kNoClamp}});
  return std::make_unique<StagedPlan>(request, planner);
}

}  // namespace tw
