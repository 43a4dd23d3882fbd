// A real cubin with its source appended, as the NVRTC stand-in makes it and the driver stand-in reads it.
#pragma once

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

namespace stand_in {

inline constexpr std::string_view kTrailerMark = "// stand-in source for sm_";

inline std::string trailer(int architecture, const std::string& source) {
  return std::string(kTrailerMark) + std::to_string(architecture) + "\n" + source + '\0';
}

class Cubin {
 public:
  // The driver API gives no size, so the trailer is found where the ELF file ends.
  static std::optional<Cubin> at(const char* image) {
    if (std::strncmp(image, ELFMAG, SELFMAG) != 0) return std::nullopt;
    const auto header = read<Elf64_Ehdr>(image);
    const size_t end = std::max(header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr),
                                header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr));
    if (std::strncmp(image + end, kTrailerMark.data(), kTrailerMark.size()) != 0) return std::nullopt;
    return Cubin({image, end}, image + end);
  }

  const std::string& source() const { return source_; }
  int architecture() const { return std::stoi(source_.substr(kTrailerMark.size())); }
  bool has_kernel(const std::string& name) const { return section(".nv.info." + name).has_value(); }
  int shared_bytes(const std::string& name) const {
    const std::optional<Elf64_Shdr> shared = section(".nv.shared." + name);
    // From sm_90 on, the section also holds what the system reserves.
    return shared ? std::max(static_cast<int>(shared->sh_size) - (architecture() >= 90 ? 1024 : 0), 0) : 0;
  }
  // The most that any of its kernels needs.
  int registers() const { return attribute(".nv.info", kRegisters, 1); }
  // 0 if the kernel has none.
  int launch_bound(const std::string& name) const { return attribute(".nv.info." + name, kMaxThreads, 0); }

 private:
  enum Tag : uint8_t { kMaxThreads = 0x05, kRegisters = 0x2f };

  Cubin(std::string elf, std::string source) : elf_(std::move(elf)), source_(std::move(source)) {}

  template <typename T>
  static T read(const char* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
  }

  std::optional<Elf64_Shdr> section(const std::string& name) const {
    const auto header = read<Elf64_Ehdr>(elf_.data());
    const auto numbered = [&](size_t i) {
      return read<Elf64_Shdr>(&elf_[header.e_shoff + i * sizeof(Elf64_Shdr)]);
    };
    for (size_t i = 0; i < header.e_shnum; ++i) {
      if (name == &elf_[numbered(header.e_shstrndx).sh_offset + numbered(i).sh_name]) return numbered(i);
    }
    return std::nullopt;
  }

  // The largest value that this word has in the section's records with this tag.
  int attribute(const std::string& section_name, Tag tag, size_t word) const {
    struct Record {
      uint8_t format;
      uint8_t tag;
      uint16_t size;
    };
    constexpr uint8_t kSizedFormat = 4;  // the others have no words
    const Elf64_Shdr info = section(section_name).value_or(Elf64_Shdr{});
    int largest = 0;
    for (size_t at = info.sh_offset; at < info.sh_offset + info.sh_size;) {
      const auto record = read<Record>(&elf_[at]);
      at += sizeof record;
      if (record.format != kSizedFormat) continue;
      if (record.tag == tag) largest = std::max(largest, read<int>(&elf_[at + word * sizeof(int)]));
      at += record.size;
    }
    return largest;
  }

  std::string elf_;
  std::string source_;
};

}  // namespace stand_in
