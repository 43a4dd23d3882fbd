// What a device is asked to run: buffers, launches that run once, the launches of one call, and checks.
//
// It is plain data, with no trace of the IR. A buffer's key stands for its contents, so a device keeps
// inputs, references and packed constants from plan to plan. `fields` lists what travels (see wire.h).
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "plan/sizing.h"
#include "support/dtype.h"
#include "support/seeded.h"

namespace autotune {

using BufferKey = uint64_t;
using BufferKeys = std::set<BufferKey>;

// Fills memory that a kernel has yet to write. Repeated, it is a NaN in every float format.
inline constexpr uint8_t kPoisonByte = 0xff;

// What a shared library exports: void (void* const* arguments).
inline constexpr const char* kLibraryEntry = "autotune_call";

enum class Contents : uint8_t {
  kComputed,  // by each call: an output or a temporary. It has no key
  kSeeded,    // made by the device, from `data`
  kUploaded,  // sent under its key before the plan
  kDerived,   // written by setup launches
  kScalar,    // `value`, which a kernel takes by value
  kLocal,     // OpenCL's __local memory, of which each block gets so many bytes
  kInline,    // `value`, in memory: the sizes of a trial's call
};

struct Buffer {
  std::string name;
  int64_t bytes = 0;  // the most, where sizes vary
  Contents contents = Contents::kComputed;
  BufferKey key = 0;
  SeededData data;
  bool constant = false;  // what cold timing evicts
  DType dtype = DType::kFloat32;
  std::string value;
  // Of a computed buffer:
  uint8_t poison = kPoisonByte;
  std::optional<int32_t> initial;  // the buffer that is copied to it before each call
  // Where sizes vary, the bytes that a call uses, from its start.
  std::optional<FormulaId> actual_bytes;

  bool has_key() const { return contents != Contents::kComputed && is_in_memory(); }
  bool is_in_memory() const { return contents != Contents::kScalar && contents != Contents::kLocal; }

  static auto fields(auto& b) {
    return std::tie(b.name, b.bytes, b.contents, b.key, b.data.seed, b.data.low, b.data.high, b.constant,
                    b.dtype, b.value, b.poison, b.initial, b.actual_bytes);
  }
};

struct Extents {
  int64_t x = 1;
  int64_t y = 1;
  int64_t z = 1;

  static auto fields(auto& e) { return std::tie(e.x, e.y, e.z); }
};

struct Launch {
  std::string name;
  // Machine code, a cubin or OpenCL source. It may be left out of a setup launch that the device does not
  // need.
  std::string image;
  // On a CPU:
  uint64_t entry_offset = 0;
  int64_t items = 1;
  int64_t scratch_bytes = 0;
  bool is_library = false;  // the image is a shared library, which is called once and finds its own threads
  std::set<std::string> features;  // that the code uses. They do not travel: a worker gets code made for it
  // On a GPU:
  std::string entry;
  Extents grid;                  // in blocks
  Extents block;                 // in threads
  int64_t shared_bytes = 0;      // CUDA's dynamic shared memory
  std::vector<int32_t> symbols;  // buffers that are also copied to CUDA's variables of their names
  std::optional<std::string>
      options;  // for the OpenCL compiler, of a user's kernel; nothing for a generated one

  std::vector<int32_t> arguments;  // positions among the plan's buffers
  std::vector<int32_t> written;    // of a setup launch: the buffers that it makes
  // Where sizes vary, a call's `items` or `grid.x`, which are then the most. With 0 it is skipped.
  std::optional<FormulaId> actual_items;

  static auto fields(auto& l) {
    return std::tie(l.name, l.image, l.entry_offset, l.items, l.scratch_bytes, l.entry, l.grid, l.block,
                    l.arguments, l.written, l.is_library, l.shared_bytes, l.symbols, l.options,
                    l.actual_items);
  }
};

// A part of a tensor.
struct Box {
  std::vector<int64_t> origin;
  std::vector<int64_t> shape;

  static auto fields(auto& b) { return std::tie(b.origin, b.shape); }
};

// An element is right if |found - expected| <= absolute + relative * |expected|.
struct Check {
  int32_t found = 0;     // positions among the plan's buffers
  int32_t expected = 0;  // in float32, or else in the other's type
  double absolute = 0;
  double relative = 0;
  std::vector<int64_t> shape;  // to name a wrong element by
  bool has_blanks = false;     // then any value will do where `expected` holds kPoisonByte
  // With any, `expected` has only these, one after another, and the rest need only have been written.
  std::vector<Box> boxes;

  static auto fields(auto& c) {
    return std::tie(c.found, c.expected, c.absolute, c.relative, c.shape, c.has_blanks, c.boxes);
  }
};

struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Launch> setup;
  std::vector<Launch> call;
  std::vector<Check> checks;
  Sizing sizing;  // only a model's plan may have sizes; a trial's is of numbers

  static auto fields(auto& p) { return std::tie(p.buffers, p.setup, p.call, p.checks, p.sizing); }
};

// Throws InputError if a position or a size makes no sense.
void validate(const Plan& plan);

std::set<std::string> features_used(const std::vector<Launch>& launches);

// What is left to do on a device that already holds some keys.
struct Preparation {
  std::vector<bool> uses_buffer;
  std::vector<bool> makes_buffer;  // by the setup launches that run
  std::vector<bool> runs_setup;
};

Preparation preparation_for(const Plan& plan, const BufferKeys& held);

// Whether every setup launch that such a device must run has its code.
bool has_needed_code(const Plan& plan, const BufferKeys& held);

}  // namespace autotune
