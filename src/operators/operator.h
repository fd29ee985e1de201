// What every operator and plan provides, and the checks that several share.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "src/runtime/workers.h"
#include "tilewright.h"
#include "ukernels/kernel.h"

namespace tw {

struct Tensors {
  tw_layout input, output;
  std::optional<tw_layout> residual = std::nullopt;  // if the operator takes one
  std::optional<tw_layout> indices = std::nullopt;
  std::optional<tw_layout> right = std::nullopt;
};

class Plan {
 public:
  explicit Plan(const Tensors& layouts) : tensors(layouts) {}
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;
  virtual ~Plan() = default;

  // The buffers have been checked, and the output is not empty.
  virtual void run(const tw_buffers& buffers, const Workers& workers) const = 0;

  // Sets the thread counts from the estimated cost.
  void use_threads(double slots, size_t max_threads);

  Tensors tensors;
  size_t threads = 1;
  size_t threads_worth_waking = 1;
  size_t scratch_bytes = 0;  // for each thread
  size_t shared_bytes = 0;   // of workspace that all threads see
  std::string algorithm = "direct";
  const char* kernel = "";
  size_t weight_bytes = 0;
  double multiply_adds = 0;
  std::array<size_t, 2> grain = {1,
                                 1};  // the rows and columns of an image that it computes together
};

class Operator {
 public:
  Operator() = default;
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;
  virtual ~Operator() = default;

  // desc.input is resolved, and desc.algorithm is not null. The operator outlives the plan.
  virtual std::unique_ptr<Plan> plan(const tw_plan_desc& desc) const = 0;
  virtual bool takes_right() const { return false; }
};

// Costs are counted in slots: the time of one vector multiply-add at the peak rate. Other rates in
// those units vary far less between CPUs than they do in seconds.

inline constexpr double kMemoryBytesPerSlot = 5.3;

// The slots that moving these bytes takes, from the level of cache that they fit in.
double streaming_slots(double bytes);

Clamp check_clamp(const tw_clamp& clamp);

// For operators that have only one algorithm.
void require_direct(const tw_plan_desc& desc);

}  // namespace tw
