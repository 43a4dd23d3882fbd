#include "support/npy.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <utility>

#include "support/error.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kPreambleBytes = 12;  // the magic, the version and the longer kind of length
constexpr size_t kMaxHeaderBytes = 1 << 20;
constexpr size_t kMaxRank = 32;

// The header is a Python dictionary. This is all that follows the key's colon.
std::string_view after_key(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) throw InputError(fmt::format("its header has no '{}'", key));
  return trimmed(header.substr(colon + 1));
}

DType dtype_described(std::string_view code) {
  std::optional<DType> dtype = code == "b1" ? std::optional(DType::kUInt8) : std::nullopt;
  if (code.size() == 2 && std::string_view("fiu").find(code[0]) != std::string_view::npos) {
    dtype = dtype_named(fmt::format("{}{}",
                                    code[0] == 'f'   ? "float"
                                    : code[0] == 'i' ? "int"
                                                     : "uint",
                                    (code[1] - '0') * 8));
  }
  if (!dtype)
    throw InputError(fmt::format("its elements are of type '{}'", printable(code.substr(0, 20))),
                     "save plain integers or floats");
  return *dtype;
}

std::vector<int64_t> shape_listed(std::string_view text) {
  std::vector<int64_t> shape;
  text = text.substr(0, text.find(')'));
  for (size_t at = 0; (at = text.find_first_not_of("(, L", at)) != std::string_view::npos;) {
    const auto [end, error] = std::from_chars(&text[at], text.data() + text.size(), shape.emplace_back());
    if (error != std::errc() || shape.back() < 0 || shape.size() > kMaxRank)
      throw InputError("its shape is damaged");
    at = end - text.data();
  }
  return shape;
}

std::string row_major(std::string_view column_major, const std::vector<int64_t>& shape, size_t element) {
  std::string bytes(column_major.size(), '\0');
  for (size_t from = 0; from < bytes.size() / element; ++from) {
    size_t to = 0;
    size_t rest = from;
    for (const int64_t extent : shape) {
      to = to * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(&bytes[to * element], &column_major[from * element], element);
  }
  return bytes;
}

// With the preamble, which is all that it needs.
size_t header_length(std::string_view file) {
  if (file.starts_with("PK")) throw InputError("it is a .npz archive", "save one array, with numpy.save");
  if (!file.starts_with(kMagic) || file.size() < kPreambleBytes)
    throw InputError("it is no .npy file", "save the array with numpy.save");
  const size_t length_bytes = file[kMagic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &file[8], length_bytes);
  if (length < 2 || length > kMaxHeaderBytes) throw InputError("its header is damaged");
  return 8 + length_bytes + length;
}

// With its opening quote.
std::string_view type_code(std::string_view header) {
  const std::string_view quoted = after_key(header, "descr");
  return quoted.substr(0, quoted.find_first_of("'\"", 1));
}

// With no data yet.
NpyArray described_by(std::string_view header) {
  const std::string_view code = type_code(header);
  return {dtype_described(code.substr(std::min<size_t>(2, code.size()))),
          shape_listed(after_key(header, "shape"))};
}

double data_bytes(const NpyArray& array) {
  double bytes = size_of(array.dtype);
  for (const int64_t extent : array.shape) bytes *= static_cast<double>(extent);
  return bytes;
}

void require_data_bytes(const NpyArray& array, size_t found) {
  if (data_bytes(array) != static_cast<double>(found))
    throw InputError(
        fmt::format("its shape needs {} bytes of data, and it has {}", data_bytes(array), found));
}

NpyArray with_data(std::string_view header, std::string data) {
  NpyArray array = described_by(header);
  require_data_bytes(array, data.size());
  const int element = size_of(array.dtype);
  array.bytes = after_key(header, "fortran_order").starts_with("True") ? row_major(data, array.shape, element)
                                                                       : std::move(data);
  if (type_code(header)[1] == '>') {
    for (auto at = array.bytes.begin(); at != array.bytes.end(); at += element)
      std::reverse(at, at + element);
  }
  return array;
}

}  // namespace

std::string npy_file(const NpyArray& array) {
  constexpr size_t kAlignment = 64;
  if (array.dtype == DType::kBFloat16) {
    std::vector<float> values(array.bytes.size() / size_of(array.dtype));
    decode(array.dtype, reinterpret_cast<const std::byte*>(array.bytes.data()), values);
    return npy_file({DType::kFloat32,
                     array.shape,
                     {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)}});
  }
  std::string shape;
  for (const int64_t extent : array.shape) shape += fmt::format("{},", extent);
  const int size = size_of(array.dtype);
  std::string header = fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({})}}",
                                   size == 1 ? '|' : '<', name_of(array.dtype).front(), size, shape);
  const size_t before = kMagic.size() + 4;
  header.append(kAlignment - 1 - (before + header.size()) % kAlignment, ' ').append("\n");
  const char version_and_length[] = {1, 0, static_cast<char>(header.size() % 256),
                                     static_cast<char>(header.size() / 256)};
  return std::string(kMagic).append(version_and_length, sizeof version_and_length) + header + array.bytes;
}

bool is_npy_of_ours(std::string_view head) {
  const std::string_view header = head.substr(0, head.find('\n', kPreambleBytes));
  return header.starts_with(kMagic) && has(header, "'fortran_order': False, 'shape': (") &&
         !has(header.substr(header.find("'shape'")), ", ") && trimmed(header).ends_with(")}") &&
         (has(header, ",)}") || has(header, "()}"));
}

NpyArray parse_npy(std::string_view file) {
  const size_t length = header_length(file);
  if (length > file.size()) throw InputError("it is cut short in its header");
  return with_data(file.substr(0, length), std::string(file.substr(length)));
}

NpyFile::NpyFile(std::string path) : path_(std::move(path)), file_(open_for_reading(path_)) {
  header_ = read_up_to(file_, kPreambleBytes, path_);
  const size_t length = within(display_name(path_), [&] { return header_length(header_); });
  header_ += read_up_to(file_, length - header_.size(), path_);
  within(display_name(path_), [&] {
    if (header_.size() < length) throw InputError("it is cut short in its header");
    array_ = described_by(header_);
    const struct stat status = status_of(file_.get()).value();
    if (S_ISREG(status.st_mode)) require_data_bytes(array_, status.st_size - lseek(file_.get(), 0, SEEK_CUR));
  });
}

const NpyArray& NpyFile::array() {
  if (!file_) return array_;
  const auto wanted = static_cast<size_t>(std::min(data_bytes(array_), 0x1p62));
  std::string data = read_up_to(std::exchange(file_, Descriptor()), wanted + 1, path_);
  return array_ = within(display_name(path_), [&] { return with_data(header_, std::move(data)); });
}

}  // namespace autotune
