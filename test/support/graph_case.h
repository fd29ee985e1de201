// A graph that works out each node's exact result as the node is added.
#pragma once

#include <deque>

#include "client/graph.h"
#include "test/support/array.h"
#include "test/support/conv_case.h"

namespace tw::test {

// A value of the graph, and what it should hold.
struct Known : Array {
  tw_value id = 0;
};

class GraphCase {
 public:
  explicit GraphCase(tw_type type = TW_F32) : type_(type) {}

  Known input(const Shape& shape, const Shape& gaps = {});
  Known input_of(const Array& array, const Shape& gaps = {});
  Known constant(const Shape& shape) {
    return constant_of({shape, random_values(type_, product(shape))});
  }
  Known constant_of(const Array& array);
  Known number(double value) { return constant_of({{}, {value}}); }
  void output(const Known& x);

  Known function(tw_function which, const std::vector<Known>& inputs, float alpha = 0,
                 float beta = 0);
  // With random weights and bias. `layer` gives the window, groups, output channels and clamp.
  Known conv(const Known& x, ConvCase layer);
  // Keeps the image's size.
  Known conv(const Known& x, size_t kernel, size_t outputs, size_t groups = 1);
  Known fully_connected(const Known& x, size_t outputs);
  Known matmul(const Known& left, const Known& right);
  Known batch_norm(const Known& x, int32_t axis = -1);
  Known pool(const Known& x, tw_reduction kind, const tw_window& window);
  Known reduce(const Known& x, tw_reduction kind, const std::vector<int32_t>& axes, bool keep_dims);
  Known transpose(const Known& x, const std::vector<int32_t>& permutation);
  Known reshape(const Known& x, const Shape& shape);
  Known slice(const Known& x, size_t axis, size_t start, size_t length, size_t step = 1);
  std::vector<Known> split(const Known& x, size_t axis, const Shape& lengths);
  Known concat(const std::vector<Known>& parts, size_t axis);
  // Any other node, whose exact result the test knows.
  Known apply(const std::string& kind, const client::Operator& op, const std::vector<Known>& inputs,
              Array exact);

  client::Graph& graph() { return graph_; }
  client::GraphPlan plan(size_t threads = 1) const;
  // Each step's nodes, which are named for their kinds.
  std::vector<std::string> steps() const;
  // Every node so far, for the message of a failure.
  const std::string& listing() const { return listing_; }

  // Runs on one thread and on several. The outputs must be identical, and within `tolerance` times
  // the largest magnitude of any value.
  void check(double tolerance) const;
  void check() const { check(type_ == TW_F32 ? 5e-5 : 1e-2); }

 private:
  Known known(const std::string& kind, const std::vector<Known>& inputs, tw_value id, Array exact);
  std::vector<Values> run(size_t threads) const;

  tw_type type_;
  client::Graph graph_;
  std::deque<Tensor> inputs_;
  std::vector<Array> outputs_;
  double largest_ = 0;
  std::string listing_;
};

}  // namespace tw::test
