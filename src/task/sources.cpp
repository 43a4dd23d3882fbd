#include "task/sources.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/files.h"
#include "support/lines.h"
#include "support/text.h"

namespace autotune {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxFiles = 256;
constexpr uintmax_t kMaxFileBytes = 16 << 20;

std::string beside(const std::string& includer, const std::string& quoted) {
  return (fs::path(includer).parent_path() / quoted).lexically_normal().string();
}

std::vector<SourceFile> from_disk(const fs::path& main, bool headers,
                                  const std::vector<fs::path>& include_folders) {
  std::vector<SourceFile> files = {{main.filename().string(), read_source_text(main)}};
  for (size_t i = 0; headers && i < files.size(); ++i) {
    const SourceFile includer = files[i];
    for (std::string_view rest = includer.text; !rest.empty();) {
      const std::optional<std::string> quoted = quoted_include(take_line(rest));
      if (!quoted || find_header(files, includer.name, *quoted) != nullptr) continue;
      std::vector<std::pair<std::string, fs::path>> places = {
          {beside(includer.name, *quoted), main.parent_path() / beside(includer.name, *quoted)}};
      for (const fs::path& folder : include_folders)
        places.emplace_back(beside("", *quoted), folder / *quoted);
      const auto found = std::ranges::find_if(places, [](const auto& place) {
        std::error_code error;
        return fs::is_regular_file(place.second, error);
      });
      if (found != places.end()) files.push_back({found->first, read_source_text(found->second)});
      if (files.size() > kMaxFiles)
        throw InputError(fmt::format("it includes more than {} files", kMaxFiles));
    }
  }
  return files;
}

}  // namespace

std::string read_source_text(const fs::path& path) {
  return Json::parse(Json(read_text(path.string(), kMaxFileBytes)).dump()).as_string();
}

bool is_fixed_form(const fs::path& file) {
  return is_among(lower_case(file.extension().string()), {".f", ".for", ".ftn", ".f77", ".fpp"});
}

std::optional<std::string> quoted_include(std::string_view line) {
  for (const std::string_view expected : {"#", "include", "\""}) {
    line = trimmed(line);
    if (!line.starts_with(expected)) return std::nullopt;
    line.remove_prefix(expected.size());
  }
  return std::string(line.substr(0, line.find('"')));
}

const SourceFile* find_header(const std::vector<SourceFile>& files, const std::string& includer,
                              const std::string& quoted) {
  for (const std::string& name : {beside(includer, quoted), beside("", quoted)}) {
    const auto found = std::ranges::find(files, name, &SourceFile::name);
    if (found != files.end()) return &*found;
  }
  return nullptr;
}

std::vector<SourceFile> read_sources(Fields& fields, std::string_view key, bool headers,
                                     const std::vector<std::string>& include_folders) {
  const fs::path main = fields.path(within(key, [&] { return fields.require(key).as_string(); }));
  std::vector<SourceFile> files;
  if (const Json* given = fields.find("files")) {
    within("files", [&] {
      for (const auto& [name, text] : given->as_object()) files.push_back({name, text.as_string()});
      const auto first = std::ranges::find(files, main.filename().string(), &SourceFile::name);
      if (first == files.end())
        throw InputError(fmt::format("it lacks \"{}\"", printable(main.filename().string())));
      std::iter_swap(files.begin(), first);
    });
  } else {
    std::vector<fs::path> folders;
    for (const std::string& folder : include_folders) folders.push_back(fields.path(folder));
    files = within(key, [&] { return from_disk(main, headers, folders); });
  }

  // Where the main file lies, and what it is called, do not make another task.
  fields.record(key, main.string(), files.front().text);
  Json all = Json::object();
  for (const SourceFile& file : files) all.set(file.name, file.text);
  Json others = all;
  others.erase(files.front().name);
  fields.record("files", all, files.size() > 1 ? others : Json());
  return files;
}

}  // namespace autotune
