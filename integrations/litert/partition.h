// Some of the host's nodes, which run as one graph.
#pragma once

#include "integrations/litert/builder.h"

namespace tw::litert {

class Partition {
 public:
  Partition(Builder builder, const Subset& subset);

  // Plans for the inputs' shapes, and gives the outputs theirs.
  void prepare(Context* context, std::shared_ptr<tw_thread_pool> pool);
  void run(Context* context);

 private:
  client::Graph graph_;
  std::vector<int32_t> inputs_, outputs_;
  std::shared_ptr<tw_thread_pool> pool_;
  std::optional<client::GraphPlan> plan_;
  client::Bytes workspace_;
  std::vector<const void*> input_data_;
  std::vector<void*> output_data_;
};

}  // namespace tw::litert
