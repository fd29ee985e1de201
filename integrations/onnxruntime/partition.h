// A group of claimed nodes, compiled: what ONNX Runtime calls as one node.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <memory>
#include <mutex>
#include <vector>

#include "integrations/onnxruntime/claims.h"

namespace tw::ort {

// What the partitions of a session share.
class Resources {
 public:
  Resources(size_t thread_count, bool threads_spin)
      : threads(thread_count), spinning(threads_spin) {}

  // A block for each run in progress, which is kept for the next.
  client::Bytes take(size_t bytes);
  void give_back(client::Bytes block);

  const size_t threads;
  const bool spinning;

 private:
  std::mutex mutex_;
  std::vector<client::Bytes> blocks_;
};

class Partition {
 public:
  Partition(const OrtGraph* nodes, Ort::ConstNode fused, Resources& resources);

  // Threads may call this at once.
  void run(Ort::KernelContext context);

 private:
  // Tensors are numbered: the inputs, the constants, and then each stage's result.
  struct Stage {
    Emit emit;
    std::vector<size_t> inputs;
  };
  struct Constant {
    tw_type type;
    Shape shape;
    client::Bytes data;
  };
  struct Planned {
    std::vector<Integers> input_shapes, output_shapes;
    Program program;
  };

  std::shared_ptr<const Planned> plan(const std::vector<Integers>& shapes) const;
  std::shared_ptr<const Planned> find_plan(const std::vector<Integers>& shapes);

  Resources& resources_;
  std::vector<tw_type> input_types_;
  std::vector<Constant> constants_;
  std::vector<Stage> stages_;
  std::vector<size_t> outputs_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<const Planned>> plans_;  // the last used first
};

}  // namespace tw::ort
