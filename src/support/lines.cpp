#include "support/lines.h"

#include <fmt/core.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <memory>

#include "support/error.h"
#include "support/files.h"
#include "support/interrupt.h"
#include "support/text.h"
#include "support/units.h"

namespace autotune {
namespace {

constexpr size_t kMaxLineBytes = 64 << 20;
constexpr size_t kMaxUtf16Bytes = 256 << 20;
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

std::string whole_as_utf8(const std::string& path, std::string_view chunk, Chunks& rest) {
  std::string bytes;
  for (; !chunk.empty(); chunk = rest.next()) {
    if (bytes.size() + chunk.size() > kMaxUtf16Bytes)
      throw InputError(display_name(path) + ": too large for a file in UTF-16",
                       "convert it with iconv -f UTF-16 -t UTF-8");
    bytes += chunk;
  }
  return within(display_name(path), [&] { return decoded_text(std::move(bytes)); });
}

void visit_lines(const std::string& path, Bytes bytes, Chunks& chunks, const LineVisitor& visit) {
  std::string_view chunk = chunks.next();
  std::string converted;
  if (bytes == Bytes::kDecoded && (chunk.starts_with("\xff\xfe") || chunk.starts_with("\xfe\xff"))) {
    converted = whole_as_utf8(path, chunk, chunks);
    chunk = converted;
  }
  std::string pending;
  int64_t number = 1;
  for (; !chunk.empty(); chunk = chunks.next()) {
    for (size_t end = 0; (end = chunk.find('\n')) != std::string_view::npos; chunk.remove_prefix(end + 1)) {
      visit(number++,
            pending.empty() ? chunk.substr(0, end) : std::string_view(pending.append(chunk.substr(0, end))),
            true);
      pending.clear();
    }
    if (pending.append(chunk).size() > kMaxLineBytes) {
      throw InputError(fmt::format("{}: line {} is longer than {}", display_name(path), number,
                                   format_bytes(kMaxLineBytes)),
                       "is this the right file?");
    }
  }
  visit(number, pending, false);
}

}  // namespace

void split_lines(const std::string& path, Bytes bytes, const LineVisitor& visit) {
  Chunks chunks(path, bytes);
  visit_lines(path, bytes, chunks, visit);
}

std::string read_text(const std::string& path, size_t most_bytes) {
  std::string text;
  Chunks chunks(path, Bytes::kDecoded);
  visit_lines(path, Bytes::kDecoded, chunks, [&](int64_t, std::string_view line, bool has_newline) {
    if (text.append(line).append(has_newline ? "\n" : "").size() > most_bytes)
      throw InputError(fmt::format("{}: it is larger than {}", display_name(path),
                                   format_bytes(static_cast<double>(most_bytes))),
                       "is this the right file?");
  });
  if (chunks.is_cut_short())
    throw InputError(display_name(path) + ": the compressed data is cut short", "copy or compress it again");
  return decoded_text(std::move(text));
}

}  // namespace autotune
