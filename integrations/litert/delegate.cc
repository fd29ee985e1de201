// The entry points that LiteRT loads, and the choice of the nodes to take.
#include <charconv>
#include <mutex>
#include <set>
#include <string_view>

#include "integrations/litert/partition.h"
#include "integrations/litert/translator.h"

namespace tw::litert {
namespace {

// What the interpreters that use one delegate share.
class Settings {
 public:
  void set(std::string_view key, std::string_view value) {
    if (key == "precision") {
      if (value != "full" && value != "fast")
        throw std::invalid_argument("precision must be full or fast");
      precision = value == "fast" ? TW_FAST : TW_FULL;
    } else if (key == "threads") {
      const char* const end = value.data() + value.size();
      if (std::from_chars(value.data(), end, threads_).ptr != end || threads_ < 1 ||
          threads_ > TW_MAX_THREADS)
        throw std::invalid_argument("threads must be 1 to " + std::to_string(TW_MAX_THREADS));
    } else {
      throw std::invalid_argument("the options are threads and precision");
    }
  }

  std::shared_ptr<tw_thread_pool> pool(const Context& context) {
    const size_t count = threads_ != 0 ? threads_ : std::clamp(context.threads, 1, TW_MAX_THREADS);
    const std::lock_guard lock(mutex_);
    std::shared_ptr<tw_thread_pool>& pool = pools_[count];
    if (!pool) pool = client::create_pool(count);
    return pool;
  }

  tw_precision precision = TW_FULL;

 private:
  size_t threads_ = 0;  // 0 leaves it to each interpreter
  std::mutex mutex_;
  std::map<size_t, std::shared_ptr<tw_thread_pool>> pools_;
};

struct OwnDelegate : Delegate {
  std::shared_ptr<Settings> settings = std::make_shared<Settings>();
};

struct KernelState {
  std::shared_ptr<Settings> settings;
  Partition partition;
};

// The host makes its kernels while it replaces nodes, but passes them nothing of the caller's.
struct Claiming {
  Builder builder() { return {model, packed, settings->precision}; }

  std::shared_ptr<Settings> settings;
  Model model;
  PackedOperators packed = {};
};
thread_local Claiming* current_claiming = nullptr;

// No exception may reach the host.
Status reporting(Context* context, const auto& work) {
  try {
    work();
    return Status::ok;
  } catch (const std::exception& error) {
    context->report(context, "Tilewright: %s", error.what());
    return Status::error;
  }
}

bool is_supported(Claiming& claiming, const Node& node) {
  try {
    Builder trial = claiming.builder();
    translate(trial, node);
    return true;
  } catch (const Refusal&) {
    return false;
  } catch (const client::Error& error) {
    if (error.status == TW_OUT_OF_MEMORY) throw;
    return false;
  }
}

// As an IntList. A node that makes a constant is taken, and never run, unless the host needs that.
std::vector<int32_t> nodes_to_take(Claiming& claiming) {
  const Model& model = claiming.model;
  std::vector<int32_t> taken;
  std::set<int32_t> host_reads;
  for (size_t i = model.nodes().size(); i-- > 0;) {
    const Node& node = model.nodes()[i];
    const bool makes_constant = node.outputs.size() == 1 && model.is_constant(node.outputs[0]);
    if (makes_constant ? !host_reads.contains(node.outputs[0]) && !model.is_output(node.outputs[0])
                       : is_supported(claiming, node)) {
      taken.push_back(node.index);
    } else {
      host_reads.insert(node.inputs.begin(), node.inputs.end());
    }
  }
  taken.push_back(static_cast<int32_t>(taken.size()));
  std::ranges::reverse(taken);
  return taken;
}

KernelState& state_of(const HostNode* node) {
  if (node->state == nullptr) throw std::runtime_error("a partition could not be built");
  return *static_cast<KernelState*>(node->state);
}

Kernel partition_kernel() {
  Kernel kernel = {};
  kernel.code = Kernel::kDelegate, kernel.name = "Tilewright", kernel.version = 1;
  kernel.init = [](Context* context, const Subset* subset, size_t) {
    void* state = nullptr;
    reporting(context, [&] {
      state = new KernelState{current_claiming->settings, {current_claiming->builder(), *subset}};
    });
    return state;
  };
  kernel.free = [](Context*, void* state) { delete static_cast<KernelState*>(state); };
  kernel.prepare = [](Context* context, HostNode* node) {
    return reporting(context, [&] {
      state_of(node).partition.prepare(context, state_of(node).settings->pool(*context));
    });
  };
  kernel.run = [](Context* context, HostNode* node) {
    return reporting(context, [&] { state_of(node).partition.run(context); });
  };
  return kernel;
}

Status take_nodes(Context* context, Delegate* delegate) {
  return reporting(context, [&] {
    Claiming claiming = {static_cast<OwnDelegate*>(delegate)->settings, Model(context)};
    const std::vector<int32_t> nodes = nodes_to_take(claiming);
    current_claiming = &claiming;
    const Status status = context->replace(
        context, partition_kernel(), reinterpret_cast<const IntList*>(nodes.data()), delegate);
    current_claiming = nullptr;
    if (status != Status::ok) throw std::runtime_error("the host did not replace its nodes");
  });
}

}  // namespace

extern "C" [[gnu::visibility("default")]] Delegate* tflite_plugin_create_delegate(
    const char* const* keys, const char* const* values, size_t count, void (*report)(const char*)) {
  try {
    auto delegate = std::make_unique<OwnDelegate>();
    delegate->prepare = take_nodes, delegate->flags = Delegate::kTakesAnyShapes;
    for (size_t i = 0; i < count; ++i) delegate->settings->set(keys[i], values[i]);
    return delegate.release();
  } catch (const std::exception& error) {
    if (report != nullptr) report(error.what());
    return nullptr;
  }
}

extern "C" [[gnu::visibility("default")]] void tflite_plugin_destroy_delegate(Delegate* delegate) {
  delete static_cast<OwnDelegate*>(delegate);
}

}  // namespace tw::litert
