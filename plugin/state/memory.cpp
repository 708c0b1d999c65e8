#include "plugin/state/memory.hpp"

#include <algorithm>
#include <utility>

#include "capture/kernels/ptx_image.hpp"

namespace inlane {

void Memory::add(BufferKind kind, std::uint64_t start, std::uint64_t size, bool pooled) {
  known_.with([&](Known& known) { known.map.add(kind, start, size, pooled); });
}

void Memory::add_tensor(std::uint64_t start, std::uint64_t size, bool pooled) {
  known_.with([&](Known& known) { known.map.add_young(start, size, pooled); });
}

void Memory::add_unseen(BufferKind kind, std::uint64_t start, std::uint64_t size) {
  known_.with([&](Known& known) {
    if (size != 0 && known.map.overlapping(kind, start, size).empty()) {
      known.map.add(kind, start, size);
    }
  });
}

void Memory::add_tensor_map(Bytes descriptor, std::uint64_t address) {
  known_.with([&](Known& known) { known.tensor_maps.add(descriptor, address); });
}

Memory::Doomed Memory::about_to_free(BufferKind kind, std::uint64_t start, std::uint64_t size) {
  return known_.with([&](Known& known) {
    Doomed doomed{known.map.overlapping(kind, start, size)};
    doomed.watched = std::ranges::any_of(doomed.blocks, [](const BlockRef& block) { return block->watched; });
    return doomed;
  });
}

void Memory::freed(BufferKind kind, const Doomed& doomed, const Site& site) {
  known_.with([&](Known& known) {
    for (const BlockRef& block : doomed.blocks) {
      block->freed_at = site;
      known.map.retire(block);
    }
  });
  if (doomed.watched || kind == BufferKind::kMapped) {  // a watched range may have been mapped anew
    ++frees_;
  }
}

bool Memory::free_young_tensor(std::uint64_t start) {
  return known_.with([&](Known& known) { return known.map.retire_young(start); });
}

void Memory::watch(std::span<const Touch> touches) {
  known_.with([&](const Known& /*locked*/) {
    for (const Touch& touch : touches) {
      for (Block* block = touch.access.trusted() ? touch.block.get() : nullptr; block != nullptr;
           block = block->parent.get()) {
        block->watched =
            block->watched || block->buffer.kind != BufferKind::kTensor || !touch.access.buffer.pooled;
      }
    }
  });
}

std::uint64_t Memory::generation() {
  return known_.with([&](const Known& known) { return known.map.generation(); });
}

std::optional<Buffer> Memory::buffer_at(std::uint64_t address) {
  return known_.with([&](const Known& known) {
    const BlockRef block = known.map.find(address);
    return block ? std::optional(block->buffer) : std::nullopt;
  });
}

Touch Memory::resolve(const Access& access) {
  return known_.with([&](const Known& known) { return known.map.resolve(access); });
}

std::optional<Block> Memory::freed_block(const Touch& touch) {
  return known_.with([&](const Known& known) {
    const BlockRef freed = touch.block ? known.map.gone(touch.block, touch.access.address) : nullptr;
    return freed ? std::optional(*freed) : std::nullopt;
  });
}

std::vector<Touch> Memory::touches_of_kernel(const void* function, const std::string& name,
                                             std::span<const Bytes> arguments) {
  return known_.with([&](Known& known) {
    return touches_of(*known.kernels.facts(name), arguments, known.map, known.tensor_maps,
                      known.modules.find(function, name));
  });
}

bool Memory::has_ended(const Touch& touch) {
  return known_.with([&](const Known& /*locked*/) { return touch.block && touch.block->freed; });
}

void Memory::watch_end(const Touch& touch) {
  known_.with([&](const Known& /*locked*/) { touch.block->watched = true; });
}

Site Memory::end_of(const Touch& touch) {
  return known_.with([&](const Known& /*locked*/) { return touch.block->freed_at; });
}

bool Memory::is_alive(const Access& access) {
  const std::optional<Buffer> now = buffer_at(access.address);
  return now && now->generation == access.buffer.generation;
}

std::vector<std::uint32_t> Memory::followed_pointers(const void* function, const std::string& name) {
  return known_.with([&](Known& known) {
    std::vector<std::uint32_t> arguments;
    const ptx::KernelUses* uses = known.modules.find(function, name);
    for (std::uint32_t i = 0; uses != nullptr && i < uses->size(); ++i) {
      const ptx::ParameterUse& parameter = (*uses)[i];
      if (parameter.marked && parameter.words[0].use != Use::kNone &&
          parameter.words[0].use != Use::kUnknown) {
        arguments.push_back(i);
      }
    }
    return arguments;
  });
}

void Memory::load_code(const void* module, std::string_view image) {
  unload_code(module);  // even if the rest fails
  const std::string_view text = ptx::text_in(image);
  // The program waits for this. A large Triton kernel has a tenth of that text.
  constexpr std::size_t kLongestText = 4U << 20U;
  ptx::ModuleUses uses = text.size() <= kLongestText ? ptx::uses_in(text) : ptx::ModuleUses();
  const bool system_scope = ptx::has_system_scope(text);
  known_.with([&](Known& known) { known.modules.load(module, std::move(uses), system_scope); });
}

void Memory::add_part_of_code(const void* part, const void* whole) {
  known_.with([&](Known& known) { known.modules.derive(part, whole); });
}

bool Memory::knows_code(const void* part) {
  return known_.with([&](const Known& known) { return known.modules.knows(part); });
}

void Memory::unload_code(const void* module) {
  known_.with([&](Known& known) { known.modules.unload(module); });
}

bool Memory::declare_scratch(std::uint64_t start, std::uint64_t size) {
  const bool declared = known_.with([&](Known& known) { return known.map.declare_scratch(start, size); });
  if (declared) {
    has_declarations_ = true;
  }
  return declared;
}

void Memory::declare(const KernelDeclaration& kernel) {
  known_.with([&](Known& known) { known.kernels.declare(kernel); });
  has_declarations_ = true;
}

bool Memory::has_system_scope(const void* function) {
  return known_.with([&](const Known& known) { return known.modules.has_system_scope(function); });
}

bool Memory::is_collective(const std::string& kernel) {
  return known_.with([&](Known& known) { return known.kernels.facts(kernel)->collective; });
}

bool Memory::is_declared_as_expansion(const std::string& kernel) {
  return known_.with([&](Known& known) { return known.kernels.facts(kernel)->scratch; });
}

AddressRanges Memory::remote_ranges() {
  return remote.with([](const RemoteMemory& memory) { return memory.ranges(); });
}

}  // namespace inlane
