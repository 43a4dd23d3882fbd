#include "api/digest.h"

#include <link.h>

#include <algorithm>
#include <bit>
#include <span>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "support/hash.h"
#include "support/parallel.h"
#include "support/version.h"
#include "target/host.h"

namespace autotune::api {

struct Digest::State {
  XXH3_state_t hash;
};

namespace {

class ModelDigest {
 public:
  explicit ModelDigest(const ConstantViews& views) {
    std::vector<std::pair<std::string_view, std::string*>> jobs;
    size_t total = 0;
    for (const auto& [name, bytes] : views) {
      jobs.emplace_back(bytes, &of_views_[name]);
      total += bytes.size();
    }
    in_parallel(std::ssize(jobs), hashing_threads(total),
                [&](int64_t job) { *jobs[job].second = Digest().add(jobs[job].first).text(); });
  }

  std::string of(const graph::SourceModel& model) && {
    add(model.opset);
    add(model.graph);
    add(model.functions);
    return digest_.text();
  }

 private:
  void add(int64_t number) { digest_.add(number); }
  void add(double number) { add(std::bit_cast<int64_t>(number)); }
  void add(const std::string& text) { digest_.add(text); }
  void add(const Dim& dim) { add(formula_text(dim)); }
  void add(const graph::SourceAttribute& attribute) { add(attribute.value); }
  void add(const graph::SourceAttribute::Reference& reference) { add(reference.name); }
  void add(const std::shared_ptr<const graph::SourceGraph>& body) { add(*body); }
  void add(const graph::DeclaredDim& dim) { add_all(dim.extent, dim.name); }
  void add(const graph::Declared& value) {
    add_all(value.name, value.type.number(), value.dims, int64_t{value.is_tensor});
  }
  void add(const graph::SourceFunction& function) {
    add_all(function.body, function.defaults, function.opset);
  }
  void add(const graph::SourceNode& node) {
    add_all(node.op, node.domain, node.overload, node.name, node.inputs, node.outputs, node.attributes);
  }
  void add(const graph::SourceGraph& body) {
    add_all(body.inputs, body.initializers, body.nodes, body.outputs, body.declared);
  }
  void add(const graph::Value& value) {
    add_all(value.name, value.type.number(), value.shape, int64_t{value.data != nullptr});
    if (const auto view = of_views_.find(value.name); view != of_views_.end()) {
      digest_.add(view->second);
    } else if (value.data) {
      add(*stored_elements(value).bytes());
    }
  }

  template <typename T>
  void add(const std::optional<T>& maybe) {
    add(int64_t{maybe.has_value()});
    if (maybe) add(*maybe);
  }
  template <typename... T>
  void add(const std::variant<T...>& choice) {
    add(static_cast<int64_t>(choice.index()));
    std::visit([this](const auto& chosen) { this->add(chosen); }, choice);
  }
  template <typename T>
  void add(const std::vector<T>& list) {
    add(std::ssize(list));
    for (const T& item : list) add(item);
  }
  template <typename T, typename Order>
  void add(const std::map<std::string, T, Order>& named) {
    add(std::ssize(named));
    for (const auto& [name, item] : named) add_all(name, item);
  }
  template <typename... T>
  void add_all(const T&... items) {
    (add(items), ...);
  }

  std::map<std::string, std::string> of_views_;
  Digest digest_;
};

}  // namespace

Digest::Digest() : state_(std::make_unique<State>()) { XXH3_128bits_reset(&state_->hash); }
Digest::~Digest() = default;

Digest& Digest::add(int64_t number) {
  XXH3_128bits_update(&state_->hash, &number, sizeof number);
  return *this;
}

Digest& Digest::add(std::string_view bytes) {
  add(std::ssize(bytes));
  XXH3_128bits_update(&state_->hash, bytes.data(), bytes.size());
  return *this;
}

std::string Digest::text() const {
  const XXH128_hash_t hash = XXH3_128bits_digest(&state_->hash);
  return to_hex(hash.high64) + to_hex(hash.low64);
}

int hashing_threads(size_t bytes) {
  constexpr size_t kLeastBytesEach = 8 << 20, kMostThreads = 4;  // more would only wait for memory
  return std::min(usable_threads(),
                  static_cast<int>(std::clamp<size_t>(bytes / kLeastBytesEach, 1, kMostThreads)));
}

std::string digest_of(const graph::SourceModel& model, const ConstantViews& views) {
  return ModelDigest(views).of(model);
}

// The linker puts a hash of its output among the notes of the object that holds this code.
const std::string& build_digest() {
  static const std::string kDigest = [] {
    const auto add_own_notes = [](dl_phdr_info* object, size_t, void* digest) {
      const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
      const auto here = reinterpret_cast<uintptr_t>(&digest_of) - object->dlpi_addr;
      const auto holds_this = [&](const auto& segment) {
        return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
      };
      if (std::ranges::none_of(segments, holds_this)) return 0;
      for (const auto& segment : segments) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers
        const auto* start = reinterpret_cast<const char*>(object->dlpi_addr + segment.p_vaddr);
        if (segment.p_type == PT_NOTE) static_cast<Digest*>(digest)->add({start, segment.p_filesz});
      }
      return 1;
    };
    Digest digest;
    dl_iterate_phdr(add_own_notes, &digest.add(version()));
    return digest.text();
  }();
  return kDigest;
}

}  // namespace autotune::api
