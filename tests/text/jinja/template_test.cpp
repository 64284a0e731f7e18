// What Jinja2 cannot be the reference for: marks, errors and limits. test_language.py compares the rest.
#include "text/jinja/template.hpp"

#include <initializer_list>

#include "support/helpers.hpp"
#include "text/marked_text.hpp"

namespace pestle::jinja {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

struct Case {
  std::string source;
  std::string expected;
};

std::string run(std::string_view source) {
  const Value variables = from_json(R"({"user": " a<é>b ", "table": {"k": ["v\n", 1]}})", "variables", true);
  const Output output = render(source, "t.jinja", variables.as_dict());
  return test::with_marks_shown(output.text, output.marks);
}

std::string error_from(std::string_view source) {
  return test::error_of([&] { run(source); });
}

void expect_outputs(std::initializer_list<Case> cases) {
  for (const auto& [source, expected] : cases) EXPECT_EQ(run(source), expected) << source;
}

void expect_refusals(std::initializer_list<Case> cases) {
  for (const auto& [source, expected] : cases) {
    EXPECT_THAT(error_from(source), AllOf(StartsWith("t.jinja: line 1, column "), HasSubstr(expected)))
        << source.substr(0, 200);
  }
}

std::string repeated(std::string_view piece, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += piece;
  return text;
}

/// Sets `ns.x` to `first`, and then `count` times to `next`.
std::string iterated(const std::string& first, const std::string& next, int count = 100'000) {
  return "{% set ns = namespace(x=" + first + ") %}{% for i in range(" + std::to_string(count) +
         ") %}{% set ns.x = " + next + " %}{% endfor %}";
}

TEST(Language, FollowsPython) {
  expect_outputs({
      {"{% for w in ['ab','cd','ae'][::-1] if w.startswith('a') %}{{ w }}{% endfor %}", "aeab"},
      {"{{ {'z':'ñ<','a':[1,2.0,none]} | tojson(ensure_ascii=False) }}",
       R"({"z": "ñ<", "a": [1, 2.0, null]})"},
      {"{{ 'né🌊' | length }} {{ 'né🌊'[-2] }} {{ -7 // 2 }} {{ 0.1 + 0.2 }}", "3 é -4 0.30000000000000004"},
      {"{{ [none, true, 'it\\'s', (1e16,)] }}", R"([None, True, "it's", (1e+16,)])"},
      {"{% set n = 1 %}{% for i in 'ab' %}{% set n = 2 %}{% endfor %}{{ n }}", "1"},
      {"a\r\n  {% if true %}\r\nb\r\n  {% endif %}\r\nc\r\n", "a\nb\nc"},
      {"", ""},
  });
}

TEST(Marks, FollowBytesThroughOperators) {
  expect_outputs({
      {"[{{ user }}]", "[« a<é>b »]"},
      {"{{ '[' + user + ']' ~ user ~ user }}", "[« a<é>b »]« a<é>b  a<é>b »"},
      {"{{ ('xy' + user + 'z')[1:6] }}", "y« a<é»"},
      {"{{ ('x' + user[1:4])[::-1] }}", "«é<a»x"},
      {"{{ (user[1] + '-') * 2 }}", "«a»-«a»-"},
      {"{% for c in 'x' + user[3] %}{{ c }},{% endfor %}", "x,«é»,"},
      {"{{ 'x' + user[:0] + 'y' }}", "xy"},
      {"{{ '<%3s|%r>' % (user[1], user[3]) }}", "<  «a»|'«é»'>"},
      {"{{ (user[1] + '%s') % 'x' }}", "«a»x"},
      {"{{ '<' | safe + user[2:4] }}", "<«&lt;é»"},
  });
}

TEST(Marks, FollowBytesThroughFiltersAndMethods) {
  expect_outputs({
      {"{{ (user + 'x ') | trim }}", "«a<é>b »x"},
      {"{{ ('x' + user).split('é') | join('-') }}", "x« a<»-«>b »"},
      {"{{ user.split()[0] }}|{{ user.rsplit('<', 1)[1] }}|{{ user.partition('é')[1] }}",
       "«a<é>b»|«é>b »|«é»"},
      {"{{ user.replace('é', 'x') }}{{ '-x-' | replace('x', user[1]) }}", "« a<»x«>b »-«a»-"},
      {"{{ user[1].join(['x', 'y']) }}", "x«a»y"},
      {"{{ ('ß' + user[3] + 'x') | upper }} {{ (user[1] + 'b') | title }}", "SS«É»X «A»b"},
      {"{{ '{}{k:>2}'.format(user[1], k=user[3]) }}", "«a» «é»"},
      {"{{ table | tojson }}", R"({"«k»": ["«v\n»", 1]})"},
      {"{{ user[3] | tojson(ensure_ascii=true) }}", R"("«\u00e9»")"},
      {"{{ table | string }}", R"({'«k»': ['«v\n»', 1]})"},
      {"{% for k, v in table | dictsort %}{{ k }}={{ (v[0] + 'x') | indent(1) }}{% endfor %}", "«k»=«v»\n x"},
      {"{{ strftime_now('x' + user[1:3]) }} {{ user[2] | urlencode }}", "x«a<» «%3C»"},
  });
}

TEST(Marks, FollowBytesThroughBlocks) {
  expect_outputs({
      {"{% macro m(s) %}[{{ s }}]{% endmacro %}{{ m(user[1]) | trim }}", "[«a»]"},
      {"{% macro m() %}[{{ caller() }}]{% endmacro %}{% call m() %}{{ user[1] }}x{% endcall %}", "[«a»x]"},
      {"{% set s %}x{{ user[1] }}{% endset %}{% filter upper %}{{ s }}{% endfilter %}", "X«A»"},
      {iterated("''", "ns.x ~ user[1] ~ i", 2) + "{{ ns.x }}", "«a»0«a»1"},
  });
}

TEST(Errors, GiveTheLineAndTheColumnInCharacters) {
  for (const auto& [source, expected] : std::initializer_list<Case>{
           {"a\r\né {% include 'x' %}", "line 2, column 3: unsupported tag 'include'"},
           {"\n{% if a %}\nb", "line 2, column 1: the block is not closed with 'endif'"},
           {"{% for a in b %}{% endif %}", "line 1, column 17: unexpected tag 'endif'"},
           {"{{ 1 +\n  }}", "line 2, column 3: expected an expression, found '}}'"},
           {"x {{ a", "line 1, column 3: the tag is not closed with '}}'"},
           {"{{ 'a }}", "line 1, column 4: the string is not closed"},
           {"{# a", "line 1, column 1: the comment is not closed with '#}'"},
           {"{% raw %}", "line 1, column 1: 'raw' is not closed with 'endraw'"},
           {"{{ a § }}", "line 1, column 6: unexpected character '§'"},
           {"{{ 1 | pprint }}", "line 1, column 8: unsupported filter 'pprint'"},
           {"{{ table.x.y }}", "line 1, column 12: 'x' is undefined"},
           {"{% macro m() %}\n{{ 'a' + 1 }}{% endmacro %}\n{{ m() }}",
            "line 2, column 8: '+' cannot be applied to str and int"},
           {"{% macro m() %}x{% endmacro %}\n{{ m() - 1 }}",
            "line 2, column 8: '-' cannot be applied to str and int"},
           {"\n\n {{ raise_exception('Roles must alternate') }}", "line 3, column 5: Roles must alternate"},
       }) {
    EXPECT_EQ(error_from(source), "t.jinja: " + expected);
  }
}

TEST(Errors, RefuseWhatCannotBeRenderedAsPythonWould) {
  expect_refusals({
      {"{{ table.k.append(1) }}", "cannot change a list or a dict"},
      {"{{ [1] | select }}", "a generator cannot be printed; add |list"},
      {"{{ table.items }}", "a function cannot be printed"},
      {"{{ 2 ** 200 }}", "more than 128 bits"},
      {"{{ '\\ud800' }}", "is not a character"},
      {"{{ namespace(_a=1) }}", "cannot start with an underscore"},
      {"{% set ns = namespace() %}{% with %}{% macro m() %}{% endmacro %}{% set ns.m = m %}{% endwith %}{{ "
       "ns.m() }}",
       "after the block that defines it has ended"},
      {"{% set ns = namespace() %}{% for i in [1] recursive %}{% set ns.l = loop %}{% endfor %}{{ ns.l([]) "
       "}}",
       "only a running loop"},
  });
}

TEST(Limits, StopEndlessWork) {
  const std::string loops = "{% set r = range(100000) %}{% for a in r %}{% for b in r %}";
  expect_refusals({
      {loops + "{% endfor %}{% endfor %}", "did not finish"},
      {"{% set s = 'é' * 1000000 %}" + loops + "{{ 'x' in s }}{% endfor %}{% endfor %}", "did not finish"},
      {"{% macro m(n) %}{{ m(n - 1) ~ m(n - 1) if n }}{% endmacro %}{{ m(60) }}", "did not finish"},
      // Sharing makes these lists small in memory, but each has 2^60 items to compare.
      {iterated("[[1], [1]]", "[[ns.x[0]] * 2, [ns.x[1]] * 2]", 60) + "{{ ns.x[0] == ns.x[1] }}",
       "did not finish"},
      {"{{ range(10 ** 30) }}", "a range has more than 100000 items"},
  });
}

TEST(Limits, StopRecursionBeforeTheStackEnds) {
  constexpr int many = 20'000;
  expect_refusals({
      {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "deeper than 1500"},
      {"{% macro m(a=m()) %}{% endmacro %}{{ m() }}", "deeper than 1500"},
      {"{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}", "deeper than 1500"},
      {"{{ " + repeated("(", many) + " }}", "deeper than 100"},
      {"{{ " + repeated("[{1:f(", many) + repeated("}]", many) + " }}", "deeper than 100"},
      {"{{ " + repeated("not ", many) + " }}", "deeper than 100"},
      {"{{ " + repeated("-", many) + "1 }}", "deeper than 100"},
      {"{{ " + repeated("1 if a else ", many) + " }}", "deeper than 100"},
      {"{% set " + repeated("(", many) + " %}", "deeper than 100"},
      {repeated("{% if a %}", many), "deeper than 100"},
      {"{{ 1" + repeated("+1", many) + " }}", "chains more than 500"},
      {"{{ a.b()" + repeated("|trim", many) + " }}", "chains more than 500"},
      {"{{ 'a' | map(*['map'] * 20000) }}", "too many arguments"},
      {iterated("[]", "[ns.x]"), "nest deeper than 200"},
      {iterated("{}", "{1: ns.x.get}"), "nest deeper than 200"},
      {iterated("1", "cycler(joiner(ns.x)).next"), "nest deeper than 200"},
  });
}

TEST(Limits, BoundMemory) {
  expect_refusals({
      {"{{ 'a' * 10 ** 15 }}", "longer than 64 MiB"},
      {"{{ '%999999999999d' % 1 }}", "longer than 64 MiB"},
      {"{{ [1] | tojson(indent=10 ** 12) }}", "longer than 64 MiB"},
      {iterated("'a'", "ns.x + ns.x"), "longer than 64 MiB"},
      {"{% set s = 'a' * 1000000 %}{% for i in range(100) %}{{ s }}{% endfor %}", "longer than 64 MiB"},
      {"{{ [1] * 10 ** 15 }}", "more than 4000000 items"},
      {"{% set s = 'a' * 1000000 %}" + iterated("[]", "ns.x + [s ~ i]"), "more than 512 MiB of memory"},
  });
  EXPECT_THAT(error_from(std::string(limits::source_bytes + 1, 'a')), HasSubstr("may have 1048576 bytes"));
}

TEST(Limits, CountOnlyMemoryInUse) {
  expect_outputs(
      {{"{% set s = 'a' * 100000 %}" + iterated("''", "s ~ i", 8000) + "{{ ns.x[-5:] }}", "a7999"}});
}

// A leak, or a stack overflow in freeing, shows under the sanitizers.
TEST(Limits, CyclesAndLongChainsAreFreed) {
  expect_outputs({
      {iterated("0", "[ns]", 1) + "{{ ns.x[0].x | length }}", "1"},
      {iterated("0", "namespace(next=ns.x, i=i)") + "{{ ns.x.next.i }}", "99998"},
      {iterated("0", "loop.changed(loop, loop.cycle, ns)", 2) + "{{ ns.x }}", "True"},
      {iterated("0", "loop", 2) + "{{ ns.x.index }}", "2"},
  });
}

}  // namespace
}  // namespace pestle::jinja
