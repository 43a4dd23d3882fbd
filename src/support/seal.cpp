#include "support/seal.h"

#include "support/hash.h"
#include "support/text.h"

namespace autotune {
namespace {

constexpr std::string_view kBeforeChecksum = kBlankSeal.substr(0, kBlankSeal.find('0'));

}  // namespace

std::string sealed(std::string text) {
  const std::string checksum = to_hex(hash_bytes(text));
  const size_t start = text.find(kBlankSeal);
  if (start != std::string::npos) text.replace(start + kBeforeChecksum.size(), checksum.size(), checksum);
  return text;
}

bool has_seal(std::string_view text) { return has(text, kBeforeChecksum); }

bool is_seal_intact(std::string text) {
  const size_t start = text.find(kBeforeChecksum);
  const std::string found = text.substr(start, kBlankSeal.size());
  text.replace(start, kBlankSeal.size(), kBlankSeal);
  return sealed(std::move(text)).substr(start, kBlankSeal.size()) == found;
}

}  // namespace autotune
