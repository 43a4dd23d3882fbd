// ONNX Runtime's headers, and the way in which a failure reaches it.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <span>
#include <string>

#include "support/error.h"

namespace autotune::provider {

inline constexpr const char* kName = "AutotuneExecutionProvider";

// Around each function that ONNX Runtime calls. No status is ORT_EP_FAIL, on which its Python would silently
// open the model again without us.
OrtStatus* status_of_doing(const auto& work) noexcept {
  const OrtApi& api = Ort::GetApi();
  try {
    work();
    return nullptr;
  } catch (const Ort::Exception& error) {
    return api.CreateStatus(error.GetOrtErrorCode(), error.what());
  } catch (const Error& error) {
    const std::string text =
        std::string("autotune: ") + error.what() + (error.hint().empty() ? "" : "; " + error.hint());
    return api.CreateStatus(error.status() == kExitBadInput ? ORT_INVALID_ARGUMENT : ORT_FAIL, text.c_str());
  } catch (const std::exception& error) {
    return api.CreateStatus(ORT_FAIL, error.what());
  }
}

inline void check(const Ort::Status& status) {
  if (!status.IsOK()) throw Ort::Exception(status.GetErrorMessage(), status.GetErrorCode());
}

// It lasts as long as the tensor.
inline std::span<const int64_t> shape_of(const OrtValue* tensor) {
  ONNXTensorElementDataType type{};
  const int64_t* extents = nullptr;
  size_t rank = 0;
  Ort::ThrowOnError(Ort::GetApi().GetTensorElementTypeAndShapeDataReference(tensor, &type, &extents, &rank));
  return {extents, rank};
}

inline std::string_view bytes_of(Ort::ConstValue tensor) {
  return {static_cast<const char*>(tensor.GetTensorRawData()), tensor.GetTensorSizeInBytes()};
}

}  // namespace autotune::provider
