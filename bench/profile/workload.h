// A layer made ready to run, on seeded weights and input.
#pragma once

#include <string>

#include "bench/profile/layer.h"
#include "client/client.h"

namespace tw::bench {

struct Settings {
  size_t threads = 1;
  std::string algorithm = "auto";
  bool warm = false;
};

class Workload {
 public:
  Workload(const Layer& layer, const Settings& settings);

  void run(const tw_executor* executor) const { plan_.run(buffers_, workspace_.data(), executor); }

  // The largest difference from the direct algorithm on one thread, over the largest output.
  double difference_from_direct(const tw_executor* executor) const;

  // Brings the input into cache, where the layer before would have left it.
  void touch_input() const;

  const tw_plan_info& info() const { return plan_.info(); }
  double setup_seconds() const { return setup_seconds_; }
  size_t input_bytes() const { return input_.size(); }
  size_t bytes() const;  // of the tensors and the caller's weights
  uint64_t direct_multiply_adds() const;

 private:
  client::Plan make_plan(const Layer& layer, const Settings& settings);

  client::Bytes weights_;  // kept only if each run takes them
  size_t weight_bytes_ = 0, depth_ = 0;
  double setup_seconds_ = 0;  // to create and plan
  tw_plan_desc desc_ = TW_PLAN_DESC_INIT;
  client::Operator op_;
  client::Plan plan_;
  client::Bytes input_, residual_, output_, workspace_;
  tw_buffers buffers_;
};

}  // namespace tw::bench
