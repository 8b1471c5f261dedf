#include "ort.hpp"

#include <atomic>
#include <new>

namespace foveal::ort {
namespace {

std::atomic<const OrtApi*> connected_api;
std::atomic<const OrtLogger*> environment_logger;

// Never ORT_EP_FAIL, which ONNX Runtime's Python answers by running the model without the plugin.
OrtErrorCode code_of(foveal_status status) {
  switch (status) {
    case FOVEAL_ERROR_INVALID_ARGUMENT: return ORT_INVALID_ARGUMENT;
    case FOVEAL_ERROR_UNSUPPORTED: return ORT_NOT_IMPLEMENTED;
    default: return ORT_FAIL;
  }
}

}  // namespace

bool connect(const OrtApiBase& base, const OrtLogger* default_logger) {
  const OrtApi* found = base.GetApi(api_version);
  if (found == nullptr) return false;
  connected_api = found;
  environment_logger = default_logger;
  return true;
}

const OrtApi& api() { return *connected_api; }
const OrtEpApi& ep_api() { return *api().GetEpApi(); }

void check(OrtStatus* status) {
  if (status == nullptr) return;
  const Owned<OrtStatus> owned(status, api().ReleaseStatus);
  const bool is_argument = api().GetErrorCode(status) == ORT_INVALID_ARGUMENT;
  throw Error(is_argument ? FOVEAL_ERROR_INVALID_ARGUMENT : FOVEAL_ERROR_INTERNAL,
              api().GetErrorMessage(status));
}

void refuse_argument(const std::string& message) {
  throw Error(FOVEAL_ERROR_INVALID_ARGUMENT, message);
}

void log(OrtLoggingLevel level, const std::string& message, const OrtLogger* logger) {
  check(api().Logger_LogMessage(logger != nullptr ? logger : environment_logger.load(), level,
                                message.c_str(), ORT_TSTR("foveal"), 0, provider_name));
}

OrtStatus* status_of_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return api().CreateStatus(code_of(error.status()), error.what());
  } catch (const std::bad_alloc&) {
    return api().CreateStatus(ORT_FAIL, "the host is out of memory");
  } catch (const std::exception& error) {
    return api().CreateStatus(ORT_FAIL, error.what());
  } catch (...) {
    return api().CreateStatus(ORT_FAIL, "an unknown exception");
  }
}

}  // namespace foveal::ort
