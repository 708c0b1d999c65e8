#include "capture/kernels/ptx_uses.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "capture/kernels/ptx_flow.hpp"

namespace inlane::ptx {
namespace {

constexpr std::uint32_t kTensorMapSize = 128;

class Roles {
 public:
  // Returns false if it was there already.
  bool add(Role role) {
    const bool is_new = !has(role);
    bits_ |= bit(role);
    return is_new;
  }
  [[nodiscard]] bool has(Role role) const { return (bits_ & bit(role)) != 0; }

 private:
  static unsigned bit(Role role) { return 1U << static_cast<unsigned>(role); }
  unsigned bits_ = 0;
};

bool is_for_map(Role role) { return role >= Role::kMapRead && role <= Role::kMapAtomic; }

// What happens to the memory, be it by an address or by a tensor map.
Role effect_of(Role role) {
  switch (role) {
    case Role::kMapRead: return Role::kRead;
    case Role::kMapWrite: return Role::kWrite;
    case Role::kMapAtomic: return Role::kAtomic;
    default: return role;
  }
}

// How good a claim a value has to be the address in a sum.
enum class Claim : std::uint8_t { kNone, kPossible, kSure };

// A value has the best claim of its bases.
std::vector<Claim> claims_of(const std::vector<Value>& values) {
  std::vector<Value::List> users(values.size());
  std::vector<std::pair<ValueId, Claim>> pending;
  for (ValueId id = 0; id < values.size(); ++id) {
    const Value& value = values[id];
    for (const ValueId base : value.bases) {
      users[base].push_back(id);
    }
    if (value.pointer || value.kind == Value::Kind::kWord || value.kind == Value::Kind::kOpaque) {
      pending.emplace_back(id, value.pointer ? Claim::kSure : Claim::kPossible);
    }
  }
  std::vector<Claim> claims(values.size());
  while (!pending.empty()) {
    const auto [id, claim] = pending.back();
    pending.pop_back();
    if (claims[id] < claim) {
      claims[id] = claim;
      for (const ValueId user : users[id]) {
        pending.emplace_back(user, claim);
      }
    }
  }
  return claims;
}

// Follows each role back from its sinks to the parameters. A value is visited once for each role.
class Tracer {
 public:
  Tracer(const Entry& entry, const Flow& flow)
      : entry_(entry), values_(flow.values), claims_(claims_of(values_)), seen_(values_.size()) {
    for (const Parameter& parameter : entry.parameters) {
      words_.emplace_back((parameter.size + kWordSize - 1) / kWordSize);
    }
    for (const Sink& sink : flow.sinks) {
      if (sink.role != Role::kEscape && claims_[sink.value] == Claim::kNone) {
        lose(sink.role);
      }
      reach(sink.value, sink.role);
    }
    while (!pending_.empty()) {
      const Sink next = pending_.back();
      pending_.pop_back();
      if (next.role == Role::kOffset || next.role == Role::kEscape) {
        trace_bits(values_[next.value], next.role);
      } else {
        trace_address(values_[next.value], next.role);
      }
    }
  }

  [[nodiscard]] KernelUses uses() const {
    KernelUses uses;
    for (std::size_t i = 0; i < words_.size(); ++i) {
      const Parameter& parameter = entry_.parameters[i];
      ParameterUse& use =
          uses.emplace_back(ParameterUse{parameter.size, {}, parameter.marked && !words_[i].empty()});
      for (const Roles roles : words_[i]) {
        const bool pointer =
            parameter.marked || roles.has(Role::kRead) || roles.has(Role::kWrite) || roles.has(Role::kAtomic);
        const bool may_be_pointer = pointer || (roles.has(Role::kEscape) && parameter.size >= kWordSize);
        const bool in_place = roles.has(Role::kAtomic) || (roles.has(Role::kRead) && roles.has(Role::kWrite));
        use.words.push_back({may_be_pointer ? use_of(roles) : Use::kNone, pointer, in_place});
      }
    }
    return uses;
  }

 private:
  using Kind = Value::Kind;

  void reach(ValueId value, Role role) {
    if (seen_[value].add(role)) {
      pending_.push_back({value, role});
    }
  }

  void reach(const Value::List& values, Role role) {
    for (const ValueId value : values) {
      reach(value, role);
    }
  }

  // An access whose address comes from no parameter may reach any memory.
  void lose(Role role) { anywhere_.add(effect_of(role)); }

  void hide(std::uint32_t parameter) {
    for (Roles& roles : words_[parameter]) {
      roles.add(Role::kEscape);
    }
  }

  // A number may serve as an offset, but a pointer that does so may be the real base.
  void trace_bits(const Value& value, Role role) {
    role = value.pointer ? Role::kEscape : role;
    if (value.kind == Kind::kParameterAddress) {
      hide(value.parameter);
    } else if (value.kind == Kind::kWord || value.kind == Kind::kPiece) {
      words_[value.parameter][value.word].add(role);
    }
    reach(value.bases, role);
    reach(value.others, role);
  }

  void trace_address(const Value& value, Role role) {
    switch (value.kind) {
      case Kind::kChoice: reach(value.bases, role); break;
      case Kind::kSum: trace_sum(value, role); break;
      case Kind::kWord:
        words_[value.parameter][value.word].add(is_for_map(role) ? Role::kRead : role);
        [[fallthrough]];
      case Kind::kVariable:
        if (is_for_map(role)) {  // a map in memory does not show its tensor
          lose(role);
        }
        break;
      case Kind::kParameterAddress:
        if (is_for_map(role) && entry_.parameters[value.parameter].size == kTensorMapSize) {
          words_[value.parameter][0].add(effect_of(role));
        } else if (is_for_map(role)) {
          lose(role);
          hide(value.parameter);
        } else {
          hide(value.parameter);
        }
        break;
      case Kind::kNumber:
      case Kind::kOpaque:
      case Kind::kPiece:
        lose(role);
        trace_bits(value, Role::kEscape);
        break;
    }
  }

  void trace_sum(const Value& sum, Role role) {
    Claim best = Claim::kNone;
    for (const ValueId base : sum.bases) {
      best = std::max(best, claims_[base]);
    }
    const auto claimants = std::ranges::count(sum.bases, best, [&](ValueId base) { return claims_[base]; });
    if (best == Claim::kNone || claimants > 1) {
      lose(role);
      reach(sum.bases, Role::kEscape);
      reach(sum.others, best == Claim::kNone ? Role::kEscape : Role::kOffset);
      return;
    }
    for (const ValueId base : sum.bases) {
      reach(base, claims_[base] == best ? role : Role::kOffset);
    }
    reach(sum.others, Role::kOffset);
  }

  // Nothing can add to a write. Every lesser use only holds if no access that was lost could add to it.
  [[nodiscard]] Use use_of(Roles roles) const {
    if (roles.has(Role::kWrite) || (roles.has(Role::kAtomic) && roles.has(Role::kRead))) {
      return Use::kWrite;
    }
    if (roles.has(Role::kEscape) || anywhere_.has(Role::kWrite)) {
      return Use::kUnknown;
    }
    for (const Role role : {Role::kRead, Role::kAtomic}) {
      if (anywhere_.has(role) && !roles.has(role)) {
        return Use::kUnknown;
      }
    }
    if (roles.has(Role::kAtomic)) {
      return Use::kAtomic;
    }
    return roles.has(Role::kRead) ? Use::kRead : Use::kNone;
  }

  const Entry& entry_;
  const std::vector<Value>& values_;
  std::vector<Claim> claims_;
  std::vector<Roles> seen_;
  std::vector<Sink> pending_;
  std::vector<std::vector<Roles>> words_;  // by parameter
  Roles anywhere_;
};

}  // namespace

bool has_system_scope(std::string_view text) {
  return std::ranges::any_of(std::array{".sys.", ".sys;"}, [&](const char* modifier) {
    return text.find(modifier) != std::string_view::npos;
  });
}

ModuleUses uses_in(std::string_view text) {
  ModuleUses uses;
  for_each_entry(text, [&](const Entry& entry) {
    if (const std::optional<Flow> flow = flow_of(entry)) {
      uses.emplace(entry.name, Tracer(entry, *flow).uses());
    }
  });
  return uses;
}

}  // namespace inlane::ptx
