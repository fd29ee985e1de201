// A group of claimed nodes, compiled: what ONNX Runtime calls as one node.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <vector>

#include "client/graph.h"

namespace tw::ort {

// The session's intra-op threads.
struct Threads {
  size_t count;
  bool spinning;
};

class Partition {
 public:
  Partition(const OrtGraph* nodes, Ort::ConstNode fused, Threads threads, tw_precision precision);

  // Threads may call this at once.
  void run(Ort::KernelContext context) const;

 private:
  // Each of the graph's inputs, among the fused node's.
  struct Input {
    size_t index;
    tw_type type;
    size_t lengths;  // as Builder::Input has them
  };

  Threads threads_;
  Ort::MemoryInfo memory_ = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  std::vector<Input> inputs_;
  client::Graph graph_;
};

}  // namespace tw::ort
