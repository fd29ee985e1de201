#include "src/schedule/schedule.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cassert>
#include <new>

#include "src/dispatch/machine.h"
#include "src/runtime/float_mode.h"
#include "src/schedule/chain.h"
#include "src/schedule/spin.h"

namespace tw {
namespace {

using std::chrono::microseconds;

// Waking a thread costs this many times what starting a spinning one does.
constexpr double kWakingFactor = 16;

// Fetching a step's input from other cores costs so much that it stays shared with this many times
// less work.
constexpr double kFetchingFactor = 8;

// These lie in the workspace, each on a cache line of its own.
struct Progress {
  alignas(kCacheLine) std::atomic<uint32_t> step = 0;
  alignas(kCacheLine) std::atomic<size_t> finished_tasks = 0;
};

// One thread's share of every step in turn. It holds a step's number beside the count of its tasks
// that have been claimed, so it never has to be reset, and a late claim cannot reach a later step.
struct alignas(kCacheLine) Share {
  // The next of `count` tasks, or `count` if there is none.
  size_t claim(uint32_t step, size_t count) {
    const uint64_t first = uint64_t{step} << 32;
    for (uint64_t seen = claimed.load(std::memory_order_relaxed);;) {
      const uint64_t next = std::max(seen, first);
      if (next - first >= count) return count;
      if (claimed.compare_exchange_weak(seen, next + 1, std::memory_order_relaxed))
        return next - first;
    }
  }

  std::atomic<uint64_t> claimed = 0;
};

}  // namespace

class Schedule::SharedRun {
 public:
  SharedRun(const Schedule& schedule, const RunMemory& memory, size_t threads,
            Cancellation cancellation)
      : schedule_(schedule),
        memory_(memory),
        threads_(threads),
        cancellation_(cancellation),
        progress_(new (schedule.scratch_of(schedule.threads_, memory)) Progress),
        shares_(reinterpret_cast<Share*>(progress_ + 1)) {
    std::uninitialized_default_construct_n(shares_, threads);
    std::fegetenv(&callers_mode_);
  }

  bool cancelled() const { return cancelled_; }

  // Executors give no thread id, so each item that they run owns a scratch area.
  void work(size_t item) {
    const ScopedFloatMode mode(&callers_mode_);
    const std::vector<Step>& steps = schedule_.steps_;
    for (uint32_t index = 0;
         (index = progress_->step.load(std::memory_order_acquire)) < steps.size();) {
      const Step& step = steps[index];
      const size_t owners = std::min({step.threads, threads_, step.tasks()});
      // A small step is left to its owners, unless they seem to be missing and others wait for it.
      constexpr microseconds kOwnersTime{10};
      if (item >= owners && index + 1 == steps.size()) return;
      if (item >= owners && spin_until([&] { return has_ended(index); }, kOwnersTime)) continue;
      const size_t done = claim_tasks(item, index, owners);
      if (index + 1 == steps.size()) return;
      if (done != 0 &&
          progress_->finished_tasks.fetch_add(done, std::memory_order_acq_rel) + done ==
              steps[index + 1].tasks_before) {
        end_step(index);
      } else {
        wait_for_end(index, item);
      }
    }
  }

 private:
  bool has_ended(uint32_t index) const {
    return progress_->step.load(std::memory_order_relaxed) != index;
  }

  size_t claim_tasks(size_t item, uint32_t index, size_t owners) {
    const Step& step = schedule_.steps_[index];
    const Split split(step.tasks(), owners);
    std::byte* scratch = schedule_.scratch_of(item, memory_);
    size_t done = 0;
    for (size_t i = 0; i < owners; ++i) {
      const size_t owner = (item + i) % owners;
      const Range tasks = split[owner];
      for (size_t task = 0; (task = shares_[owner].claim(index, tasks.size())) < tasks.size();
           ++done)
        schedule_.run_part(step, step.grid[tasks.begin + task], memory_, scratch);
    }
    return done;
  }

  void end_step(uint32_t index) {
    cancelled_ = cancellation_.requested();
    progress_->step.store(cancelled_ ? UINT32_MAX : index + 1);
    progress_->step.notify_all();
  }

  // The task that is awaited may need this thread's CPU, so it offers that, and at last sleeps. The
  // first item is usually the caller, whom a busy process should not get to displace so cheaply.
  void wait_for_end(uint32_t index, size_t item) const {
    constexpr microseconds kTurn{20};
    constexpr size_t kTurns = 15;
    for (size_t turn = 0; turn < kTurns; ++turn) {
      if (spin_until([&] { return has_ended(index); }, kTurn)) return;
      if (item != 0) sched_yield();
    }
    progress_->step.wait(index);
  }

  const Schedule& schedule_;
  const RunMemory memory_;
  const size_t threads_;
  const Cancellation cancellation_;
  Progress* const progress_;
  Share* const shares_;
  std::fenv_t callers_mode_;
  alignas(kCacheLine) bool cancelled_ = false;
};

Schedule::Schedule(size_t max_threads, size_t arena_bytes)
    : max_threads_(max_threads), arena_bytes_(round_up(arena_bytes, kCacheLine)) {
  if (max_threads < 1 || max_threads > TW_MAX_THREADS)
    invalid("max_threads is %zu: it must be 1 to %d", max_threads, TW_MAX_THREADS);
}

void Schedule::add(const std::string& name, std::span<const Stage> stages,
                   const std::vector<Address>& inputs, const std::vector<Address>& outputs) {
  std::vector<std::unique_ptr<Plan>> plans;
  for (const Stage& stage : stages) plans.push_back(stage.plan(stage.tensors));
  if (plans.size() > 1 && std::ranges::all_of(plans, &Plan::computes_boxes))
    return add(name, chain(stages, std::move(plans)), inputs, outputs);
  for (size_t i = 0; i < stages.size(); ++i) {
    assert(i == 0 || stages[i].in_place);
    std::vector<Address> own;
    for (const size_t source : stages[i].sources)
      own.push_back(source == Stage::kPrevious ? outputs[kOutput] : inputs[source]);
    add(name, std::move(plans[i]), own, outputs);
  }
}

void Schedule::add(const std::string& name, const std::shared_ptr<const Plan>& plan,
                   const std::vector<Address>& inputs, const std::vector<Address>& outputs) {
  const auto threads_for = [](double slots, size_t most) {
    return static_cast<size_t>(std::clamp<double>(slots / machine().slots_per_thread, 1, most));
  };
  const size_t before = steps_.empty() ? 1 : steps_.back().threads;
  const size_t wanted = std::max(threads_for(plan->cost.slots, max_threads_),
                                 threads_for(kFetchingFactor * plan->cost.slots, before));
  const TaskGrid grid(*plan, wanted);
  const size_t threads = std::min(wanted, grid.tasks());
  const auto add_part = [&](Step::Part part) {
    const size_t tasks_before =
        steps_.empty() ? 0 : steps_.back().tasks_before + steps_.back().tasks();
    steps_.push_back({name, plan, part, inputs, outputs, threads, grid, tasks_before});
  };
  if (plan->prepares) add_part(Step::Part::prepare);
  add_part(Step::Part::compute);
  if (plan->finishes) add_part(Step::Part::finish);

  threads_ = std::max(threads_, threads);
  if (threads > 1) shared_slots_ += plan->cost.slots;
  threads_worth_waking_ = threads_for(shared_slots_ / kWakingFactor, threads_);
  weight_bytes_ += plan->facts.weight_bytes;
  shared_bytes_ = std::max(shared_bytes_, plan->shared_bytes);
  scratch_bytes_ = std::max(scratch_bytes_, plan->scratch_bytes);
}

// A core prefetches past the end of its scratch, and would take lines that the next is writing.
size_t Schedule::scratch_stride() const {
  constexpr size_t kGap = 4096;
  return threads_ > 1 && scratch_bytes_ != 0 ? scratch_bytes_ + kGap : scratch_bytes_;
}

size_t Schedule::workspace_bytes() const {
  const size_t bytes = arena_bytes_ + shared_bytes_ +
                       checked_product({threads_, scratch_stride()}, "the workspace") +
                       (threads_ > 1 ? sizeof(Progress) + threads_ * sizeof(Share) : 0);
  return bytes != 0 ? bytes + kCacheLine : 0;  // with room to align it
}

std::byte* Schedule::scratch_of(size_t thread, const RunMemory& memory) const {
  return advance(align_up(static_cast<std::byte*>(memory.workspace), kCacheLine),
                 arena_bytes_ + shared_bytes_ + thread * scratch_stride());
}

void Schedule::run_part(const Step& step, const Region& region, const RunMemory& memory,
                        std::byte* scratch) const {
  std::byte* const arena = align_up(static_cast<std::byte*>(memory.workspace), kCacheLine);
  const auto locate = [&](const Address& address) {
    using Base = Address::Base;
    const void* base = address.base == Base::input    ? memory.inputs[address.index]
                       : address.base == Base::output ? memory.outputs[address.index]
                       : address.base == Base::arena  ? static_cast<void*>(arena)
                                                      : nullptr;
    return advance(const_cast<void*>(base), address.offset);
  };
  Buffers buffers;
  std::ranges::transform(step.inputs, buffers.inputs, locate);
  std::ranges::transform(step.outputs, buffers.outputs, locate);
  buffers.shared = advance(arena, arena_bytes_);
  switch (step.part) {
    case Step::Part::prepare:
      return step.plan->prepare(buffers);
    case Step::Part::compute:
      return step.plan->compute(buffers, region, scratch);
    case Step::Part::finish:
      return step.plan->finish(buffers, scratch);
  }
}

void Schedule::run_task(const Step& step, size_t task, const RunMemory& memory) const {
  run_part(step, step.grid[task], memory, scratch_of(0, memory));
}

size_t Schedule::usable_threads(const tw_executor* executor) const {
  if (executor == nullptr) return 1;
  non_null(executor->parallel_for, "executor->parallel_for");
  if (executor->concurrency == 0) invalid("executor->concurrency is 0");
  const bool awake =
      threads_ > 1 && executor->awake != nullptr && executor->awake(executor->context);
  return std::min(awake ? threads_ : threads_worth_waking_, executor->concurrency);
}

bool Schedule::run(const RunMemory& memory, const tw_executor* executor,
                   Cancellation cancellation) const {
  const size_t threads = usable_threads(executor);
  if (threads == 1) {
    for (const Step& step : steps_) {
      if (cancellation.requested()) return false;
      run_part(step, step.plan->extents.all(), memory, scratch_of(0, memory));
    }
    return true;
  }
  if (cancellation.requested()) return false;
  SharedRun run(*this, memory, threads, cancellation);
  const tw_task work = [](void* self, size_t item) { static_cast<SharedRun*>(self)->work(item); };
  executor->parallel_for(executor->context, work, &run, threads);
  return !run.cancelled();
}

}  // namespace tw
