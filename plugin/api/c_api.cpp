#include "capture/kernels/operands.hpp"
#include "capture/support/error.hpp"
#include "capture/support/text.hpp"
#include "plugin/api/inspection.hpp"
#include "plugin/api/replayer.hpp"
#include "plugin/driver/next.hpp"
#include "plugin/inlane.h"
#include "plugin/read/recent_nodes.hpp"
#include "plugin/state/process.hpp"
#include "plugin/system/per_thread.hpp"

namespace inlane {
namespace {

// What a call returns is valid until the thread's next call.
struct Returned {
  std::string text;
  std::vector<InlaneReplacedNode> replaced;
};

const char* lasting(std::string text) {
  std::string& kept = per_thread<Returned>().text;
  kept = std::move(text);
  return kept.c_str();
}

template <class Action>
const char* error_of(Action action) noexcept {
  const char* error = "out of memory";
  guarded([&] {
    try {
      action();
      error = nullptr;
    } catch (const std::exception& caught) {
      error = lasting(caught.what());
    }
  });
  return error;
}

void declare_scratch(const void* address, std::size_t size) {
  const std::uint64_t start = as_address(address);
  if (size == 0) {
    throw InputError("a scratch buffer must not be empty");
  }
  Memory& memory = process().memory;
  if (!memory.declare_scratch(start, size)) {
    const driver::PointerInfo info = driver::pointer_info(start);
    if (info.memory_type == 0) {
      throw InputError(hex(start) + " is not in device or pinned memory");
    }
    memory.add(BufferKind::kDevice, info.start, info.size);
    memory.declare_scratch(start, size);
  }
}

void declare_kernel(const InlaneKernel* kernel) {
  if (kernel == nullptr || kernel->name == nullptr) {
    throw InputError("a kernel's name must not be null");
  }
  const auto list = [](const InlaneArguments& given) {
    return KernelDeclaration::Arguments(given.items,
                                        given.items + (given.items == nullptr ? 0 : given.count));
  };
  const KernelDeclaration declaration{kernel->name, list(kernel->reads), list(kernel->writes),
                                      list(kernel->scratch), kernel->all_scratch != 0};
  validate(declaration);
  process().memory.declare(declaration);
}

void verify(const InlaneVerifyRequest* request, InlaneVerifyResult* result) {
  if (request == nullptr || result == nullptr) {
    throw InputError("the request and the result must not be null");
  }
  const RaceReport report = verify_graph(*request);
  *result = {static_cast<std::uint32_t>(report.result),
             static_cast<std::uint32_t>(report.nodes.size()),
             {},
             report.orders,
             report.complete ? 1U : 0U,
             lasting(report.message)};
  std::ranges::copy(report.nodes, std::begin(result->nodes));
}

void inspect(void* graph, const char* passes, InlaneInspection* result) {
  if (result == nullptr) {
    throw InputError("the result must not be null");
  }
  std::vector<InlaneReplacedNode>& replaced = per_thread<Returned>().replaced;
  Inspection found = inspect_graph(graph, passes);
  replaced = std::move(found.replaced);
  *result = {lasting(to_json(found.recording)), replaced.data(), replaced.size()};
}

// Operators nest, and the innermost one ends first.
void explain_operator(std::uint64_t since, const char* name, std::span<const InlaneTensor> tensors) {
  std::vector<Operand> operands;
  for (const InlaneTensor& tensor : tensors) {
    operands.push_back({tensor.address, tensor.written != 0 ? Use::kWrite : Use::kRead, tensor.size});
  }
  edit_notes(nodes_since(since), [&](std::span<NodeNote* const> notes) {
    explain_by_schema(operands, touches_in(notes));
    for (NodeNote* note : notes) {
      if (note->op.empty() && name != nullptr) {
        note->op = name;
      }
    }
  });
}

constexpr InlaneApi kApi = {
    INLANE_API_VERSION,
    INLANE_RELEASE,
    [] {
      Process* state = existing_process();
      return state == nullptr ? InlaneTotals{} : state->summary.totals();
    },
    [](const char* label) { guarded([&] { begin_step(label == nullptr ? "" : label); }); },
    [] { return thread_label().c_str(); },
    [](const void* address, std::size_t size) { return error_of([&] { declare_scratch(address, size); }); },
    [](const InlaneKernel* kernel) { return error_of([&] { declare_kernel(kernel); }); },
    [](const InlaneVerifyRequest* request, InlaneVerifyResult* result) {
      return error_of([&] { verify(request, result); });
    },
    [](void* graph, const char* passes, InlaneInspection* result) {
      return error_of([&] { inspect(graph, passes, result); });
    },
    [](const char* label) { guarded([&] { node_label() = label == nullptr ? "" : label; }); },
    [] { return node_label().c_str(); },
    [](std::uint32_t rank) { guarded([&] { process().reporter.set_rank(rank); }); },
    recent_node_count,
    [](std::uint64_t since, const char* name, const InlaneTensor* tensors, std::size_t count) {
      guarded([&] { explain_operator(since, name, {tensors, tensors == nullptr ? 0 : count}); });
    },
};

}  // namespace
}  // namespace inlane

const InlaneApi* inlane_api(uint32_t version) {
  return version <= INLANE_API_VERSION ? &inlane::kApi : nullptr;
}
