// NumPy's .npy files.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/dtype.h"
#include "support/files.h"

namespace autotune {

struct NpyArray {
  DType dtype = DType::kFloat32;
  std::vector<int64_t> shape;
  std::string bytes;  // little-endian and row-major, however the file had them
};

// Throws InputError.
NpyArray parse_npy(std::string_view file);

// A file of which only the header is read at first, since the rest may be of any size.
class NpyFile {
 public:
  // "-" is standard input. Its calls throw InputError, which names the file.
  explicit NpyFile(std::string path);

  const std::string& path() const { return path_; }
  const std::vector<int64_t>& shape() const { return array_.shape; }
  const NpyArray& array();

 private:
  std::string path_;
  Descriptor file_;  // until the data has been read
  std::string header_;
  NpyArray array_;
};

// Whether the file begins as npy_file's do. NumPy spells its headers otherwise.
bool is_npy_of_ours(std::string_view head);

// NumPy has no bfloat16, which is therefore widened to float32.
std::string npy_file(const NpyArray& array);

}  // namespace autotune
