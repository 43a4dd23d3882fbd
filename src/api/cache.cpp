#include "api/cache.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "api/digest.h"
#include "support/parallel.h"
#include "support/text.h"

namespace autotune::api {
namespace {

constexpr int64_t kMebibyte = 1 << 20;
constexpr int64_t kUsualMebibytes = 4096;
// So that the bound also limits the number of files, all of which each store looks at.
constexpr int64_t kLeastCountedBytes = 256 << 10;
// Each is hashed while the CPU's cache still holds it.
constexpr size_t kChunkBytes = 256 << 10;
constexpr size_t kStripeBytes = 16 * kChunkBytes;  // whole huge pages, so that threads share none
constexpr size_t kDigestDigits = 32;
constexpr std::string_view kEntrySuffix = ".autotune";

struct EntryHeader {
  char checksum[kDigestDigits];  // of the key and all that follows
  uint64_t description_bytes;
  uint64_t weights_bytes;
};

std::string variable(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

std::string users_folder() {
  if (std::string folder = variable("AUTOTUNE_CACHE"); !folder.empty()) return folder;
  if (const std::string root = variable("XDG_CACHE_HOME"); root.starts_with('/')) return root + "/autotune";
  const std::string home = variable("HOME");
  // Under sudo it may be another user's, who could not use a ~/.cache of ours.
  const std::optional<struct stat> status = status_of(home);
  return home.starts_with('/') && (!status || status->st_uid == geteuid()) ? home + "/.cache/autotune"
                                                                           : "off";
}

int64_t users_bound() {
  const std::string text = variable("AUTOTUNE_CACHE_MIB");
  const std::optional<uint32_t> mebibytes = text.empty() ? kUsualMebibytes : parse_number<uint32_t>(text);
  if (!mebibytes) {
    throw InputError(fmt::format("AUTOTUNE_CACHE_MIB is \"{}\", which is no whole number", printable(text)),
                     "set it to the most mebibytes that the cache may take, or unset it");
  }
  return *mebibytes * kMebibyte;
}

bool is_users_alone(const std::optional<struct stat>& status) {
  return status && status->st_uid == geteuid() && (status->st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

// Also one that was never finished, which ends in its writer's id.
bool is_entry_name(std::string_view name) {
  if (name.find_first_not_of("0123456789abcdef") != kDigestDigits) return false;
  if (!name.substr(kDigestDigits).starts_with(kEntrySuffix)) return false;
  const std::string_view end = name.substr(kDigestDigits + kEntrySuffix.size());
  return end.empty() || (end.starts_with('.') && parse_number<uint32_t>(end.substr(1)));
}

// Unlike create_directories it sets the mode, which XDG asks of a new ~/.cache too. False sets errno.
bool make_private_folders(const std::filesystem::path& path) {
  std::filesystem::path so_far;
  return std::ranges::all_of(path, [&](const std::filesystem::path& step) {
    return mkdir((so_far /= step).c_str(), S_IRWXU) == 0 || errno == EEXIST;
  });
}

// `chunk_at` gives each chunk of the weights, by its offset and size. It may put it into `room`.
std::string checksum_of(const std::string& key, std::string_view description, size_t weights_bytes,
                        const auto& chunk_at) {
  std::vector<std::string> stripes((weights_bytes + kStripeBytes - 1) / kStripeBytes);
  with_workers(std::ssize(stripes), hashing_threads(weights_bytes), [&] {
    return [&, room = std::string()](size_t stripe) mutable {
      Digest digest;
      const size_t end = std::min((stripe + 1) * kStripeBytes, weights_bytes);
      for (size_t at = stripe * kStripeBytes; at < end; at += kChunkBytes)
        digest.add(chunk_at(at, std::min(kChunkBytes, end - at), room));
      stripes[stripe] = digest.text();
    };
  });
  return Digest().add(key).add(description).add(joined(stripes, "")).text();
}

// To pass it would raise a signal that ends the host.
bool is_within_file_limit(int64_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && static_cast<rlim_t>(bytes) <= limit.rlim_cur;
}

}  // namespace

Cache::Cache(const std::string& folder) {
  const std::string chosen = folder.empty() ? users_folder() : folder;
  if (chosen == "off") return;
  most_bytes_ = users_bound();
  std::error_code error;
  std::filesystem::path path = std::filesystem::absolute(chosen, error);
  if (!path.has_filename()) path = path.parent_path();
  path_ = path;
  const bool is_there = make_private_folders(path);
  const std::string cause =
      is_there ? "it must be a folder of yours that nobody else can write to" : errno_text();
  if (open_folder()) return;
  problem_ =
      fmt::format("{} is not used for compiled code: {}; AUTOTUNE_CACHE names another folder, or is off",
                  printable(path_), cause);
}

// Files are opened through it, so that the folder which was checked is the one that is used.
Descriptor Cache::open_folder() const {
  Descriptor folder(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return folder && is_users_alone(status_of(folder.get())) ? std::move(folder) : Descriptor();
}

std::optional<Cache::Entry> Cache::find(const std::string& key) const {
  const std::string name = key + std::string(kEntrySuffix);
  Descriptor file(openat(open_folder().get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!file || !is_users_alone(status_of(file.get()))) return std::nullopt;
  futimens(file.get(), nullptr);
  return Entry(key, std::move(file));
}

std::optional<Cache::Contents> Cache::Entry::read(bool keeps_weights) const {
  std::atomic<bool> is_whole = true;
  const auto fetch = [&](void* place, size_t bytes, size_t offset) {
    if (pread(file_.get(), place, bytes, static_cast<off_t>(offset)) != static_cast<ssize_t>(bytes))
      is_whole = false;
  };
  EntryHeader header{};
  fetch(&header, sizeof header, 0);
  const std::optional<struct stat> status = status_of(file_.get());
  if (!is_whole || !status) return std::nullopt;
  const uint64_t rest = status->st_size - sizeof header;
  if (header.description_bytes > rest || header.weights_bytes != rest - header.description_bytes)
    return std::nullopt;

  Contents contents{std::string(header.description_bytes, '\0')};
  fetch(contents.description.data(), header.description_bytes, sizeof header);
  if (keeps_weights) contents.weights = allocate_aligned(header.weights_bytes);
  const auto chunk_at = [&](size_t at, size_t bytes, std::string& room) {
    if (!keeps_weights) room.resize(bytes);
    char* place = keeps_weights ? static_cast<char*>(contents.weights.get()) + at : room.data();
    fetch(place, bytes, sizeof header + header.description_bytes + at);
    return std::string_view(place, bytes);
  };
  const std::string checksum = checksum_of(key_, contents.description, header.weights_bytes, chunk_at);
  if (!is_whole || checksum != std::string_view(header.checksum, kDigestDigits)) return std::nullopt;
  return contents;
}

void Cache::store(const std::string& key, std::string_view description, std::string_view weights) const {
  const auto bytes = static_cast<int64_t>(sizeof(EntryHeader) + description.size() + weights.size());
  const Descriptor folder = open_folder();
  if (!folder || bytes > most_bytes_ || !is_within_file_limit(bytes)) return;
  const std::string name = key + std::string(kEntrySuffix), staged = fmt::format("{}.{}", name, gettid());
  make_room(folder, bytes, name);

  EntryHeader header{{}, description.size(), weights.size()};
  const auto chunk_at = [&](size_t at, size_t length, std::string&) { return weights.substr(at, length); };
  checksum_of(key, description, weights.size(), chunk_at).copy(header.checksum, kDigestDigits);

  const Descriptor file(
      openat(folder.get(), staged.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  const bool is_stored = file && write_all(file.get(), {reinterpret_cast<char*>(&header), sizeof header}) &&
                         write_all(file.get(), description) && write_all(file.get(), weights) &&
                         renameat(folder.get(), staged.c_str(), folder.get(), name.c_str()) == 0;
  if (!is_stored) unlinkat(folder.get(), staged.c_str(), 0);
}

void Cache::make_room(const Descriptor& folder, int64_t bytes, const std::string& replaced) const {
  std::vector<std::tuple<time_t, int64_t, int64_t, std::string>> entries;  // the oldest comes first
  int64_t total = std::max(bytes, kLeastCountedBytes);
  std::error_code error;
  for (std::filesystem::directory_iterator file(path_, error), end; file != end; file.increment(error)) {
    const std::string name = file->path().filename();
    struct stat status{};
    if (!is_entry_name(name) || name == replaced ||
        fstatat(folder.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0)
      continue;
    const int64_t counted = std::max<int64_t>(status.st_size, kLeastCountedBytes);
    entries.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, counted, name);
    total += counted;
  }
  std::ranges::sort(entries);
  for (const auto& [seconds, nanoseconds, counted, name] : entries) {
    if (total <= most_bytes_) break;
    unlinkat(folder.get(), name.c_str(), 0);
    total -= counted;
  }
}

}  // namespace autotune::api
