// Ownership and exceptions over the C API, for the project's own C++ callers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "tilewright.h"

namespace tw::client {

struct Error : std::runtime_error {
  explicit Error(tw_status code) : std::runtime_error(tw_last_error()), status(code) {}

  tw_status status;
};

inline void check(tw_status status) {
  if (status != TW_OK) throw Error(status);
}

struct Destroy {
  void operator()(tw_operator* op) const { tw_operator_destroy(op); }
  void operator()(tw_plan* plan) const { tw_plan_destroy(plan); }
  void operator()(tw_thread_pool* pool) const { tw_thread_pool_destroy(pool); }
  void operator()(tw_graph* graph) const { tw_graph_destroy(graph); }
  void operator()(tw_graph_plan* plan) const { tw_graph_plan_destroy(plan); }
};

using Operator = std::unique_ptr<tw_operator, Destroy>;
using ThreadPool = std::unique_ptr<tw_thread_pool, Destroy>;

// Calls one of the API's constructors, such as create(tw_conv2d_create, &desc).
template <class Handle = tw_operator, class Constructor, class... Arguments>
std::unique_ptr<Handle, Destroy> create(Constructor constructor, Arguments... arguments) {
  Handle* handle = nullptr;
  check(constructor(arguments..., &handle));
  return std::unique_ptr<Handle, Destroy>(handle);
}

inline ThreadPool create_pool(size_t threads) {
  return create<tw_thread_pool>(tw_thread_pool_create, threads);
}

// A rank past the limit is kept, for the library to refuse.
inline tw_layout dense(tw_type type, const std::vector<size_t>& dims) {
  tw_layout layout = {type, static_cast<uint32_t>(dims.size()), {}, {}};
  std::copy_n(dims.begin(), std::min<size_t>(dims.size(), TW_MAX_RANK), layout.dims);
  return layout;
}

inline std::vector<size_t> shape(const tw_layout& layout) {
  return {layout.dims, layout.dims + layout.rank};
}

inline size_t element_count(const tw_layout& layout) {
  size_t count = 1;
  for (size_t i = 0; i < layout.rank; ++i) count *= layout.dims[i];
  return count;
}

inline size_t dense_bytes(const tw_layout& layout) {
  return element_count(layout) * tw_element_bytes(layout.type);
}

class Plan {
 public:
  Plan(const Operator& op, const tw_plan_desc& desc,
       decltype(tw_plan_create) constructor = tw_plan_create)
      : plan_(create<tw_plan>(constructor, op.get(), &desc)) {
    check(tw_plan_get_info(plan_.get(), &info_));
  }

  const tw_plan* get() const { return plan_.get(); }
  const tw_plan_info& info() const { return info_; }

  void run(const tw_buffers& buffers, void* workspace,
           const tw_executor* executor = nullptr) const {
    check(tw_plan_run(plan_.get(), &buffers, workspace, info_.workspace_bytes, executor));
  }

 private:
  std::unique_ptr<tw_plan, Destroy> plan_;
  tw_plan_info info_ = TW_PLAN_INFO_INIT;
};

inline tw_buffers buffers(const void* input, void* output, const void* residual = nullptr) {
  tw_buffers result = TW_BUFFERS_INIT;
  result.input = input;
  result.output = output;
  result.residual = residual;
  return result;
}

// Uninitialised bytes, aligned as the kernels like them.
class Bytes {
 public:
  explicit Bytes(size_t size = 0)
      : block_(std::make_unique_for_overwrite<std::byte[]>(size + kAlignment)), size_(size) {}

  size_t size() const { return size_; }
  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(block_.get() +
                                -reinterpret_cast<uintptr_t>(block_.get()) % kAlignment);
  }

 private:
  static constexpr size_t kAlignment = 64;

  std::unique_ptr<std::byte[]> block_;
  size_t size_;
};

// A dense matrix with its rows and columns exchanged.
inline Bytes transposed(const tw_layout& layout, const void* data) {
  const int32_t permutation[] = {1, 0};
  const tw_transpose_desc desc = {sizeof desc, permutation, 2};
  tw_plan_desc shapes = TW_PLAN_DESC_INIT;
  shapes.input = layout;
  const Plan plan(create(tw_transpose_create, &desc), shapes);
  Bytes result(dense_bytes(layout));
  plan.run(buffers(data, result.data()), Bytes(plan.info().workspace_bytes).data());
  return result;
}

}  // namespace tw::client
