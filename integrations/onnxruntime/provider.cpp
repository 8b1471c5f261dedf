#include "provider.hpp"

#include <set>

#include "kernels.hpp"
#include "memory.hpp"
#include "support.hpp"

namespace foveal::ort {
namespace {

class Provider : public OrtEp {
 public:
  Provider(const OrtSessionOptions& options, const OrtLogger* logger)
      : OrtEp{.ort_version_supported = api_version,
              .GetName = [](const OrtEp*) noexcept { return provider_name; },
              .GetCapability = claim_nodes,
              .CreateAllocator = create_allocator,
              .GetKernelRegistry = get_registry},
        logger_(logger),
        device_(open_device(options)),
        registry_(make_kernel_registry(device_)) {
    log(ORT_LOGGING_LEVEL_INFO, "runs on " + name_of(*device_), logger_);
  }

 private:
  static Provider& of(OrtEp* self) { return *static_cast<Provider*>(self); }

  static OrtStatus* ORT_API_CALL claim_nodes(OrtEp* self, const OrtGraph* graph,
                                             OrtEpGraphSupportInfo* claims) noexcept {
    return guarded([&] {
      for (const OrtNode* node : nodes_of(graph)) {
        if (of(self).takes(node)) check(ep_api().EpGraphSupportInfo_AddSingleNode(claims, node));
      }
    });
  }

  static OrtStatus* ORT_API_CALL create_allocator(OrtEp* self, const OrtMemoryInfo* /*info*/,
                                                  OrtAllocator** allocator) noexcept {
    return guarded([&] { *allocator = new_allocator(of(self).device_); });
  }

  static OrtStatus* ORT_API_CALL get_registry(OrtEp* self,
                                              const OrtKernelRegistry** registry) noexcept {
    *registry = of(self).registry_.get();
    return nullptr;
  }

  bool takes(const OrtNode* node) {
    const Operator* op = operator_of(node);
    if (op == nullptr) return false;
    const char* owner = get<const char*>(api().Node_GetEpName, node);
    if (owner != nullptr && *owner != '\0') return std::string_view(owner) == provider_name;
    try {
      const int version = get<int>(api().Node_GetSinceVersion, node);
      if (version < op->first_version || version > op->last_version)
        decline("version " + std::to_string(version));
      check_support(*op, Node(node), *device_);
      return true;
    } catch (const Error& reason) {
      warn_once(std::string("declines a node of ") + op->name + ": " + reason.what());
      return false;
    }
  }

  // A model repeats its layers, and ONNX Runtime asks about each more than once.
  void warn_once(const std::string& message) {
    if (warnings_.insert(message).second) log(ORT_LOGGING_LEVEL_WARNING, message, logger_);
  }

  const OrtLogger* logger_;
  SharedDevice device_;
  Owned<OrtKernelRegistry> registry_;
  std::set<std::string> warnings_;
};

}  // namespace

OrtEp* new_provider(const OrtSessionOptions& options, const OrtLogger* logger) {
  return new Provider(options, logger);
}

void delete_provider(OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); }

}  // namespace foveal::ort
