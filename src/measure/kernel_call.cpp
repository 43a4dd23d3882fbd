#include "measure/kernel_call.h"

#include <algorithm>

#include "plan/wire.h"
#include "support/hash.h"
#include "worker/compare.h"

namespace autotune {

HostArray::HostArray(std::string contents, size_t argument)
    : bytes(std::make_shared<const std::string>(std::move(contents))),
      key(hash_combine(hash_bytes(*bytes), argument)) {}

KernelCall::KernelCall(TrialRequest request, const KernelInputs& inputs) : request_(std::move(request)) {
  std::vector<Buffer>& buffers = request_.plan.buffers;
  for (size_t i = 0; i < inputs.arguments.size(); ++i) {
    const KernelArgument& argument = inputs.arguments[i];
    const std::optional<HostArray>& fill = inputs.fills[i];
    if (argument.role != KernelArgument::Role::kInput) {
      if (is_integer(argument.dtype)) buffers[i].poison = kIntegerPoisonByte;
      if (!fill) continue;
      const int32_t initial = add_upload("initial contents", i, *fill);
      buffers[i].initial = initial;
    } else if (fill) {
      buffers[i].contents = Contents::kUploaded;
      buffers[i].key = fill->key;
      uploads_.push_back(*fill);
    } else {
      buffers[i].contents = Contents::kSeeded;
      buffers[i].data = std::get<SeededData>(argument.fill);
      buffers[i].key = hash_combine(hash_bytes(wire::encode(buffers[i])), i);
    }
  }
}

KernelCall& KernelCall::untimed() {
  request_.sampling.most_samples = 0;
  return *this;
}

void KernelCall::expect(const HostArray& expected, Check check) {
  check.expected = add_upload("reference", check.found, expected);
  request_.plan.checks.push_back(std::move(check));
}

int32_t KernelCall::add_upload(const std::string& role, size_t argument, const HostArray& array) {
  std::vector<Buffer>& buffers = request_.plan.buffers;
  buffers.push_back({.name = "the " + role + " of " + buffers[argument].name,
                     .bytes = std::ssize(*array.bytes),
                     .contents = Contents::kUploaded,
                     .key = array.key,
                     .dtype = buffers[argument].dtype});
  uploads_.push_back(array);
  return static_cast<int32_t>(buffers.size() - 1);
}

void KernelCall::upload(WorkerLink& link, const Deadline& deadline) const {
  if (std::ranges::all_of(uploads_, [&](const HostArray& array) { return link.held().contains(array.key); }))
    return;
  // All of them, since making room for one could evict another.
  for (const HostArray& array : uploads_)
    link.upload(array.key, std::as_bytes(std::span(*array.bytes)), deadline);
}

void KernelCall::send_ahead(WorkerLink& link, const Deadline& deadline, const std::string& tag) const {
  upload(link, deadline);
  link.send_ahead(request_, tag);
}

Done KernelCall::run(WorkerLink& link, const Deadline& deadline, const std::string& tag) const {
  if (tag.empty()) link.open(deadline);  // what was sent ahead may yet cost the worker
  upload(link, deadline);
  return link.run(request_, deadline, tag);
}

std::string KernelCall::fetch(size_t buffer, WorkerLink& link, const Deadline& deadline) const {
  return link.fetch({static_cast<int32_t>(buffer), 0, request_.plan.buffers[buffer].bytes}, deadline);
}

bool has_integer_output(const std::vector<KernelArgument>& arguments) {
  return std::ranges::any_of(arguments, [](const KernelArgument& argument) {
    return argument.role == KernelArgument::Role::kOutput && is_integer(argument.dtype);
  });
}

std::optional<std::string> first_unwritten(const KernelArgument& output, const std::string& found,
                                           const std::string& again) {
  const bool is_whole = is_integer(output.dtype);
  if (output.role != KernelArgument::Role::kOutput || (is_whole && again.empty())) return std::nullopt;
  const Buffer buffer{.dtype = output.dtype};
  const size_t size = size_of(output.dtype);
  for (size_t at = 0; at < found.size(); at += size) {
    if (is_whole ? found.compare(at, size, again, at, size) != 0
                 : is_poison(buffer, reinterpret_cast<const std::byte*>(&found[at])))
      return element_name(output.name, output.shape, at / size);
  }
  return std::nullopt;
}

}  // namespace autotune
