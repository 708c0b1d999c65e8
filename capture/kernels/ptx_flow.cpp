#include "capture/kernels/ptx_flow.hpp"

#include <algorithm>
#include <initializer_list>
#include <string>
#include <unordered_map>
#include <utility>

namespace inlane::ptx {
namespace {

// A family of instructions. Those up to kLoad set their first operand.
enum class Family : std::uint8_t {
  kMove,
  kConvertAddress,
  kSelect,
  kAdd,
  kSubtract,
  kMultiplyAdd,
  kCompute,
  kCompare,
  kOnChip,  // it only reaches shared or tensor memory, if any
  kUpdate,
  kUnknown,
  kLoad,
  kStore,
  kCopy,
  kCall,
  kInert,
};

Family family_of(const Instruction& instruction) {
  static const auto& families = *new auto([] {  // never destroyed, since a module may be loaded at exit
    std::unordered_map<std::string_view, Family> table;
    const auto add = [&](Family family, std::initializer_list<std::string_view> operations) {
      for (const std::string_view operation : operations) {
        table.emplace(operation, family);
      }
    };
    add(Family::kMove, {"mov"});
    add(Family::kConvertAddress, {"cvta"});
    add(Family::kSelect, {"selp", "slct"});
    add(Family::kAdd, {"add", "and", "or", "xor"});
    add(Family::kSubtract, {"sub"});
    add(Family::kMultiplyAdd, {"mad"});
    add(Family::kCompute,
        {"abs",          "activemask", "addc",  "bfe",       "bfi",   "bfind", "bmsk", "brev",  "clz",
         "cnot",         "copysign",   "cos",   "cvt",       "div",   "dp2a",  "dp4a", "elect", "ex2",
         "createpolicy", "fma",        "fns",   "lg2",       "lop3",  "mad24", "madc", "mapa",  "match",
         "max",          "min",        "mma",   "movmatrix", "mul",   "mul24", "neg",  "not",   "popc",
         "prmt",         "rcp",        "redux", "rem",       "rsqrt", "sad",   "shf",  "shfl",  "shl",
         "shr",          "sin",        "sqrt",  "subc",      "szext", "tanh",  "vote", "wgmma"});
    add(Family::kCompare, {"isspacep", "set", "setp", "testp"});
    add(Family::kOnChip, {"ldmatrix", "mbarrier", "stmatrix", "tcgen05"});
    add(Family::kUpdate, {"atom", "red"});
    add(Family::kLoad, {"ld", "ldu"});
    add(Family::kStore, {"st"});
    add(Family::kCopy, {"cp"});
    add(Family::kCall, {"call"});
    add(Family::kInert,
        {"", "applypriority", "bar", "barrier", "bra", "brkpt", "exit", "fence", "griddepcontrol", "membar",
         "nanosleep", "pmevent", "prefetch", "prefetchu", "ret", "setmaxnreg", "trap"});
    return table;
  }());
  if (instruction.operation() == "wmma") {
    const Family otherwise = instruction.has(".store") ? Family::kStore : Family::kCompute;
    return instruction.has(".load") ? Family::kLoad : otherwise;
  }
  const auto found = families.find(instruction.operation());
  return found == families.end() ? Family::kUnknown : found->second;
}

bool is_result(const Term& term, Family family) {
  return family <= Family::kLoad && term.operand == 0 && !term.address;
}

// Assertions, printing and the maths library follow no pointer but those that they are given.
bool is_library_function(std::string_view name) {
  return name == "__assertfail" || name == "vprintf" || name.starts_with("__internal_") ||
         name.starts_with("__nv_");
}

class FlowBuilder {
 public:
  explicit FlowBuilder(const Entry& entry) : entry_(entry), values_(entry, survey()) {}

  std::optional<Flow> build() && {
    for (std::size_t i = 0; i < entry_.body.size(); ++i) {
      values_.move_to(i);
      follow(entry_.body[i], families_[i]);
    }
    auto values = std::move(values_).finish();
    return values ? std::optional(Flow{*std::move(values), std::move(sinks_)}) : std::nullopt;
  }

 private:
  using Kind = Value::Kind;

  // Returns how often each name is set.
  std::vector<std::uint32_t> survey() {
    std::vector<std::uint32_t> definitions(entry_.names.size());
    is_used_.resize(entry_.names.size());
    for (const Instruction& instruction : entry_.body) {
      const Family family = families_.emplace_back(family_of(instruction));
      for (const Term& term : instruction.terms) {
        definitions[term.name] += is_result(term, family) ? 1U : 0U;
        is_used_[term.name] = is_used_[term.name] || !is_result(term, family) || family == Family::kUnknown;
      }
    }
    return definitions;
  }

  void follow(const Instruction& instruction, Family family) {
    switch (family) {
      case Family::kMove: move(instruction); break;
      case Family::kConvertAddress: convert_address(instruction); break;
      case Family::kSelect: compute(instruction, Kind::kChoice, 1, 2); break;
      case Family::kAdd: compute(instruction, Kind::kSum, 1, 2); break;
      case Family::kSubtract: compute(instruction, Kind::kSum, 1, 1); break;
      case Family::kMultiplyAdd: compute(instruction, Kind::kSum, 3, 3); break;
      case Family::kCompute: compute(instruction, Kind::kNumber); break;
      case Family::kCompare: define(instruction, {.kind = Kind::kNumber}); break;
      case Family::kLoad: load(instruction); break;
      case Family::kUpdate: update(instruction); break;
      case Family::kStore:
        access(instruction, Role::kWrite);
        give_away(instruction, 1);
        break;
      case Family::kOnChip:
        give_away(instruction, 1);
        define(instruction, loaded(instruction));
        break;
      case Family::kCopy: copy(instruction); break;
      case Family::kCall: call(instruction); break;
      case Family::kUnknown: unknown(instruction); break;
      case Family::kInert: break;
    }
  }

  void define(const Instruction& instruction, Value value, bool sure = true) {
    const ValueId id = values_.add(std::move(value));
    for (const Term& term : instruction.terms) {
      if (term.operand == 0 && !term.address) {
        values_.set(term.name, id, sure && !instruction.guarded);
      }
    }
  }

  // The operands from `first` to `last` are the bases.
  Value value_of(const Instruction& instruction, Kind kind, std::uint32_t first = 1, std::uint32_t last = 0) {
    Value value{.kind = kind};
    for (const Term& term : instruction.terms) {
      if (term.operand != 0) {
        const bool is_base = term.operand >= first && term.operand <= last;
        (is_base ? value.bases : value.others).push_back(values_.get(term.name));
      }
    }
    return value;
  }

  void compute(const Instruction& instruction, Kind kind, std::uint32_t first = 1, std::uint32_t last = 0) {
    const bool is_wide = instruction.type_size() == kWordSize || instruction.has(".wide");
    define(instruction,
           is_wide ? value_of(instruction, kind, first, last) : value_of(instruction, Kind::kNumber));
  }

  // A move may also split a register, or put one together from halves.
  void move(const Instruction& instruction) {
    if (std::ranges::any_of(instruction.terms, &Term::grouped)) {
      compute(instruction, instruction.terms[0].grouped ? Kind::kNumber : Kind::kOpaque);
    } else {
      compute(instruction, Kind::kChoice, 1, 1);
    }
  }

  void convert_address(const Instruction& instruction) {
    Value value = is_on_chip(instruction) ? value_of(instruction, Kind::kVariable)
                                          : value_of(instruction, Kind::kChoice, 1, 1);
    value.pointer = true;
    define(instruction, std::move(value));
  }

  static bool is_on_chip(const Instruction& instruction) {
    return instruction.has(".shared") || instruction.has(".local");
  }

  static Value loaded(const Instruction& instruction) {
    return {.kind = instruction.type_size() >= kWordSize ? Kind::kOpaque : Kind::kNumber};
  }

  static const Term* address_in(const Instruction& instruction) {
    const auto found = std::ranges::find_if(instruction.terms, &Term::address);
    return found == instruction.terms.end() ? nullptr : &*found;
  }

  void access_anywhere(Role role) { sinks_.push_back({values_.add({.kind = Kind::kOpaque}), role}); }

  void access(const Term* address, Role role) {
    if (address == nullptr) {
      access_anywhere(role);
    } else {
      sinks_.push_back({values_.get(address->name), role});
    }
  }

  void access(const Instruction& instruction, Role role) {
    if (!is_on_chip(instruction)) {
      access(address_in(instruction), role);
    }
  }

  void give_away(const Instruction& instruction, std::uint32_t first_operand) {
    for (const Term& term : instruction.terms) {
      if (term.operand >= first_operand) {
        sinks_.push_back({values_.get(term.name), Role::kEscape});
      }
    }
  }

  void load(const Instruction& instruction) {
    if (!load_parameter(instruction)) {
      access(instruction, Role::kRead);
      define(instruction, loaded(instruction));
    }
  }

  // Returns false unless the instruction loads from a fixed place within one of the kernel's parameters.
  bool load_parameter(const Instruction& instruction) {
    const Term* address = address_in(instruction);
    if (address == nullptr || address->name >= entry_.parameters.size() || !address->offset) {
      return false;
    }
    const Parameter& parameter = entry_.parameters[address->name];
    const auto count = static_cast<std::uint64_t>(address - instruction.terms.data());
    const std::uint64_t size = instruction.type_size();
    const bool has_gaps = count > 1 ? !instruction.has(".v" + std::to_string(count))
                                    : instruction.has(".v2") || instruction.has(".v4");
    std::uint64_t offset = address->offset.value_or(0);
    if (has_gaps || size == 0 || size > kWordSize || offset % size != 0 ||
        offset + count * size > parameter.size) {
      return false;
    }
    for (std::size_t i = 0; i < count; ++i, offset += size) {
      const ValueId value = values_.add({.kind = size == kWordSize ? Kind::kWord : Kind::kPiece,
                                         .pointer = parameter.marked && size == kWordSize,
                                         .parameter = address->name,
                                         .word = static_cast<std::uint32_t>(offset / kWordSize)});
      values_.set(instruction.terms[i].name, value, !instruction.guarded);
    }
    return true;
  }

  // An update that exchanges, or whose result is used, depends on who came before it, as a counter does.
  void update(const Instruction& instruction) {
    const bool sees_order = instruction.has(".exch") || instruction.has(".cas") ||
                            std::ranges::any_of(instruction.terms, [&](const Term& term) {
                              return is_result(term, Family::kUpdate) && is_used_[term.name];
                            });
    access(instruction, Role::kAtomic);
    if (sees_order) {
      access(instruction, Role::kWrite);
    }
    give_away(instruction, instruction.operation() == "atom" ? 2 : 1);
    define(instruction, loaded(instruction));
  }

  // A copy names the space of its destination first, and then that of its source.
  void copy(const Instruction& instruction) {
    if (!instruction.has(".global") || instruction.has(".prefetch")) {
      return;
    }
    const bool to_global = instruction.find(".global") < instruction.find(".shared");
    const auto address = std::ranges::find_if(instruction.terms, [&](const Term& term) {
      return term.address && term.operand == (to_global ? 0U : 1U);
    });
    const bool by_map = instruction.has(".tensor");
    Role role = by_map ? Role::kMapRead : Role::kRead;
    if (instruction.has(".reduce")) {
      role = by_map ? Role::kMapAtomic : Role::kAtomic;
    } else if (to_global) {
      role = by_map ? Role::kMapWrite : Role::kWrite;
    }
    access(address == instruction.terms.end() ? nullptr : &*address, role);
  }

  void call(const Instruction& instruction) {
    give_away(instruction, 0);
    if (std::ranges::none_of(instruction.terms, [&](const Term& term) {
          return is_library_function(entry_.names[term.name]);
        })) {
      access_anywhere(Role::kWrite);
    }
  }

  void unknown(const Instruction& instruction) {
    give_away(instruction, 0);
    if (instruction.has_address) {
      access_anywhere(Role::kWrite);
    }
    define(instruction, {.kind = Kind::kOpaque}, false);
  }

  const Entry& entry_;
  std::vector<Family> families_;
  std::vector<bool> is_used_;
  Values values_;
  std::vector<Sink> sinks_;
};

}  // namespace

std::optional<Flow> flow_of(const Entry& entry) { return FlowBuilder(entry).build(); }

}  // namespace inlane::ptx
