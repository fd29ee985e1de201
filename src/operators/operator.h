// What every operator provides: its shapes, and plans for them.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "src/operators/epilogue.h"
#include "src/operators/plan.h"
#include "tilewright.h"

namespace tw {

struct PlanOptions {
  std::string algorithm = "auto";
  bool warm_weights = false;
  size_t max_weight_bytes = SIZE_MAX;
  bool fast = false;  // the precision
  // What a graph has fused into the operator, which applies it after its own bias and clamp.
  ChannelEpilogue fused = {};
};

// A plan that is yet to be made, as one of a chain. The chain chooses the strides between them.
struct Stage {
  static constexpr size_t kPrevious = SIZE_MAX;

  Tensors tensors;
  // For each input, its place among those of the whole chain, or kPrevious.
  std::vector<size_t> sources;
  std::function<std::unique_ptr<Plan>(const Tensors&)> plan;
  // Whether it overwrites the previous stage's output, which then needs no buffer.
  bool in_place = false;
  // Whether it only reads that output, and writes the chain's second one. Its regions are its
  // input's.
  bool observes = false;
};

// How much of an epilogue an operator can take over, on floats. Unless that is none, an expression
// may follow it in place, on 8-bit values too.
enum class Fusion : uint8_t { none, clamp, all };

class Operator {
 public:
  Operator() = default;
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;
  virtual ~Operator() = default;

  // The inputs that it needs, which are the first of the list.
  virtual size_t arity() const { return 1; }
  // How many more it may be given.
  virtual size_t optional_inputs() const { return 0; }
  virtual size_t output_count() const { return 1; }
  virtual bool takes_residual() const { return false; }
  // Whether the output may be an input of the same layout.
  virtual bool works_in_place() const { return false; }
  virtual Fusion fusion() const { return Fusion::none; }
  // Whether a planar image is better taken as an image of one channel for each plane, than moved to
  // NHWC.
  virtual bool runs_on_planes(const tw_layout& /*image*/) const { return false; }
  // For an operator whose one output has its input's rank: the same operator for tensors whose axis
  // i is this one's order[i]. With that, a graph runs it on an input as it lies. Null if there is
  // none.
  virtual std::shared_ptr<const Operator> reordered(std::span<const size_t> /*order*/) const {
    return nullptr;
  }
  // Whether it takes the mean of each channel of an NHWC image of any size.
  virtual bool averages_images() const { return false; }
  // The factors by which it repeats each pixel of this input down and across, if that is all it
  // does.
  virtual std::optional<std::array<size_t, 2>> upsampling(const tw_layout& /*input*/) const {
    return std::nullopt;
  }
  // One operator that upsamples this input so and then does what this one does, if that is faster.
  virtual std::shared_ptr<const Operator> after_upsampling(std::array<size_t, 2> /*factors*/,
                                                           const tw_layout& /*input*/) const {
    return nullptr;
  }
  // Whether it transposes each of two inputs, if it only multiplies them.
  virtual std::optional<std::array<bool, 2>> plain_product() const { return std::nullopt; }
  virtual bool is_softmax_of_rows(const tw_layout& /*input*/) const { return false; }
  // Whether it reads an input with these strides where it is. All take those that the API allows.
  virtual bool reads(const tw_layout& input) const;

  // Checks the inputs' types and shapes, and gives the outputs'. A stride that is set is a default.
  virtual std::vector<tw_layout> infer(std::span<const tw_layout> inputs) const = 0;

  // The tensors are as inferred, and the output is not empty. The operator outlives the plan.
  virtual std::unique_ptr<Plan> plan(const Tensors& tensors, const PlanOptions& options) const = 0;

  // The plan alone, unless its tensors must be converted on their way in and out.
  virtual std::vector<Stage> stages(const Tensors& tensors, const PlanOptions& options) const;
};

// For operators that have only one algorithm.
void require_direct(const PlanOptions& options);

}  // namespace tw
