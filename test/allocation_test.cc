// Fails each allocation in turn. It replaces operator new, and so is a program of its own.
#include <cstdlib>
#include <cstring>
#include <new>

#include "test/support/conv_case.h"

namespace {

// Counted only inside the library's calls, on one thread.
bool counting = false;
long until_failure = -1, made = 0, live = 0;

void* allocate(size_t bytes) noexcept {
  if (counting && until_failure-- == 0) return nullptr;
  if (counting) ++made, ++live;
  return std::malloc(bytes);
}

void release(void* block) noexcept {
  if (counting && block != nullptr) --live;
  std::free(block);
}

}  // namespace

void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return allocate(bytes); }
void* operator new(size_t bytes) {
  if (void* block = allocate(bytes)) return block;
  throw std::bad_alloc();
}
void operator delete(void* block) noexcept { release(block); }
void operator delete(void* block, size_t) noexcept { release(block); }

namespace tw::test {
namespace {

// `use` makes something, sets `made` to 0, runs it if it can and destroys it.
void fail_each_allocation(const std::function<tw_status()>& use) {
  for (long failure = 0;; ++failure) {
    until_failure = failure;
    counting = true;
    const tw_status status = use();
    counting = false;

    ASSERT_EQ(live, 0) << "after failing allocation " << failure;
    ASSERT_EQ(made, 0) << "a run allocated";
    if (until_failure >= 0) {
      EXPECT_EQ(status, TW_OK) << tw_last_error();
      EXPECT_GT(failure, 1);
      return;
    }
    ASSERT_EQ(status, TW_OUT_OF_MEMORY);
    ASSERT_NE(std::strstr(tw_last_error(), "out of memory"), nullptr) << tw_last_error();
  }
}

template <class Desc>
void test_allocations(tw_status (*create)(const Desc*, tw_operator**), const Desc& desc,
                      const Shape& shape, const char* algorithm = nullptr, tw_type type = TW_F32) {
  tw_plan_desc layout = plan_desc(type, shape);
  layout.algorithm = algorithm;
  const Tensor input(type, shape, {}, random_values(type, product(shape)));
  const client::Bytes output(1 << 20), workspace(1 << 20);
  const tw_buffers buffers = client::buffers(input.data(), output.data());
  fail_each_allocation([&] {
    tw_operator* op = nullptr;
    tw_plan* plan = nullptr;
    tw_status status = create(&desc, &op);
    if (status == TW_OK) status = tw_plan_create(op, &layout, &plan);
    EXPECT_EQ(plan != nullptr, status == TW_OK);
    made = 0;
    if (status == TW_OK)
      status = tw_plan_run(plan, &buffers, workspace.data(), workspace.size(), nullptr);
    tw_operator_destroy(op);
    tw_plan_destroy(plan);
    return status;
  });
}

TEST(Allocation, Convolution) {
  const std::vector<float> weights(size_t{16} * 16 * 9, 1);
  tw_conv2d_desc desc = TW_CONV2D_DESC_INIT;
  desc.window.kernel[0] = desc.window.kernel[1] = 3;
  desc.input_channels = desc.output_channels = 16;
  desc.weights = weights.data();
  const float scale = 1;
  desc.arithmetic.weight_scales = &scale;
  desc.arithmetic.weight_scale_count = 1;
  for (const tw_type type : {TW_F32, TW_F16, TW_S8}) {
    desc.arithmetic.type = desc.arithmetic.weight_type = type;
    desc.groups = 1;
    test_allocations(tw_conv2d_create, desc, {1, 9, 9, 16}, "direct", type);
    test_allocations(tw_conv2d_create, desc, {1, 9, 9, 16}, "winograd", type);
    desc.groups = 8;
    test_allocations(tw_conv2d_create, desc, {1, 9, 9, 16}, nullptr, type);
  }
}

TEST(Allocation, Products) {
  const std::vector<float> weights(size_t{2} * 20 * 30, 1);
  tw_matmul_desc matmul = TW_MATMUL_DESC_INIT;
  matmul.right = weights.data();
  matmul.right_layout = client::dense(TW_F32, {2, 20, 30});
  test_allocations(tw_matmul_create, matmul, {2, 9, 20});
  test_allocations(tw_fully_connected_create,
                   {sizeof(tw_fully_connected_desc), 20, 30, weights.data(), nullptr, TW_CLAMP_INIT,
                    TW_ARITHMETIC_INIT},
                   {9, 20});
}

TEST(Allocation, OtherOperators) {
  const int32_t axis = 1;
  tw_reduce_desc reduce = TW_REDUCE_DESC_INIT;
  reduce.axes = &axis;
  reduce.axis_count = 1;
  test_allocations(tw_reduce_create, reduce, {3, 5000, 7});
  test_allocations(tw_pack_create,
                   tw_pack_desc{sizeof(tw_pack_desc), {TW_RHS, 8, 4, 2, true, false, false}, 1},
                   {30, 70});
  const int32_t permutation[] = {2, 0, 1};
  test_allocations(tw_transpose_create, {sizeof(tw_transpose_desc), permutation, 3}, {9, 20, 5});
  test_allocations(tw_depth_to_space_create, tw_depth_to_space_desc TW_DEPTH_TO_SPACE_DESC_INIT,
                   {1, 9, 9, 12});
  test_allocations(tw_average_pool2d_create, tw_average_pool2d_desc TW_AVERAGE_POOL2D_DESC_INIT,
                   {1, 4, 4, 3});
  test_allocations(tw_max_pool2d_create, tw_max_pool2d_desc TW_MAX_POOL2D_DESC_INIT, {1, 4, 4, 3});
  test_allocations(tw_winograd_input_create, tw_winograd_input_desc TW_WINOGRAD_INPUT_DESC_INIT,
                   {1, 4, 4, 3});
}

TEST(Allocation, Graph) {
  const std::vector<float> ones(size_t{8} * 8 * 9, 1);
  tw_conv2d_desc conv = TW_CONV2D_DESC_INIT;
  conv.window.kernel[0] = conv.window.kernel[1] = 3;
  conv.input_channels = conv.output_channels = 8;
  conv.weights = ones.data();
  tw_elementwise_desc silu = TW_ELEMENTWISE_DESC_INIT;
  silu.function = TW_SILU;
  const tw_batch_norm_desc norm = {sizeof norm, 8,       ones.data(), ones.data(),
                                   nullptr,     nullptr, 1,           -1};
  const Tensor input(TW_F32, {1, 9, 9, 8}, {}, gaussian(size_t{9} * 9 * 8));
  const client::Bytes output(1 << 20), workspace(1 << 20);
  const void* source = input.data();
  void* target = output.data();
  const tw_graph_plan_desc layouts = {sizeof layouts, &input.layout(), 1, 1};
  const tw_graph_run_desc buffers = {sizeof buffers,   &source,          1,       &target, 1,
                                     workspace.data(), workspace.size(), nullptr, nullptr, nullptr};

  fail_each_allocation([&] {
    tw_graph* graph = nullptr;
    tw_graph_plan* plan = nullptr;
    tw_operator* ops[2] = {};
    tw_value x[2] = {};
    const auto apply = [&](const tw_operator* op) {
      const tw_node_desc node = {
          sizeof node, "a name that is too long for a short string", op, x, 1, nullptr, SIZE_MAX,
          TW_FULL};
      return tw_graph_add_node(graph, &node, x);
    };
    tw_status status = TW_OK;
    const auto ok = [&](tw_status result) { return (status = result) == TW_OK; };
    const bool planned =
        ok(tw_conv2d_create(&conv, &ops[0])) && ok(tw_elementwise_create(&silu, &ops[1])) &&
        ok(tw_graph_create(&graph)) && ok(tw_graph_add_input(graph, "x", TW_F32, x)) &&
        ok(apply(ops[0])) && ok(tw_graph_add_batch_norm(graph, "norm", x[0], &norm, x)) &&
        ok(apply(ops[1])) && ok(tw_graph_add_slice(graph, "slice", x[0], 3, 0, 4, 2, &x[1])) &&
        ok(tw_graph_add_concat(graph, "concat", x, 2, 3, x)) &&
        ok(tw_graph_add_output(graph, x[0])) && ok(tw_graph_plan_create(graph, &layouts, &plan));
    made = 0;
    if (planned) status = tw_graph_run(plan, &buffers);
    std::ranges::for_each(ops, tw_operator_destroy);
    tw_graph_destroy(graph);
    tw_graph_plan_destroy(plan);
    return status;
  });
}

}  // namespace
}  // namespace tw::test
