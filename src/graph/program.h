// A graph for one set of shapes, as operations on views of buffers, and the passes that make it.
//
// Until place_buffers, each byte of a buffer is written once. So an operation may move to any later
// place that is still before its readers.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "src/graph/graph.h"
#include "src/graph/view.h"
#include "src/operators/elementwise/expression.h"
#include "src/runtime/inplace_vector.h"
#include "src/schedule/schedule.h"

namespace tw {

struct Buffer {
  bool in_arena() const { return address.base == Address::Base::arena; }

  Address address;
  size_t bytes = 0;
  std::shared_ptr<const Constant> constant = nullptr;
};

// An operator, or else an expression, whose inputs all have its output's dimensions.
struct Part {
  std::shared_ptr<const Operator> op = nullptr;
  PlanOptions options = {};
  Expression expression = {};
  bool observes = false;  // as a Stage does
  bool rounds = false;    // whether its output's type was asked for
  std::vector<View> inputs, outputs;
};

// Parts that run as one chain. Each may read the output of the one before it.
struct Operation {
  using Views = InplaceVector<std::reference_wrapper<const View>, kMaxInputs>;

  bool is_expression() const { return parts.size() == 1 && !parts[0].op; }
  bool writes_only(const View& view) const {
    return outputs().size() == 1 && view == outputs()[kOutput];
  }
  bool is_previous(size_t part, const View& input) const {
    return part != 0 && input == parts[part - 1].outputs[kOutput];
  }
  // What it reads from other operations, in order.
  Views inputs() const;
  Views outputs() const;

  std::string name;
  std::vector<Part> parts;
};

struct Program {
  std::vector<Buffer> buffers;
  std::vector<Operation> operations;
};

// The stages of one part, whose sources count that part's own inputs. The part must outlive them.
std::vector<Stage> stages_of(const Part& part, bool chained);

// Appends the view unless it is there, and returns its place.
size_t index_in(std::vector<View>& views, const View& view);

// The first line of a view of a constant.
std::vector<float> constant_values(const Program& program, const View& view);

// The passes, in the order in which they run.

// Gives each value a view, and copies one only where a node cannot take it as it lies.
Program lower(const Graph& graph, std::span<const tw_layout> inputs,
              const std::vector<tw_layout>& shapes);

// Joins elementwise operations into expressions, and those into the operators before them.
void fuse(Program& program);

// A step of that: gives attention that is spelled out its operator.
void find_attention(Program& program);

// Joins layers into chains, where the tensor between them would not stay in cache. Returns the
// plans that it made to decide.
std::vector<std::unique_ptr<Plan>> chain_layers(Program& program);

// Gives the buffers between operations their places in an arena, and returns its size.
size_t place_buffers(Program& program);

}  // namespace tw
