// The execution provider and its factory: the tables of functions that ONNX Runtime calls.
#include <fstream>

#include "integrations/onnxruntime/claims.h"
#include "integrations/onnxruntime/options.h"
#include "integrations/onnxruntime/partition.h"
#include "integrations/onnxruntime/roles.h"

namespace tw::ort {
namespace {

constexpr const char* kName = "TilewrightExecutionProvider";
constexpr const char* kVendor = "Tilewright";

// No failure is ORT_EP_FAIL, on which the host's Python package drops a provider for good.
template <class Body>
OrtStatus* to_status(Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const client::Error& error) {
    return Ort::GetApi().CreateStatus(
        error.status == TW_OUT_OF_MEMORY ? ORT_FAIL : ORT_INVALID_ARGUMENT, error.what());
  } catch (const Ort::Exception& error) {
    return Ort::GetApi().CreateStatus(error.GetOrtErrorCode(), error.what());
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, error.what());
  }
}

struct ComputeInfo : OrtNodeComputeInfo {
  ComputeInfo(const OrtGraph* graph, const OrtNode* fused, const Options& options)
      : OrtNodeComputeInfo{},
        partition(graph, Ort::ConstNode(fused), options.threads, options.precision) {
    ort_version_supported = ORT_API_VERSION;
    CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) -> OrtStatus* {
      *state = &static_cast<ComputeInfo*>(self)->partition;
      return nullptr;
    };
    Compute = [](OrtNodeComputeInfo*, void* state, OrtKernelContext* context) {
      return to_status([&] { static_cast<Partition*>(state)->run(Ort::KernelContext(context)); });
    };
    ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  }

  Partition partition;
};

class Provider : public OrtEp {
 public:
  explicit Provider(Ort::ConstSessionOptions options) : OrtEp{}, options_(options) {
    if (tw_isa() == nullptr) throw client::Error(TW_INVALID_ARGUMENT);
    ort_version_supported = ORT_API_VERSION;
    GetName = [](const OrtEp*) noexcept { return kName; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph,
                       OrtEpGraphSupportInfo* support) noexcept {
      return to_status([&] { static_cast<Provider*>(self)->offer(graph, support); });
    };
    Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count,
                 OrtNodeComputeInfo** infos, OrtNode**) noexcept {
      return to_status([&] {
        std::vector<std::unique_ptr<ComputeInfo>> compiled(count);
        for (size_t i = 0; i < count; ++i)
          compiled[i] = std::make_unique<ComputeInfo>(graphs[i], fused[i],
                                                      static_cast<Provider*>(self)->options_);
        for (size_t i = 0; i < count; ++i) infos[i] = compiled[i].release();
      });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** infos, size_t count) noexcept {
      for (size_t i = 0; i < count; ++i) delete static_cast<ComputeInfo*>(infos[i]);
    };
    GetPreferredDataLayout = [](OrtEp*, OrtEpDataLayout* layout) noexcept -> OrtStatus* {
      *layout = OrtEpDataLayout_NCHW;  // the graph chooses layouts itself
      return nullptr;
    };
    IsConcurrentRunSupported = [](OrtEp*, bool* supported) noexcept -> OrtStatus* {
      *supported = true;
      return nullptr;
    };
  }

 private:
  void offer(const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
    Model model(graph);
    assign_roles(model);
    Claims claims;
    if (options_.saves_model) {
      claims.reasons.assign(model.nodes.size(),
                            "the session saves its model, which cannot hold a partition");
    } else {
      claims = claim(model, options_, Ort::ConstGraph(graph).GetParentNode() != nullptr);
    }
    const OrtNodeFusionOptions fusion = {.ort_version_supported = ORT_API_VERSION,
                                         .drop_constant_initializers = true};
    for (const std::vector<const Node*>& partition : claims.partitions) {
      std::vector<const OrtNode*> handles(partition.size());
      std::ranges::transform(partition, handles.begin(), &Node::handle);
      Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, handles.data(),
                                                                          handles.size(), &fusion));
    }
    if (!options_.report.empty()) report(model, claims);
  }

  // Each field ends with a zero byte, which no name can hold.
  void report(const Model& model, const Claims& claims) {
    std::ofstream file(options_.report, std::ios::app | std::ios::binary);
    file << model.name << '\0' << model.nodes.size() << '\0';
    for (const Node& node : model.nodes) {
      // The host asks again after it expands a function, by when it has taken the nodes that were
      // left.
      std::string& reason = reported_[{model.name, Ort::ConstNode(node.handle).GetId()}];
      if (reason.empty() || node.provider.empty()) reason = claims.reasons[node.index];
      file << node.name << '\0' << node.op << '\0' << reason << '\0';
    }
    if (!file.flush())
      throw std::runtime_error("Tilewright cannot write its report to " + options_.report);
  }

  Options options_;
  std::map<std::pair<std::string, size_t>, std::string> reported_;  // reasons, by graph and node
};

OrtEpFactory make_factory() {
  OrtEpFactory factory = {};
  factory.ort_version_supported = ORT_API_VERSION;
  factory.GetName = [](const OrtEpFactory*) noexcept { return kName; };
  factory.GetVendor = [](const OrtEpFactory*) noexcept { return kVendor; };
  factory.GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
  factory.GetVersion = [](const OrtEpFactory*) noexcept { return tw_version(); };
  factory.GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* devices,
                                   size_t count, OrtEpDevice** supported, size_t most,
                                   size_t* found) noexcept -> OrtStatus* {
    *found = 0;
    for (size_t i = 0; i < count && most != 0; ++i) {
      if (Ort::ConstHardwareDevice(devices[i]).Type() != OrtHardwareDeviceType_CPU) continue;
      *found = 1;
      return Ort::GetEpApi().CreateEpDevice(self, devices[i], nullptr, nullptr, supported);
    }
    return nullptr;
  };
  factory.CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*,
                        const OrtKeyValuePairs* const*, size_t, const OrtSessionOptions* options,
                        const OrtLogger*, OrtEp** provider) noexcept {
    return to_status([&] {
      *provider = std::make_unique<Provider>(Ort::ConstSessionOptions(options)).release();
    });
  };
  factory.ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  // Tensors are in the host's own memory, but it calls these without checking for null.
  factory.CreateDataTransfer = [](OrtEpFactory*,
                                  OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
    *transfer = nullptr;
    return nullptr;
  };
  factory.IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  return factory;
}

}  // namespace
}  // namespace tw::ort

extern "C" TW_API OrtStatus* CreateEpFactories(const char*, const OrtApiBase* base,
                                               const OrtLogger*, OrtEpFactory** factories,
                                               size_t most, size_t* count) {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "Tilewright needs ONNX Runtime 1.24 or later");
  Ort::InitApi(api);
  static OrtEpFactory factory = tw::ort::make_factory();
  *count = std::min<size_t>(most, 1);
  if (most != 0) factories[0] = &factory;
  return nullptr;
}

extern "C" TW_API OrtStatus* ReleaseEpFactory(OrtEpFactory*) { return nullptr; }
