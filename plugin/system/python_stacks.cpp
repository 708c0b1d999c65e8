#include "plugin/system/python_stacks.hpp"

#include <algorithm>

#include <cstring>
#include <optional>
#include <span>
#include <string_view>

#include "plugin/system/loader.hpp"

namespace inlane {
namespace {

using Object = const std::byte*;

// The offsets of fields in CPython's structs. They stay the same within a minor version.
struct PythonLayout {
  std::string_view version;
  std::size_t top = 0;                      // in PyThreadState: the innermost frame, or a _PyCFrame
  std::optional<std::size_t> top_within{};  // in that _PyCFrame
  std::size_t caller = 0;                   // in a frame
  std::size_t code = 0;                     // in a frame
  std::size_t instruction = 0;              // in a frame: a pointer into the bytecode, or else an index
  std::optional<std::size_t> owner{};       // in a frame
  std::optional<std::size_t> bytecode{};    // in PyCodeObject
  int index_scale = 1;                      // from such an index to bytes
  std::size_t file = 0;                     // in PyCodeObject; the function's name follows it
  std::size_t first_line = 0;               // in PyCodeObject
  std::size_t line_table = 0;               // in PyCodeObject
  std::size_t ascii = 0;                    // the size of PyASCIIObject
  // In PyCodeObject: co_version, which is 0 or unique. From 3.13 on, it starts again in each interpreter.
  std::optional<std::size_t> serial{};
};

// clang-format off
constexpr std::array kPythonLayouts = {
    PythonLayout{"3.8.",  24, {}, 24, 32, 104, {}, {},  1, 104, 40, 120, 48},
    PythonLayout{"3.9.",  24, {}, 24, 32, 104, {}, {},  1, 104, 40, 120, 48},
    PythonLayout{"3.10.", 24, {}, 24, 32, 96,  {}, {},  2, 104, 40, 120, 48},
    PythonLayout{"3.11.", 56, 8,  48, 32, 56,  69, 184, 1, 112, 72, 136, 48},
    PythonLayout{"3.12.", 56, 0,  8,  0,  56,  70, 192, 1, 112, 68, 136, 40, 92},
    PythonLayout{"3.13.", 72, {}, 8,  0,  56,  70, 200, 1, 112, 68, 136, 40},
    PythonLayout{"3.14.", 72, {}, 8,  0,  56,  74, 208, 1, 112, 68, 136, 40},
};
// clang-format on

// These are the same in all of those versions.
constexpr std::size_t kObjectType = 8;
constexpr std::size_t kObjectLength = 16;
constexpr std::size_t kBytesData = 32;
constexpr std::size_t kStringState = 32;
constexpr std::uint8_t kCompactAscii = 0x60;
constexpr std::uint8_t kFirstOwnerOfShims = 3;  // the interpreter's own frames, between those of functions

template <class T = Object>
T field_at(Object object, std::size_t offset) {
  T value{};
  std::memcpy(static_cast<void*>(&value), object + offset, sizeof(T));
  return value;
}

template <class Pointer>
Pointer python_symbol(const char* name) {
  return reinterpret_cast<Pointer>(loader::global_symbol(name));
}

// Returns null for a pre-release, and for a build whose objects have a longer head, as without the GIL.
const PythonLayout* find_python_layout() {
  const auto get_version = python_symbol<const char* (*)()>("Py_GetVersion");
  const auto* const type = python_symbol<Object>("PyType_Type");
  if (get_version == nullptr || type == nullptr || field_at(type, kObjectType) != type) {
    return nullptr;
  }
  const std::string_view version = get_version();
  const bool is_final = version.find_first_not_of("0123456789.+") == version.find(' ');
  const auto* layout = std::ranges::find_if(
      kPythonLayouts, [&](const PythonLayout& known) { return version.starts_with(known.version); });
  return is_final && layout != kPythonLayouts.end() ? layout : nullptr;
}

// None of these functions needs the GIL.
struct Interpreter {
  const PythonLayout* layout = find_python_layout();
  int (*is_running)() = python_symbol<decltype(is_running)>("Py_IsInitialized");
  Object (*this_thread)() = python_symbol<decltype(this_thread)>("PyGILState_GetThisThreadState");
  int (*line_at)(Object, int) = python_symbol<decltype(line_at)>("PyCode_Addr2Line");
  char32_t (*character_at)(Object, std::size_t) = python_symbol<decltype(character_at)>("PyUnicode_ReadChar");
  Object code_type = python_symbol<Object>("PyCode_Type");
};

const Interpreter& interpreter() {
  static const Interpreter kInterpreter;
  return kInterpreter;
}

Object innermost_frame() {
  const Interpreter& python = interpreter();
  const Object thread = python.layout != nullptr && python.is_running() != 0 ? python.this_thread() : nullptr;
  if (thread == nullptr) {
    return nullptr;
  }
  const Object top = field_at(thread, python.layout->top);
  const auto within = python.layout->top_within;
  return top != nullptr && within ? field_at(top, *within) : top;
}

// Returns null for a frame that belongs to no function.
Object code_of(Object frame, const PythonLayout& layout) {
  constexpr std::uintptr_t kTagBits = 3;  // from 3.14 on
  if (layout.owner && field_at<std::uint8_t>(frame, *layout.owner) >= kFirstOwnerOfShims) {
    return nullptr;
  }
  const Object code =
      field_at(frame, layout.code) - (field_at<std::uintptr_t>(frame, layout.code) & kTagBits);
  return code != nullptr && field_at(code, kObjectType) == interpreter().code_type ? code : nullptr;
}

int instruction_offset(Object frame, Object code, const PythonLayout& layout) {
  return layout.bytecode ? static_cast<int>(field_at(frame, layout.instruction) - (code + *layout.bytecode))
                         : field_at<int>(frame, layout.instruction) * layout.index_scale;
}

std::string_view data_of(Object object, std::size_t offset) {
  return {reinterpret_cast<const char*>(object + offset), field_at<std::size_t>(object, kObjectLength)};
}

// NOLINTBEGIN(readability-magic-numbers)
void append_utf8(std::string& text, char32_t character) {
  unsigned following = 0;
  for (const char32_t limit : {U'\x7f', U'\x7ff', U'\xffff'}) {
    following += character > limit ? 1 : 0;
  }
  text += static_cast<char>((following == 0 ? 0 : 0xff80U >> following) | (character >> (6 * following)));
  while (following-- > 0) {
    text += static_cast<char>(0x80U | ((character >> (6 * following)) & 0x3fU));
  }
}
// NOLINTEND(readability-magic-numbers)

// The text is in `room` unless Python's own bytes serve.
std::string_view text_of(Object string, std::string& room) {
  if ((field_at<std::uint8_t>(string, kStringState) & kCompactAscii) == kCompactAscii) {
    return data_of(string, interpreter().layout->ascii);
  }
  for (std::size_t i = 0; i < field_at<std::size_t>(string, kObjectLength); ++i) {
    append_utf8(room, interpreter().character_at(string, i));
  }
  return room;
}

}  // namespace

PythonStacks::Code& PythonStacks::Known::code_at(const std::byte* object) {
  const PythonLayout& layout = *interpreter().layout;
  const std::uint32_t serial = layout.serial ? field_at<std::uint32_t>(object, *layout.serial) : 0;
  Code& code = codes[object];
  if (serial != 0 && serial == code.serial) {
    return code;
  }
  std::array<std::string, 2> room;
  const std::string_view file = text_of(field_at(object, layout.file), room[0]);
  // These wrap every forward() and every custom operator.
  if (file.ends_with("torch/nn/modules/module.py") || file.ends_with("inlane/_live/labels.py") ||
      file.ends_with("inlane/_live/operators.py")) {
    return code = {.serial = serial, .is_hidden = true};
  }
  const std::string_view function = text_of(field_at(object, layout.file + sizeof(Object)), room[1]);
  const std::string_view line_table = data_of(field_at(object, layout.line_table), kBytesData);
  const int first_line = field_at<int>(object, layout.first_line);
  if (code.first_line != first_line || code.file != file || code.function != function ||
      code.line_table != line_table) {
    code = {.file = std::string(file),
            .function = std::string(function),
            .line_table = std::string(line_table),
            .first_line = first_line};
  }
  code.serial = serial;
  return code;
}

const Frame* PythonStacks::Known::frame_at(const std::byte* object, int offset) {
  Code& code = code_at(object);
  if (code.is_hidden) {
    return nullptr;
  }
  auto known = code.frames.find(offset);
  if (known == code.frames.end()) {
    // Code without lines is the interpreter's own, such as that which follows an __init__.
    const int line = interpreter().line_at(object, offset);
    const Frame frame{code.function, code.file, static_cast<std::uint32_t>(line)};
    known = code.frames.emplace(offset, line < 0 ? nullptr : &*frames.insert(frame).first).first;
  }
  return known->second;
}

Stack PythonStacks::read() {
  constexpr std::size_t kMostKept = 1U << 15U;  // a program may compile code without end
  Object frame = innermost_frame();
  if (frame == nullptr) {
    return {};
  }
  const PythonLayout& layout = *interpreter().layout;
  return known_.with([&](Known& known) {
    if (known.codes.size() + known.stacks.size() > kMostKept) {
      known = {};
    }
    std::array<const Frame*, kMostFrames> shown{};
    std::size_t count = 0;
    for (; frame != nullptr && count < kMostFrames; frame = field_at(frame, layout.caller)) {
      if (const Object code = code_of(frame, layout)) {
        shown.at(count) = known.frame_at(code, instruction_offset(frame, code, layout));
        count += shown.at(count) == nullptr ? 0U : 1U;
      }
    }
    Stack& stack = known.stacks[shown];
    if (stack.empty()) {
      std::vector<Frame> frames(count);
      std::ranges::transform(std::span(shown).first(count), frames.begin(),
                             [](const Frame* one) { return *one; });
      stack = Stack(std::move(frames));
    }
    return stack;
  });
}

}  // namespace inlane
