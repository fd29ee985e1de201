// A graph whose values are numbers. graph.py gives it its interface.
#include "client/graph.h"

#include <atomic>

#include "python/bindings/arguments.h"
#include "python/bindings/operator.h"

namespace tw::python {
namespace {

using namespace nb::literals;

struct Cancellation {
  std::atomic<bool> requested = false;
};

class Graph : public ParksAtExit {
 public:
  explicit Graph(tw_precision precision) : graph_(precision) {}

  // The graph, for a change. The GIL does not guard it while another thread plans.
  client::Graph* operator->() {
    if (planners_ != 0)
      throw std::runtime_error("the graph cannot change while another thread plans it");
    return &graph_;
  }

  client::GraphPlan plan(const std::vector<Array>& inputs, size_t threads) {
    std::vector<tw_layout> layouts;
    layouts.reserve(inputs.size());
    for (const Array& input : inputs) layouts.push_back(input.layout);
    const Counted planner(planners_);
    return without_gil([&] { return client::GraphPlan(graph_, layouts, threads); });
  }

  nb::list call(const nb::sequence& arrays, nb::handle out, std::optional<int64_t> threads,
                Cancellation* cancellation) {
    const std::vector<Array> inputs = read_inputs(arrays);
    const size_t count = thread_choice.count(threads);
    const client::GraphPlan planned = plan(inputs, count);
    const std::span<const tw_layout> layouts = planned.outputs();
    if (!out.is_none() && nb::len(out) != layouts.size())
      value_error("out has {} arrays: the graph has {} outputs", nb::len(out), layouts.size());

    nb::list results;
    std::vector<Array> given;
    std::vector<void*> outputs(layouts.size());
    for (size_t i = 0; i < layouts.size(); ++i) {
      results.append(out.is_none() ? allocate(layouts[i], dtype_of(layouts[i].type), outputs[i])
                                   : nb::object(out[i]));
      if (out.is_none()) continue;
      const Array& array = given.emplace_back(writable_view(results[i], "out"));
      if (!array.dense || array.layout.type != layouts[i].type ||
          client::shape(array.layout) != client::shape(layouts[i]))
        value_error("out must be dense, with the type of output {} and its shape, {}", i,
                    client::shape(layouts[i]));
      outputs[i] = const_cast<void*>(array.array.data());
    }
    std::vector<const void*> data(inputs.size());
    std::ranges::transform(inputs, data.begin(),
                           [](const Array& input) { return input.array.data(); });
    const tw_executor* executor = planned.info().threads > 1 ? executor_for(count) : nullptr;
    const auto cancelled = [](void* flag) {
      return flag != nullptr && static_cast<Cancellation*>(flag)->requested.load();
    };
    without_gil([&] {
      planned.run(data, outputs, workspace(planned.info().workspace_bytes), executor, cancelled,
                  cancellation);
    });
    return results;
  }

  static std::vector<Array> read_inputs(const nb::sequence& arrays) {
    std::vector<Array> inputs;
    for (const nb::handle array : arrays) inputs.push_back(view_or_copy(array, "an input"));
    return inputs;
  }

  ThreadChoice thread_choice;

 private:
  struct Counted {
    explicit Counted(size_t& counter) : count(++counter) {}
    Counted(const Counted&) = delete;
    Counted& operator=(const Counted&) = delete;
    ~Counted() { --count; }

    size_t& count;
  };

  client::Graph graph_;
  size_t planners_ = 0;
};

tw_value add_batch_norm(Graph& graph, const std::string& name, tw_value x, nb::handle mean,
                        nb::handle variance, nb::handle scale, nb::handle bias, float epsilon,
                        int32_t axis) {
  std::vector<Array> arrays;
  const auto read = [&](nb::handle object, const char* what) {
    const Array& array = arrays.emplace_back(
        dense_array(real_numbers(object, what).attr("astype")("float32"), what));
    if (array.layout.rank != 1 || array.layout.dims[0] != arrays[0].layout.dims[0])
      value_error("{} has shape {}: it must have one value for each channel", what,
                  client::shape(array.layout));
    return static_cast<const float*>(array.array.data());
  };
  tw_batch_norm_desc desc = TW_BATCH_NORM_DESC_INIT;
  desc.mean = read(mean, "mean");
  desc.variance = read(variance, "variance");
  if (!scale.is_none()) desc.scale = read(scale, "scale");
  if (!bias.is_none()) desc.bias = read(bias, "bias");
  desc.channels = arrays[0].layout.dims[0], desc.epsilon = epsilon, desc.axis = axis;
  return graph->batch_norm(name, x, desc);
}

void bind_plans(nb::module_& module) {
  struct Step {
    std::string name, algorithm, kernel;
    size_t threads, weight_bytes;
    double multiply_adds;
  };
  nb::class_<Step>(module, "Step", "What is left of some of a graph's nodes after fusing.")
      .def_ro("name", &Step::name)
      .def_ro("algorithm", &Step::algorithm)
      .def_ro("kernel", &Step::kernel)
      .def_ro("threads", &Step::threads)
      .def_ro("weight_bytes", &Step::weight_bytes)
      .def_ro("multiply_adds", &Step::multiply_adds)
      .def("__repr__", [](const Step& step) {
        return "<Step " + step.name + ": " + step.algorithm + ", " + step.kernel + ">";
      });

  using client::GraphPlan;
  nb::class_<GraphPlan>(module, "GraphPlan", "How a graph will run on one set of shapes.")
      .def_prop_ro(
          "output_shapes",
          [](const GraphPlan& plan) {
            nb::list shapes;
            for (const tw_layout& output : plan.outputs())
              shapes.append(nb::tuple(nb::cast(client::shape(output))));
            return shapes;
          },
          nb::sig("def output_shapes(self) -> list[tuple[int, ...]]"))
      .def_prop_ro("workspace_bytes",
                   [](const GraphPlan& plan) { return plan.info().workspace_bytes; })
      .def_prop_ro("threads", [](const GraphPlan& plan) { return plan.info().threads; })
      .def_prop_ro("steps", [](const GraphPlan& plan) {
        std::vector<Step> steps;
        for (const tw_step_info& step : plan.steps()) {
          steps.push_back({step.name, step.algorithm, step.kernel, step.threads, step.weight_bytes,
                           step.multiply_adds});
        }
        return steps;
      });
}

}  // namespace

void bind_graph(nb::module_& module) {
  bind_plans(module);
  nb::class_<Cancellation>(module, "Cancellation", "Lets one thread end another's run of a graph.")
      .def(nb::init<>())
      .def(
          "cancel", [](Cancellation& self) { self.requested = true; },
          "Runs that were given this raise Cancelled before their next step.");

  using Name = const std::string&;
  using client::Values;
  nb::class_<Graph>(module, "_Graph")
      .def("__init__",
           [](Graph* self, Name precision) { new (self) Graph(to_precision(precision)); })
      .def("input",
           [](Graph& graph, Name name, nb::handle dtype) {
             const tw_type type = to_type(dtype, "dtype");
             return graph->input(name, type);
           })
      .def("constant",
           [](Graph& graph, nb::handle object) {
             const Array array = view_or_copy(object, "a constant");
             return graph->constant(array.layout, array.array.data());
           })
      .def("output", [](Graph& graph, tw_value value) { graph->output(value); })
      .def("apply",
           [](Graph& graph, Name name, const Operator& op, const Values& inputs) {
             const tw_value first = graph->apply(name, op.handle(), inputs, op.algorithm.c_str(),
                                                 op.options.max_weight_bytes, op.options.precision);
             return op.gives_indices ? Values{first, first + 1} : Values{first};
           })
      .def("batch_norm", add_batch_norm, "name"_a, "x"_a, "mean"_a, "variance"_a, "scale"_a.none(),
           "bias"_a.none(), "epsilon"_a, "axis"_a)
      .def("reshape",
           [](Graph& graph, Name name, tw_value x, const std::vector<int64_t>& dims) {
             return graph->reshape(name, x, dims);
           })
      .def("slice",
           [](Graph& graph, Name name, tw_value x, int32_t axis, int64_t start, int64_t stop,
              int64_t step) { return graph->slice(name, x, axis, start, stop, step); })
      .def("split",
           [](Graph& graph, Name name, tw_value x, int32_t axis, const Sizes& parts) {
             const auto* given = std::get_if<1>(&parts);
             std::vector<size_t> lengths(given != nullptr ? given->size() : 0);
             read_sizes(parts, lengths, "a length");
             const size_t count =
                 given != nullptr
                     ? lengths.size()
                     : to_size(std::min<int64_t>(std::get<0>(parts), TW_MAX_VALUES + 1), "parts");
             return graph->split(name, x, axis, count, given != nullptr ? lengths.data() : nullptr);
           })
      .def("concat", [](Graph& graph, Name name, const Values& inputs,
                        int32_t axis) { return graph->concat(name, inputs, axis); })
      .def(
          "plan",
          [](Graph& graph, const nb::sequence& arrays, std::optional<int64_t> threads) {
            return graph.plan(Graph::read_inputs(arrays), graph.thread_choice.count(threads));
          },
          "inputs"_a, "threads"_a.none(),
          nb::sig("def plan(self, inputs: tuple[object, ...], threads: int | None) -> GraphPlan"))
      .def("call", &Graph::call, "inputs"_a, "out"_a.none(), "threads"_a.none(),
           "cancellation"_a.none(),
           nb::sig("def call(self, inputs: tuple[object, ...], out: object, threads: int | None, "
                   "cancellation: Cancellation | None) -> list[object]"));
}

}  // namespace tw::python
