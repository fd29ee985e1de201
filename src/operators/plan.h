// An algorithm, fixed for one set of layouts, that computes any region of its work on one thread.
//
// A plan knows nothing of threads. It says where its work may be cut, and what cutting costs, and
// src/schedule does the rest. Output bits must not depend on the cuts.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "src/operators/region.h"
#include "src/operators/window.h"
#include "tilewright.h"

namespace tw {

// Places in the lists of operands. Elementwise operators use the inputs in order, however many.
inline constexpr size_t kInput = 0, kRight = 1, kResidual = 2, kMaxInputs = 12;
inline constexpr size_t kOutput = 0, kIndices = 1, kObserved = 1, kMaxOutputs = 2;

// Every stride is filled in. An operand that is left out has TW_TYPE_NONE, or is past the end.
struct Tensors {
  const tw_layout& input() const { return inputs[kInput]; }
  const tw_layout& output() const { return outputs[kOutput]; }
  bool has(size_t index) const {
    return index < inputs.size() && inputs[index].type != TW_TYPE_NONE;
  }

  std::vector<tw_layout> inputs, outputs;
};

// The first element of each operand. In a chain only the region's own elements may exist. The
// residual may be null even if it was planned for.
struct Buffers {
  const void* inputs[kMaxInputs];
  void* outputs[kMaxOutputs];
  std::byte* shared;  // workspace that all regions see
};

// In slots: the time of one vector multiply-add at the peak rate. Other rates in those units vary
// far less between CPUs than they do in seconds.
struct Cost {
  double slots = 0;
  // The pixels are computed in this many blocks, each of which takes `block_slots` to read the
  // weights. Cutting the pixels more finely than that makes more blocks.
  double blocks = 1, block_slots = 0;
  // Each part of the channels reads or transforms the whole input again.
  double input_slots = 0;
};

// What tw_plan_info reports.
struct PlanFacts {
  std::string algorithm = "direct";
  const char* kernel = "";
  size_t weight_bytes = 0;
  double multiply_adds = 0;
};

class Plan {
 public:
  // Its work is the output, which is not empty, and may at first be cut between any two pixels.
  explicit Plan(Tensors layouts)
      : tensors(std::move(layouts)),
        extents(Extents::of(tensors.output())),
        grain{.channels = extents.channels},
        down{.input = extents.rows, .output = extents.rows},
        across{.input = extents.columns, .output = extents.columns} {}
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  virtual ~Plan() = default;

  // A region starts and ends at multiples of the grain, or at the extents.
  virtual void compute(const Buffers& buffers, const Region& region, std::byte* scratch) const = 0;

  // Work for one thread before all the regions and after them, if the flags below ask for it.
  virtual void prepare(const Buffers&) const {}
  virtual void finish(const Buffers&, std::byte* /*scratch*/) const {}

  Tensors tensors;
  Extents extents, grain;
  // Whether regions are boxes of the output, so that the plan can be chained.
  bool computes_boxes = true;
  // Whether a box needs just the pixels of the first input that are under these windows, so that a
  // chain can give it those alone.
  bool reads_windows = false;
  Axis down, across;
  // As a follower in a chain: whether it cannot take the channels in the parts that the head's
  // grain gives.
  bool needs_whole_pixels = false;
  bool computes_tiles = false;  // Winograd's, which are costly to repeat
  bool prepares = false, finishes = false;
  Cost cost;
  size_t scratch_bytes = 0;  // for each thread
  size_t shared_bytes = 0;
  PlanFacts facts;

 protected:
  const void* residual(const Buffers& buffers) const {
    return tensors.has(kResidual) ? buffers.inputs[kResidual] : nullptr;
  }

  // For work that is a list of items of the plan's own, which a region's rows then count.
  void use_items(size_t count) {
    computes_boxes = false;
    extents = {.rows = count};
    grain = {};
  }
};

}  // namespace tw
