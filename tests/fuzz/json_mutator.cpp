#include "tests/fuzz/json_mutator.hpp"

#include <random>
#include <vector>

#include "capture/support/json_field.hpp"

namespace inlane::fuzz {
namespace {

using Json = nlohmann::json;

struct Slot {
  Json* holder;
  Json::iterator place;
  std::string key;  // of the nearest object
};

void list_slots(Json& holder, const std::string& key, std::vector<Slot>& slots) {
  for (auto place = holder.begin(); holder.is_structured() && place != holder.end(); ++place) {
    const std::string own = holder.is_object() ? place.key() : key + "[]";
    slots.push_back({&holder, place, own});
    list_slots(*place, own, slots);
  }
}

void mutate(Json& root, std::mt19937& random) {
  static const Json kExtremes = Json::parse(R"([null, true, false, "", [], {}, -1, 0.5, 255, 2147483648,
      4294967295, 9223372036854775807, 18446744073709551615, 1.7e308, -1.7e308, "a\u0000\né"])");
  std::vector<Slot> slots;
  list_slots(root, "", slots);
  if (slots.empty()) {
    return;
  }
  const auto any_of = [&](const auto& items) { return items[random() % items.size()]; };
  const Slot slot = any_of(slots);
  // A value from under the same key elsewhere is likely to be accepted.
  std::erase_if(slots, [&](const Slot& other) { return other.key != slot.key; });
  const Slot like = any_of(slots);
  switch (random() % 7) {
    case 0: slot.holder->erase(slot.place); break;
    case 1: *slot.place = any_of(kExtremes); break;
    case 2: *slot.place = slot.place->is_boolean() ? Json(*slot.place == false) : Json(random() % 8); break;
    case 3:
      if (slot.holder->is_array()) {
        slot.holder->push_back(Json(*like.place));
      }
      break;
    case 4:  // so that optional members spread
      if (slot.place->is_object() && like.place->is_object() && !like.place->empty()) {
        const auto member = std::next(like.place->begin(), static_cast<int>(random() % like.place->size()));
        (*slot.place)[member.key()] = Json(*member);
      }
      break;
    default: *slot.place = Json(*like.place);
  }
}

}  // namespace

std::optional<std::string> mutated_json(std::string_view text, unsigned seed) {
  try {
    Json json = parse_json(text, "JSON");
    std::mt19937 random(seed);
    mutate(json, random);
    return json.dump();
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace inlane::fuzz
