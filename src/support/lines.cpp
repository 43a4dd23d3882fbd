#include "support/lines.h"

#include <fmt/core.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <memory>
#include <optional>
#include <utility>

#include "support/error.h"
#include "support/files.h"
#include "support/interrupt.h"
#include "support/units.h"

namespace autotune {
namespace {

constexpr unsigned kChunkBytes = 1 << 16;

class Chunks {
 public:
  Chunks(const std::string& path, Bytes bytes)
      : path_(path), file_(open_for_reading(path)), buffer_(kChunkBytes, '\0') {
    // zlib passes on what is not compressed.
    if (bytes == Bytes::kDecoded) unzipped_.reset(gzdopen(dup(file_.get()), "rb"));
  }

  // Empty at the end.
  std::string_view next() {
    while (true) {
      errno = 0;
      const ssize_t count = unzipped_ ? gzread(unzipped_.get(), buffer_.data(), kChunkBytes)
                                      : read(file_.get(), buffer_.data(), kChunkBytes);
      const int cause = errno;
      const std::string why = count >= 0 ? "" : cause != 0 ? errno_text() : "the compressed data is damaged";
      throw_if_interrupted();
      if (count >= 0) return {buffer_.data(), static_cast<size_t>(count)};
      if (cause != EINTR || unzipped_)
        throw InputError(fmt::format("{}: cannot read: {}", display_name(path_), why));
    }
  }

  // Known at the end. To gzread, a stream that stops early is no error.
  bool is_cut_short() const {
    int status = Z_OK;
    if (unzipped_) gzerror(unzipped_.get(), &status);
    return status == Z_BUF_ERROR;
  }

 private:
  const std::string& path_;
  Descriptor file_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> unzipped_{nullptr, gzclose};
  std::string buffer_;
};

// Turns a file's chunks into UTF-8. ICU knows the encoding by its byte order mark, and converts it. Bytes
// with no mark are UTF-8 already, and pass as they are.
class Decoder {
 public:
  Decoder() = default;
  explicit Decoder(std::string_view head) {
    UErrorCode status = U_ZERO_ERROR;
    const char* encoding =
        ucnv_detectUnicodeSignature(head.data(), static_cast<int32_t>(head.size()), nullptr, &status);
    if (encoding != nullptr) from_.adoptInstead(ucnv_open(encoding, &status));
  }

  // Valid until the next call. A character may span two chunks, and a damaged one becomes U+FFFD.
  std::string_view decode(std::string_view chunk) {
    if (from_.isNull()) return chunk;
    units_.resize(size_t{2} * kChunkBytes);
    char16_t* end = units_.data();
    const char* next = chunk.data();
    UErrorCode status = U_ZERO_ERROR;
    const bool is_last = chunk.size() < kChunkBytes;
    ucnv_toUnicode(from_.getAlias(), &end, end + units_.size(), &next, next + chunk.size(), nullptr,
                   static_cast<UBool>(is_last), &status);
    text_.clear();
    return icu::UnicodeString(0, units_.data(), static_cast<int32_t>(end - units_.data()))
        .toUTF8String(text_);
  }

 private:
  icu::LocalUConverterPointer from_;
  std::u16string units_;
  std::string text_;
};

}  // namespace

struct TextStream::State {
  State(std::string file, Bytes bytes) : path(std::move(file)), chunks(path, bytes) {
    if (bytes == Bytes::kAsStored) decoder.emplace();
  }

  std::string_view read() {
    while (true) {
      const std::string_view chunk = chunks.next();
      if (!decoder) decoder.emplace(chunk);
      if (chunk.empty()) return {};
      if (const std::string_view text = decoder->decode(chunk); !text.empty()) return text;
    }
  }

  std::string path;
  Chunks chunks;
  std::optional<Decoder> decoder;
  std::string unread;
  std::string handed_out;
};

TextStream::TextStream(const std::string& path, Bytes bytes) : state_(std::make_unique<State>(path, bytes)) {}
TextStream::~TextStream() = default;

const std::string& TextStream::path() const { return state_->path; }

std::string_view TextStream::next() {
  if (state_->unread.empty()) return state_->read();
  return state_->handed_out = std::exchange(state_->unread, {});
}

std::string_view TextStream::peek() {
  for (std::string_view more; state_->unread.size() < kChunkBytes && !(more = state_->read()).empty();)
    state_->unread += more;
  return state_->unread;
}

void TextStream::put_back(std::string_view unread) { state_->unread.insert(0, unread); }

bool TextStream::is_cut_short() const { return state_->chunks.is_cut_short(); }

std::string_view without_mark(std::string_view line) {
  constexpr std::string_view kMark = "\ufeff";
  return line.substr(line.starts_with(kMark) ? kMark.size() : 0);
}

void split_lines(TextStream& stream, int64_t number, const LineVisitor& visit) {
  std::string pending;
  for (std::string_view chunk; !(chunk = stream.next()).empty();) {
    for (size_t end = 0; (end = chunk.find('\n')) != std::string_view::npos; chunk.remove_prefix(end + 1)) {
      const std::string_view rest = chunk.substr(0, end);
      visit(number++, without_mark(pending.empty() ? rest : pending.append(rest)), true);
      pending.clear();
    }
    if (pending.append(chunk).size() > kMaxLineBytes) {
      throw InputError(fmt::format("{}: line {} is longer than {}", display_name(stream.path()), number,
                                   format_bytes(kMaxLineBytes)),
                       "is this the right file?");
    }
  }
  visit(number, without_mark(pending), false);
}

void split_lines(const std::string& path, Bytes bytes, const LineVisitor& visit) {
  TextStream stream(path, bytes);
  split_lines(stream, 1, visit);
}

std::string read_text(const std::string& path, size_t most_bytes) {
  std::string text;
  TextStream stream(path, Bytes::kDecoded);
  split_lines(stream, 1, [&](int64_t, std::string_view line, bool has_newline) {
    if (text.append(line).append(has_newline ? "\n" : "").size() > most_bytes)
      throw InputError(fmt::format("{}: it is larger than {}", display_name(path),
                                   format_bytes(static_cast<double>(most_bytes))),
                       "is this the right file?");
  });
  if (stream.is_cut_short())
    throw InputError(display_name(path) + ": the compressed data is cut short", "copy or compress it again");
  return text;
}

}  // namespace autotune
