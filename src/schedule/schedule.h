// A list of steps, and the one place that shares them out between threads.
//
// A step is a plan, cut into tasks. A run enters the executor once, and each of its items then
// claims tasks: first those of its own share of a step, whose data it wrote in the step before, and
// then what the others have left. A step starts when all the tasks of the one before have ended.
// Nobody waits for a thread, only for tasks that have begun, so items may run in any order or in
// turn.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "src/operators/operator.h"
#include "src/schedule/task_grid.h"
#include "tilewright.h"

namespace tw {

// Where an operand lies, given a run's buffers.
struct Address {
  enum class Base : uint8_t { absolute, input, output, arena };

  Base base = Base::absolute;
  size_t index = 0;  // of the input or output
  size_t offset = 0;
};

struct RunMemory {
  const void* const* inputs;
  void* const* outputs;
  void* workspace;
};

// Asked after each step.
struct Cancellation {
  bool requested() const { return ask != nullptr && ask(context); }

  bool (*ask)(void* context) = nullptr;
  void* context = nullptr;
};

struct Step {
  enum class Part : uint8_t { prepare, compute, finish };

  size_t tasks() const { return part == Part::compute ? grid.tasks() : 1; }

  std::string name;
  std::shared_ptr<const Plan> plan;
  Part part;
  std::vector<Address> inputs, outputs;
  size_t threads;
  TaskGrid grid;
  size_t tasks_before = 0;  // in the earlier steps
};

class Schedule {
 public:
  // The workspace starts with an arena for the tensors between steps.
  Schedule(size_t max_threads, size_t arena_bytes);

  // Plans the stages, and adds them as one chain if they can be that.
  void add(const std::string& name, std::span<const Stage> stages,
           const std::vector<Address>& inputs, const std::vector<Address>& outputs);

  const std::vector<Step>& steps() const { return steps_; }
  size_t threads() const { return threads_; }
  size_t workspace_bytes() const;
  size_t weight_bytes() const { return weight_bytes_; }

  // The executor may be null. Returns false if the run was cancelled.
  bool run(const RunMemory& memory, const tw_executor* executor,
           Cancellation cancellation = {}) const;

  // For profilers.
  void run_task(const Step& step, size_t task, const RunMemory& memory) const;

 private:
  class SharedRun;

  void add(const std::string& name, const std::shared_ptr<const Plan>& plan,
           const std::vector<Address>& inputs, const std::vector<Address>& outputs);
  size_t usable_threads(const tw_executor* executor) const;
  size_t scratch_stride() const;
  // The workspace is [arena][shared][scratch of each thread][progress].
  std::byte* scratch_of(size_t thread, const RunMemory& memory) const;
  void run_part(const Step& step, const Region& region, const RunMemory& memory,
                std::byte* scratch) const;

  size_t max_threads_, arena_bytes_;
  std::vector<Step> steps_;
  size_t threads_ = 1, threads_worth_waking_ = 1;
  double shared_slots_ = 0;  // of the steps that have several threads
  size_t shared_bytes_ = 0, scratch_bytes_ = 0, weight_bytes_ = 0;
};

}  // namespace tw
