// The cache's folder and entries, and what tells one model's entry from another's.

#include "api/cache.h"

#include <sys/resource.h>

#include <atomic>
#include <cfenv>
#include <cstdlib>
#include <set>
#include <thread>

#include "api/digest.h"
#include "client.h"
#include "common/refusal.h"
#include "onnx/import.h"

namespace autotune::client {
namespace {

namespace fs = std::filesystem;
using api::Cache;

// Until the end of its scope. Null unsets it.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const char* value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    set(value);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { set(old_ ? old_->c_str() : nullptr); }

  void set(const char* value) const { value != nullptr ? setenv(name_, value, 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

// A user whose home is new.
struct NewUser {
  TempDir home;
  ScopedVariable home_variable{"HOME", home.path().c_str()};
  ScopedVariable root{"XDG_CACHE_HOME", nullptr};
  ScopedVariable choice{"AUTOTUNE_CACHE", nullptr};
  ScopedVariable bound{"AUTOTUNE_CACHE_MIB", nullptr};
  std::string folder = home.file(".cache/autotune");

  static std::string key(int number) { return api::Digest().add(number).text(); }
  std::string entry(int number) const { return folder + "/" + key(number) + ".autotune"; }
  std::set<std::string> files() const {
    std::set<std::string> paths;
    for (const fs::directory_entry& file : fs::directory_iterator(folder)) paths.insert(file.path());
    return paths;
  }
};

std::optional<Cache::Contents> contents_of(const Cache& cache, const std::string& key) {
  const std::optional<Cache::Entry> entry = cache.find(key);
  return entry && entry->is_intact() ? entry->contents() : std::nullopt;
}

int mode_of(const std::string& path) { return static_cast<int>(fs::status(path).permissions()); }

TEST_CASE_FIXTURE(NewUser, "an entry comes back whole, and only its owner can read it") {
  const mode_t old_mask = umask(0);
  const std::string weights = raw(whole_numbers(100'000, 1));
  Cache("").store(key(1), "plan", weights);
  umask(old_mask);
  const std::optional<Cache::Contents> found = contents_of(Cache(""), key(1));
  REQUIRE(found);
  CHECK(found->description == "plan");
  CHECK(std::string_view(static_cast<char*>(found->weights.get()), weights.size()) == weights);
  CHECK_FALSE(contents_of(Cache(""), key(2)));
  CHECK(files() == std::set{entry(1)});
  CHECK(std::tuple(mode_of(home.file(".cache")), mode_of(folder), mode_of(entry(1))) ==
        std::tuple(0700, 0700, 0600));
}

TEST_CASE_FIXTURE(NewUser, "the option comes before AUTOTUNE_CACHE, and that before XDG_CACHE_HOME") {
  const auto lands_in = [&](const std::string& option, const std::string& place) {
    Cache(option).store(key(1), "plan");
    folder = home.file(place);
    return fs::remove(entry(1));
  };
  root.set("relative");
  CHECK(lands_in("", ".cache/autotune"));
  root.set(home.file("xdg").c_str());
  CHECK(lands_in("", "xdg/autotune"));
  choice.set(home.file("chosen/").c_str());
  CHECK(lands_in("", "chosen"));
  CHECK(lands_in(home.file("a/b"), "a/b"));
}

TEST_CASE_FIXTURE(NewUser, "a cache that is off, or has no home, keeps nothing and says nothing") {
  const auto is_silent_and_empty = [&](const Cache& cache) {
    cache.store(key(1), "plan");
    return !contents_of(cache, key(1)) && !cache.problem() && fs::is_empty(home.path()) && !fs::exists("off");
  };
  CHECK(is_silent_and_empty(Cache("off")));
  choice.set("off");
  CHECK(is_silent_and_empty(Cache("")));
  choice.set(nullptr);
  home_variable.set(nullptr);
  CHECK(is_silent_and_empty(Cache("")));
}

TEST_CASE_FIXTURE(NewUser, "a folder or an entry that others can write is not used") {
  const Cache earlier("");
  earlier.store(key(1), "plan");
  for (const mode_t mode : {0770, 0707, 01777}) {
    chmod(folder.c_str(), mode);
    const Cache cache("");
    CHECK(cache.problem().value_or("").starts_with(folder + " is not used"));
    cache.store(key(2), "plan");
    CHECK_FALSE((contents_of(cache, key(1)) || earlier.find(key(1))));
    CHECK(files() == std::set{entry(1)});
  }
  chmod(folder.c_str(), 0755);
  CHECK(earlier.find(key(1)));
  chmod(entry(1).c_str(), 0620);
  CHECK_FALSE(earlier.find(key(1)));
}

TEST_CASE_FIXTURE(NewUser, "an entry that is cut or changed at any byte is ignored") {
  const Cache cache("");
  cache.store(key(1), "plan", "weights");
  const std::string whole = read_file(entry(1));
  const auto is_found = [&](const std::string& bytes) {
    save(entry(1), bytes);
    return contents_of(cache, key(1)).has_value();
  };
  for (size_t at = 0; at < whole.size(); ++at) {
    CAPTURE(at);
    std::string changed = whole;
    changed[at] ^= '\x80';
    CHECK_FALSE(is_found(changed));
    CHECK_FALSE(is_found(whole.substr(0, at)));
  }
  CHECK_FALSE(is_found(whole + "more"));
  CHECK(is_found(whole));
}

TEST_CASE_FIXTURE(NewUser, "an entry that several threads read comes back whole, or is ignored") {
  const Cache cache("");
  const std::string weights = raw(whole_numbers(4'500'001, 1));
  cache.store(key(1), "plan", weights);
  const std::optional<Cache::Contents> found = contents_of(cache, key(1));
  REQUIRE(found);
  CHECK((std::string_view(static_cast<char*>(found->weights.get()), weights.size()) == weights));
  const std::string whole = read_file(entry(1));
  for (const size_t at : {size_t{5'000'000}, whole.size() - 1}) {
    std::string changed = whole;
    changed[at] ^= 1;
    save(entry(1), changed);
    CHECK_FALSE(contents_of(cache, key(1)));
  }
}

TEST_CASE_FIXTURE(NewUser, "another key's entry, a link or a pipe is no entry, and is replaced") {
  const Cache cache("");
  cache.store(key(1), "plan");
  fs::copy_file(entry(1), entry(2));
  fs::rename(entry(1), home.file("elsewhere"));
  fs::create_symlink(home.file("elsewhere"), entry(1));
  REQUIRE(mkfifo(entry(3).c_str(), 0600) == 0);
  const std::string before = read_file(home.file("elsewhere"));
  for (const int number : {1, 2, 3}) {
    CAPTURE(number);
    CHECK_FALSE(contents_of(cache, key(number)));
    cache.store(key(number), "new plan");
    CHECK(contents_of(cache, key(number)));
  }
  CHECK(read_file(home.file("elsewhere")) == before);
}

TEST_CASE_FIXTURE(NewUser, "the entries that were used longest ago make room, and no other file does") {
  bound.set("1");
  const Cache cache("");
  const std::string weights(300 << 10, 'w');
  const auto age = [](const std::string& path, int hours) {
    fs::last_write_time(path, fs::file_time_type::clock::now() - std::chrono::hours(hours));
  };
  std::set<std::string> kept = {folder + "/notes.txt", folder + "/my.autotune", entry(1) + ".backup"};
  const std::string unfinished = entry(9) + ".4242";
  for (const std::string& path :
       {folder + "/notes.txt", folder + "/my.autotune", entry(1) + ".backup", unfinished}) {
    save(path, weights);
    age(path, 100);
  }
  for (const int number : {1, 2, 3}) {
    cache.store(key(number), "plan", weights);
    age(entry(number), 10 - number);
  }
  CHECK(contents_of(cache, key(1)));
  cache.store(key(4), "plan", weights);
  kept.insert({entry(1), entry(3), entry(4)});
  CHECK(files() == kept);
  cache.store(key(4), "in its own place", weights);
  cache.store(key(5), "larger than the bound", std::string(1 << 20, 'w'));
  CHECK(files() == kept);
}

TEST_CASE_FIXTURE(NewUser, "a bound must be a number") {
  for (const char* text : {"4G", "-1", "0.5"}) {
    bound.set(text);
    check_refusal([] { Cache(""); }, "AUTOTUNE_CACHE_MIB is", {text, "mebibytes"});
  }
}

TEST_CASE_FIXTURE(NewUser, "an entry beyond the limit on a file's size is not begun") {
  rlimit old{};
  getrlimit(RLIMIT_FSIZE, &old);
  const rlimit small{1000, old.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  Cache("").store(key(1), std::string(2000, 'p'));
  setrlimit(RLIMIT_FSIZE, &old);
  CHECK(files().empty());
}

TEST_CASE_FIXTURE(NewUser, "threads that store and find at once see only whole entries") {
  const Cache cache("");
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> threads(4);
  for (size_t i = 0; i < threads.size(); ++i) {
    threads[i] = std::jthread([&, i] {
      for (int turn = 0; turn < 20; ++turn) {
        cache.store(key(1), std::string(1000 * (i + 1), 'p'));
        wrong += contents_of(cache, key(1)) ? 0 : 1;
      }
    });
  }
  threads.clear();
  CHECK(wrong == 0);
  CHECK(files() == std::set{entry(1)});
}

struct UserOfModel : NewUser {
  Layer layer;
  std::string path = home.file("model.onnx");

  // Either way the model must be right.
  bool is_cached(const autotune_model_options& options = {}) const {
    const ModelHandle model = opened(path, options);
    const Floats x = whole_numbers(2 * Layer::kWidth, 1);
    CHECK(answer(instance_of(model), x) == layer(x));
    return report_of(model).at("cached").as_bool();
  }
};

TEST_CASE_FIXTURE(UserOfModel, "a model is found again under any name, until a weight or an option changes") {
  const char* fixed[] = {"rows=2", nullptr};
  const char* ranged[] = {"rows=1..2", nullptr};
  save(path, layer.file("rows"));
  CHECK_FALSE(is_cached({.dims = fixed}));
  save(path = home.file("copy.onnx"), layer.file("rows"));
  CHECK(is_cached({.dims = fixed}));
  CHECK_FALSE(is_cached({.dims = ranged}));
  CHECK(is_cached({.dims = ranged}));
  CHECK_FALSE(is_cached({.dims = fixed, .exact = 1}));
  CHECK_FALSE(is_cached({.dims = fixed, .math = "bfloat16"}));
  CHECK_FALSE(is_cached({.dims = fixed, .cache = "off"}));
  layer.weights.back() += 1;
  save(path, layer.file("rows"));
  CHECK_FALSE(is_cached({.dims = fixed}));
}

TEST_CASE_FIXTURE(UserOfModel, "weights in a file of their own count too, whatever its date") {
  const std::string data = home.file("weights.bin");
  save(path, Layer::file("2", external("weights.bin")));
  save(data, raw(layer.weights));
  CHECK_FALSE(is_cached());
  CHECK(is_cached());
  const fs::file_time_type date = fs::last_write_time(data);
  layer.weights.back() += 1;
  save(data, raw(layer.weights));
  fs::last_write_time(data, date);
  CHECK_FALSE(is_cached());
}

TEST_CASE_FIXTURE(UserOfModel, "weights that are replaced while the model is read are refused") {
  const std::string data = home.file("weights.bin"), other = home.file("other.bin");
  save(path, Layer::file("2", external("weights.bin")));
  save(data, raw(layer.weights));
  const graph::SourceModel source = graph::read_onnx(path);
  save(other, raw(whole_numbers(std::ssize(layer.weights), 1)));
  fs::rename(other, data);
  CHECK_THROWS_WITH(api::digest_of(source), doctest::Contains("has changed"));
}

TEST_CASE_FIXTURE(UserOfModel, "the host's float mode does not reach the constants that are folded") {
  const Floats ones(Layer::kWidth, 1), tiny(Layer::kWidth, 0x1p-30F);
  const auto row = [](const std::string& name, const Floats& values) {
    return weight(name, {Layer::kWidth}, block(9, raw(values)));
  };
  save(path, onnx_builder::model(input("x", {"1", std::to_string(Layer::kWidth)}) + row("one", ones) +
                                 row("tiny", tiny) + node("Add", {"one", "tiny"}, {"sum"}) +
                                 node("Mul", {"x", "sum"}, {"y"}) + output("y")));
  std::fesetround(FE_UPWARD);
  const ModelHandle model = opened(path, {});
  CHECK(std::fegetround() == FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  CHECK(answer(instance_of(model), ones) == ones);
}

TEST_CASE_FIXTURE(UserOfModel, "a model whose entry is damaged is compiled and stored again") {
  save(path, layer.file("2"));
  CHECK_FALSE(is_cached());
  REQUIRE(files().size() == 1);
  fs::resize_file(*files().begin(), 1000);
  CHECK_FALSE(is_cached());
  CHECK(is_cached());
}

TEST_CASE_FIXTURE(UserOfModel, "a home that cannot be written costs a warning") {
  save(path, layer.file("2"));
  home_variable.set(path.c_str());  // a file, as permissions would not stop root
  CHECK_FALSE(is_cached());
  const std::string warnings = report_of(opened(path, {})).at("warnings").dump();
  CHECK(warnings.find(path + "/.cache/autotune is not used for compiled code: Not a directory") !=
        std::string::npos);
}

}  // namespace
}  // namespace autotune::client
