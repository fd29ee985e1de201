// Joins a layer to the one before it, so that the tensor between them exists only a band of rows at
// a time: expand, depthwise and project; a convolution and its pool; a scale and the layer after
// it.
//
// That spares writing the tensor to memory and reading it back. In return each band passes over all
// the chain's weights, and the rows under two threads' windows are computed by both. So a chain
// pays where the tensor is too large for the cache, and the weights are small enough to stay there.
//
// A chain may also end by observing its output, for statistics that would otherwise read it again.
#include <algorithm>

#include "src/dispatch/machine.h"
#include "src/graph/dataflow.h"
#include "src/operators/cost.h"
#include "src/operators/norm/row_moments.h"
#include "src/operators/reduce/row_means.h"
#include "src/operators/tensor.h"
#include "src/schedule/chain.h"

namespace tw {
namespace {

// What decides whether an operation can be part of a chain, and gains by it.
struct Candidate {
  size_t links = 0;  // 0 until it has been planned
  bool computes_boxes = true, reads_windows = false;
  bool spans_images = false;  // as the slices of a volume may, where a buffer holds only one
  bool overlaps = false;      // whether its windows do
  bool coarse = false;        // whether it computes Winograd's tiles, which are costly to repeat
  double band_slots = 0;      // to read its weights once more
};

class LayerChainer {
 public:
  explicit LayerChainer(Program& program)
      : program_(program), flow_(program), candidates_(program.operations.size()) {}

  std::vector<std::unique_ptr<Plan>> run() {
    for (size_t i = 0; i < candidates_.size(); ++i) {
      if (program_.operations[i].parts[0].op && !observe_source(i)) join_source(i);
    }
    drop_empty_operations(program_);
    return std::move(plans_);
  }

 private:
  static bool stays_in_cache(const View& view) {
    return element_count(view.layout) * element_bytes(view.layout.type) <= machine().l2_bytes;
  }

  // A norm's moments, and the rows' part of a mean, are taken by the chain that writes their input.
  bool observe_source(size_t index) {
    const Part& first = program_.operations[index].parts[0];
    const View watched = first.inputs[kInput];
    const bool averages = first.op->averages_images() && watched.layout.rank == 4 &&
                          watched.layout.type == TW_F32 && watched.layout.dims[1] > 1;
    if ((!averages && dynamic_cast<const RowMoments*>(first.op.get()) == nullptr) ||
        stays_in_cache(watched))
      return false;
    const std::optional<size_t> source = flow_.source(watched);
    if (!source || !program_.operations[*source].writes_only(watched) ||
        !candidate(*source).computes_boxes)
      return false;

    Operation writer = program_.operations[*source], reader = program_.operations[index];
    writer.name += " + " + reader.name;
    Part observer = first;
    if (averages) {
      observer = {.op = std::make_shared<RowMeans>(), .inputs = {watched}, .outputs = {}};
      const tw_layout means = observer.op->infer({&watched.layout, 1})[0];
      observer.outputs =
          reader.parts[0].inputs = {View(flow_.add_buffer(span_bytes(means)), means)};
    } else {
      reader = {};
    }
    observer.observes = true;
    writer.parts.push_back(std::move(observer));
    flow_.replace(index, std::move(reader));
    flow_.replace(*source, std::move(writer));
    return true;
  }

  void join_source(size_t index) {
    const Operation& reader = program_.operations[index];

    const View& between = reader.parts[0].inputs[kInput];
    const std::optional<size_t> source = flow_.private_source(between);
    if (!source || stays_in_cache(between) || !is_dense(between.layout)) return;
    const Operation& writer = program_.operations[*source];
    if (!writer.writes_only(between) ||
        writer.inputs().size() + reader.inputs().size() + kResidual > kMaxInputs)
      return;

    const Candidate first = candidate(*source), second = candidate(index);
    const double band_slots = first.band_slots + second.band_slots;
    if (!first.computes_boxes || !second.computes_boxes || !second.reads_windows ||
        first.spans_images || first.links + second.links > kMaxLinks ||
        (second.overlaps && (first.coarse || second.coarse)) ||
        band_slots > rereading_slots(machine().l2_bytes / 2.0))
      return;
    std::vector<Part> parts = writer.parts;
    parts.insert(parts.end(), reader.parts.begin(), reader.parts.end());
    flow_.merge(*source, index, std::move(parts));
    Candidate& both = candidates_[index] = first;
    both.links += second.links, both.coarse |= second.coarse, both.band_slots = band_slots;
  }

  Candidate candidate(size_t index) {
    Candidate& known = candidates_[index];
    if (known.links != 0) return known;
    const Operation& operation = program_.operations[index];
    in_context("node", operation.name, [&] {
      for (const Part& part : operation.parts) {
        for (const Stage& stage : stages_of(part, true))
          add(*plans_.emplace_back(stage.plan(stage.tensors)), known);
      }
    });
    return known;
  }

  // A stage that works in place counts as a link too, which errs towards shorter chains.
  static void add(const Plan& plan, Candidate& to) {
    if (to.links++ == 0) to.reads_windows = plan.reads_windows;
    to.computes_boxes &=
        plan.computes_boxes && !plan.prepares && !plan.finishes && plan.shared_bytes == 0;
    to.overlaps |=
        plan.down.extent() > plan.down.stride || plan.across.extent() > plan.across.stride;
    to.spans_images |= plan.grain.images > 1;
    to.coarse |= plan.computes_tiles;
    to.band_slots += plan.cost.block_slots;
  }

  Program& program_;
  Dataflow flow_;
  std::vector<Candidate> candidates_;  // of each operation
  std::vector<std::unique_ptr<Plan>> plans_;
};

}  // namespace

std::vector<std::unique_ptr<Plan>> chain_layers(Program& program) {
  return LayerChainer(program).run();
}

}  // namespace tw
