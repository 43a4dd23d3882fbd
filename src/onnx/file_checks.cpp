#include "onnx/file_checks.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace autotune::graph {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view magic;
  std::string_view what;
  std::string_view cure;
};

constexpr std::string_view kExportTorch = "load it in PyTorch and export it with torch.onnx.export";
constexpr std::string_view kUnpack = "unpack it first";
constexpr std::string_view kConvertTensorFlow = "convert it with tf2onnx";
constexpr std::string_view kPickle = "a Python pickle, such as a PyTorch checkpoint";

constexpr Signature kSignatures[] = {
    {0, "version https://git-lfs", "a Git LFS pointer", "run `git lfs pull` to fetch the model itself"},
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint", kExportTorch},
    {0, "\x80\x02", kPickle, kExportTorch},
    {0, "\x80\x03", kPickle, kExportTorch},
    {0, "\x80\x04", kPickle, kExportTorch},
    {0, "\x80\x05", kPickle, kExportTorch},
    {4, "\0\0\0\0{"sv, "a safetensors file, which holds weights but no graph", kExportTorch},
    {0, "GGUF", "a GGUF file", "export the original model to ONNX"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model", kConvertTensorFlow},
    {4, "TFL3", "a TensorFlow Lite model", kConvertTensorFlow},
    {4, "ORTM", "a model in ONNX Runtime's own format", "use the .onnx file that it was made from"},
    {0, "\x93NUMPY", "a NumPy array", "give the .onnx file"},
    {0, "\x1f\x8b", "a gzip archive", kUnpack},
    {0, "\x28\xb5\x2f\xfd", "a zstd archive", kUnpack},
    {257, "ustar", "a tar archive", kUnpack},
};

[[noreturn]] void refuse_as(std::string_view what, std::string_view cure) {
  throw InputError(fmt::format("this is not an ONNX model but {}", what), std::string(cure));
}

std::optional<uint64_t> take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<unsigned char>(bytes.front());
    bytes.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

// Walks the outermost fields, which in a model are all integers or blocks with a length.
[[noreturn]] void refuse_broken_model(std::string_view bytes) {
  constexpr uint64_t kInteger = 0;
  constexpr uint64_t kBlock = 2;
  constexpr uint64_t kGraphField = 7;
  const std::string cure = "download or export it again";
  const size_t size = bytes.size();
  bool has_graph = false;
  while (!bytes.empty()) {
    const uint64_t tag = take_varint(bytes).value_or(kInteger);
    if (tag % 8 != kInteger && tag % 8 != kBlock)
      throw InputError("the model is corrupt: it does not parse", cure);
    const std::optional<uint64_t> number = take_varint(bytes);
    if (!number) throw InputError(fmt::format("the model is truncated: it ends after {} bytes", size), cure);
    if (tag % 8 == kInteger) continue;
    if (*number > bytes.size()) {
      throw InputError(fmt::format("the model is truncated: it has {} bytes, and needs at least {} more",
                                   size, *number - bytes.size()),
                       cure);
    }
    has_graph |= tag / 8 == kGraphField;
    bytes.remove_prefix(*number);
  }
  throw InputError(has_graph ? "the model is corrupt: its graph does not parse"
                             : "the file has no graph: it is truncated, or not an ONNX model",
                   cure);
}

bool is_text(std::string_view bytes) {
  return std::ranges::none_of(bytes,
                              [](unsigned char c) { return c < ' ' && c != '\n' && c != '\r' && c != '\t'; });
}

bool leaves(const fs::path& relative) { return relative.empty() || *relative.begin() == ".."; }

}  // namespace

void refuse_non_model(std::string_view bytes) {
  if (bytes.empty()) throw InputError("the file is empty", "download or export the model again");
  for (const Signature& signature : kSignatures) {
    if (bytes.size() > signature.offset && bytes.substr(signature.offset).starts_with(signature.magic)) {
      refuse_as(signature.what, signature.cure);
    }
  }
  // Exporters write the IR version first.
  if (bytes.front() == '\x08') refuse_broken_model(bytes);
  const std::string start = lower_case(bytes.substr(0, 1024));
  if (start.find("<html") != std::string::npos || start.find("<!doctype html") != std::string::npos) {
    refuse_as("an HTML page", "download the raw file, not the page that shows it");
  }
  if (is_text(start)) refuse_as("a text file", "give the binary .onnx file");
  throw InputError("this is not an ONNX model, nor any format that we know", "export the model to ONNX");
}

std::optional<std::string> find_external_file(const std::string& model_path, const std::string& location) {
  const auto refuse = [&](std::string_view how) {
    throw InputError(fmt::format("its external data path '{}' leaves the model's folder{}", location, how),
                     "keep the weights beside the model, or in a folder below it");
  };
  const fs::path relative = fs::path(location).lexically_normal();
  if (location.empty() || location.find('\0') != std::string::npos) {
    throw InputError("its external data has no valid location");
  }
  if (relative.is_absolute() || leaves(relative)) refuse("");

  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model_path).parent_path(), error);
  const fs::path file = fs::canonical(folder / relative, error);
  if (error) return std::nullopt;
  // Download caches link both the model and its weights into one store, so the model's real folder counts
  // too.
  const fs::path real_folder = fs::canonical(model_path, error).parent_path();
  if (leaves(file.lexically_relative(folder)) && (error || file.parent_path() != real_folder)) {
    refuse(" through a symbolic link");
  }
  if (!fs::is_regular_file(file, error)) return std::nullopt;
  return file.string();
}

std::string read_part(const std::string& path, const struct stat& status, int64_t offset, int64_t length) {
  const Descriptor file = open_for_reading(path);
  std::string bytes(length, '\0');
  for (int64_t done = 0; done < length;) {
    const ssize_t count = pread(file.get(), bytes.data() + done, length - done, offset + done);
    if (count <= 0)
      throw InputError(
          fmt::format("{}: cannot read: {}", path, count < 0 ? errno_text() : "it is truncated"));
    done += count;
  }
  const auto version_of = [](const struct stat& of) {
    return std::tuple(of.st_dev, of.st_ino, of.st_size, of.st_mtim.tv_sec, of.st_mtim.tv_nsec);
  };
  if (version_of(status_of(file.get()).value()) != version_of(status))
    throw InputError(fmt::format("{}: it has changed while the model was read", path), "try again");
  return bytes;
}

}  // namespace autotune::graph
