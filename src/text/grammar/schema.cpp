#include "text/grammar/schema.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <utility>

#include "text/grammar/keywords.hpp"
#include "text/grammar/reference.hpp"

namespace pestle::text {
namespace {

constexpr std::size_t max_subschemas = 20'000;
/// Of `$ref`, `allOf`, `anyOf`, `oneOf`, `not` and `if` around one value.
constexpr int max_combinator_depth = 64;

/// Works from a queue, because references can chain further than the stack reaches.
class Reader {
 public:
  Reader(bool is_loose, GrammarBudget& budget) : is_loose_(is_loose), budget_(budget), keywords_(budget) {}

  std::deque<Schema> read_all(const Json& document) {
    schema_at({.value = &document, .base = &document});
    for (; !unread_.empty(); unread_.pop_front()) {
      const SchemaPlace& place = unread_.front().first;
      at_path(place.path, [&] { read(place, *unread_.front().second); });
    }
    for (const Schema& schema : schemas_) height_of(schema, 0);
    return std::move(schemas_);
  }

 private:
  Schema& add(const std::string& path) {
    if (schemas_.size() == max_subschemas)
      reject_argument("too large: over the limit of {} subschemas", max_subschemas);
    budget_.spend(16 + path.size() / 16);
    return schemas_.emplace_back(Schema{.path = path});
  }

  const Schema* schema_at(const SchemaPlace& place) {
    Schema*& schema = by_value_[place.value];
    if (schema == nullptr) {
      schema = &add(place.path);
      unread_.emplace_back(place, schema);
    }
    return schema;
  }

  std::vector<const Schema*> schemas_in(const SchemaPlace& list) {
    std::vector<const Schema*> schemas;
    for (const Json& entry : *list.value)
      schemas.push_back(schema_at(list.child(std::to_string(schemas.size()), entry)));
    return schemas;
  }

  void read(const SchemaPlace& place, Schema& schema) {
    const Json& json = *place.value;
    if (json == false) schema.shape = Shape{.types = 0};
    schema.is_partial = is_loose_ && !json.is_boolean() && !json.is_object();
    if (json.is_boolean() || schema.is_partial) return;
    if (!json.is_object())
      reject_argument("a schema must be an object or a boolean, not {}", json.type_name());
    Shape shape;
    PropertyTable table;
    bool has_shape = false;
    const auto read_keyword = [&](const std::string& name, const Json& value) {
      budget_.spend(1 + place.path.size() / 16);
      if (name == "nullable") {
        require_form(value.is_boolean(), name, "true or false");
        shape.is_nullable = value == true;
      } else if (!read_combinator(place, name, value, schema)) {
        has_shape |= read_array_keyword(place, name, value, shape.array) ||
                     read_object_keyword(place, name, value, shape.object, table) ||
                     read_dependencies(place, name, value, schema, shape.object) ||
                     keywords_.read(json, name, value, shape);
      }
    };
    for (const auto& keyword : json.get_ref<const Json::object_t&>())
      or_if_loose(
          is_loose_, budget_, [&] { read_keyword(keyword.first, keyword.second); },
          [&] { schema.is_partial = true; });
    // Keys that a pattern would have allowed must not count as others.
    if (schema.is_partial && json.contains("patternProperties")) {
      table.others = nullptr;
      shape.object.mentions_others = has_shape = true;
    }
    if (shape.object.lists_properties || shape.object.mentions_others)
      shape.object.tables = {std::make_shared<const PropertyTable>(std::move(table))};
    // That is all that `nullable` means in OpenAPI 3.0.3: `enum` and the other keywords may still rule null
    // out.
    if (shape.is_nullable) shape.types |= json_type::null;
    if (has_shape) schema.shape = std::move(shape);
    if (json.contains("oneOf")) require_discriminator(json, schema);
  }

  bool read_combinator(const SchemaPlace& place, const std::string& name, const Json& value, Schema& schema) {
    if (name == "$ref") {
      require_form(value.is_string(), name, "a string");
      const Schema*& target = by_reference_[{place.base, value.get<std::string>()}];
      if (target == nullptr) target = schema_at(place.resolve(value.get_ref<const std::string&>(), budget_));
      schema.all_of.push_back(target);
    } else if (name == "allOf" || name == "anyOf" || name == "oneOf") {
      require_form(value.is_array() && !value.empty(), name, "a list of one or more schemas");
      const std::vector<const Schema*> branches = schemas_in(place.child(name, value));
      if (name == "allOf") schema.all_of.insert(schema.all_of.end(), branches.begin(), branches.end());
      if (name == "anyOf") schema.choices.push_back({branches});
      if (name == "oneOf") schema.choices.push_back({branches, "'oneOf'", true});
    } else if (name == "not" && (value == true || value == Json::object())) {
      schema.all_of.push_back(constants(Json::array(), place.path)[0]);
    } else if (name == "not") {
      schema.nots.push_back({schema_at(place.child(name, value))});
    } else if (name == "if") {
      const Conjunction then = sibling(place, "then");
      const Conjunction otherwise = sibling(place, "else");
      if (!then.empty() || !otherwise.empty())
        add_condition(schema_at(place.child(name, value)), then, otherwise, "'if'", schema);
    } else if (name == "const") {
      schema.all_of.push_back(constant(value, place.path));
    } else if (name == "enum") {
      require_form(value.is_array(), name, "a list");
      schema.choices.push_back({constants(value, place.path)});
    } else {
      return false;
    }
    return true;
  }

  /// Empty if the schema at `place` lacks the keyword.
  Conjunction sibling(const SchemaPlace& place, const std::string& name) {
    const auto found = place.value->find(name);
    return found == place.value->end() ? Conjunction() : Conjunction{schema_at(place.child(name, *found))};
  }

  void add_condition(const Schema* condition, Conjunction then, Conjunction otherwise,
                     std::string_view keyword, Schema& schema) {
    Schema& holding = add(schema.path);
    holding.all_of = std::move(then);
    holding.all_of.insert(holding.all_of.begin(), condition);
    Schema& failing = add(schema.path);
    failing.all_of = std::move(otherwise);
    failing.nots = {{condition}};
    schema.choices.push_back({{&holding, &failing}, keyword});
  }

  bool read_dependencies(const SchemaPlace& place, const std::string& name, const Json& value, Schema& schema,
                         ObjectRules& rules) {
    // Draft 7's `dependencies` was later split into the other two.
    if (name != "dependencies" && name != "dependentRequired" && name != "dependentSchemas") return false;
    require_form(value.is_object(), name, "an object");
    const SchemaPlace entries = place.child(name, value);
    for (const auto& [key, demand] : value.get_ref<const Json::object_t&>()) {
      Schema& with_key = add(place.path);
      with_key.shape = Shape{.types = json_type::object, .object = {.required = {key}}};
      if (name == "dependentSchemas" || (name == "dependencies" && !demand.is_array())) {
        add_condition(&with_key, {schema_at(entries.child(key, demand))}, {}, "dependent schema", schema);
        continue;
      }
      for (const std::string& needed : read_names(name, demand)) {
        Schema& without = add(place.path);
        const PropertyTable lacking{.named = {{needed, constants(Json::array(), place.path)[0]}}};
        without.shape =
            Shape{.object = {.order = {needed}, .tables = {std::make_shared<const PropertyTable>(lacking)}}};
        schema.nots.push_back({&with_key, &without});
        rules.mentioned.insert(needed);
      }
    }
    return true;
  }

  bool read_array_keyword(const SchemaPlace& place, const std::string& name, const Json& value,
                          ArrayRules& rules) {
    if (name == "contains") {
      const auto count = [&](const char* keyword, std::uint32_t otherwise) {
        return place.value->contains(keyword) ? read_count(keyword, place.value->at(keyword)) : otherwise;
      };
      const CountRange range{count("minContains", 1), count("maxContains", Grammar::unbounded)};
      rules.tallies = {{schema_at(place.child(name, value)), range}};
      return true;
    }
    // Before draft 2020-12, a tuple was a list in `items`, and `additionalItems` was for the rest.
    if (name == "prefixItems" || (name == "items" && value.is_array())) {
      require_form(value.is_array(), name, "a list of schemas");
      require_form(rules.prefix.empty(), "items", "one schema beside 'prefixItems'");
      for (const Schema* item : schemas_in(place.child(name, value))) rules.prefix.push_back({item});
      return true;
    }
    const auto follows_tuple = [&] {
      return place.value->contains("items") && place.value->at("items").is_array();
    };
    if (name != "items" && (name != "additionalItems" || !follows_tuple())) return false;
    rules.rest = {schema_at(place.child(name, value))};
    return true;
  }

  bool read_object_keyword(const SchemaPlace& place, const std::string& name, const Json& value,
                           ObjectRules& rules, PropertyTable& table) {
    if (name == "properties" || name == "patternProperties") {
      require_form(value.is_object(), name, "an object of schemas");
      const SchemaPlace entries = place.child(name, value);
      for (const auto& entry : value.get_ref<const Json::object_t&>()) {
        const Schema* property = schema_at(entries.child(entry.first, entry.second));
        if (name == "properties") {
          rules.declare(entry.first);
          table.named[entry.first] = property;
        } else {
          const auto pattern = [&] { return keywords_.language_of(entry.first); };
          table.patterned.emplace_back(for_keywords("'patternProperties'", pattern), property);
        }
      }
      rules.lists_properties |= name == "properties" || !value.empty();
    } else if (name == "additionalProperties") {
      table.others = schema_at(place.child(name, value));
      rules.mentions_others = true;
    } else if (name == "propertyNames") {
      rules.names = {schema_at(place.child(name, value))};
    } else {
      return false;
    }
    return true;
  }

  /// Pydantic leaves a tag with a default out of `required`, yet needs it to tell the branches apart.
  static void require_discriminator(const Json& json, Schema& schema) {
    const auto discriminator = json.find("discriminator");
    if (discriminator == json.end()) return;
    const auto name = discriminator->find("propertyName");
    if (name == discriminator->end() || !name->is_string()) return;
    if (!schema.shape) schema.shape.emplace();
    schema.shape->object.required.insert(name->get<std::string>());
  }

  /// One schema for all the scalars of `values`, and one for each other value.
  std::vector<const Schema*> constants(const Json& values, const std::string& path) {
    Schema& scalars = add(path);
    scalars.shape = Shape{.types = 0, .states_type = true, .scalars = Scalars()};
    std::vector<const Schema*> branches{&scalars};
    for (const Json& value : values) {
      budget_.spend(8);
      if (value.is_structured()) branches.push_back(constant(value, path));
      if (!value.is_structured()) add_scalar(value, *scalars.shape);
    }
    return branches;
  }

  /// The schema that only `value` satisfies.
  const Schema* constant(const Json& value, const std::string& path) {
    Schema& schema = add(path);
    Shape& shape = schema.shape.emplace();
    shape.states_type = true;
    const auto size = static_cast<std::uint32_t>(value.size());
    if (value.is_array()) {
      shape.types = json_type::array;
      shape.array.count = {size, size};
      for (const Json& item : value) shape.array.prefix.push_back({constant(item, path)});
    } else if (value.is_object()) {
      shape.types = json_type::object;
      PropertyTable table{.others = constants(Json::array(), path)[0]};
      for (const auto& [key, member] : value.get_ref<const Json::object_t&>()) {
        shape.object.declare(key);
        table.named[key] = constant(member, path);
        shape.object.required.insert(key);
      }
      shape.object.tables = {std::make_shared<const PropertyTable>(std::move(table))};
    } else {
      add_scalar(value, shape);
    }
    return &schema;
  }

  /// How deep combinators nest below `schema`, which itself lies `depth` deep in them.
  int height_of(const Schema& schema, int depth) {
    constexpr int being_measured = -1;
    const auto [entry, is_new] = heights_.try_emplace(&schema, being_measured);
    int& height = entry->second;
    if (!is_new && height == being_measured)
      reject_argument("at {}: '$ref' leads back here without entering a property or an item", schema.path);
    if (depth + std::max(height, 0) > max_combinator_depth) {
      reject_argument("at {}: '$ref', 'allOf', 'anyOf', 'oneOf' and 'not' nest deeper than the limit of {}",
                      schema.path, max_combinator_depth);
    }
    if (!is_new) return height;
    int tallest = 0;
    const auto measure = [&](const std::vector<const Schema*>& parts) {
      for (const Schema* part : parts) tallest = std::max(tallest, 1 + height_of(*part, depth + 1));
    };
    measure(schema.all_of);
    for (const Schema::Choice& choice : schema.choices) measure(choice.branches);
    std::ranges::for_each(schema.nots, measure);
    return height = tallest;
  }

  bool is_loose_;
  GrammarBudget& budget_;
  KeywordReader keywords_;
  std::deque<Schema> schemas_;
  std::deque<std::pair<SchemaPlace, Schema*>> unread_;
  std::unordered_map<const Json*, Schema*> by_value_;
  std::map<std::pair<const Json*, std::string>, const Schema*> by_reference_;
  std::unordered_map<const Schema*, int> heights_;
};

}  // namespace

std::deque<Schema> read_schemas(const Json& document, bool is_loose, GrammarBudget& budget) {
  return Reader(is_loose, budget).read_all(document);
}

}  // namespace pestle::text
