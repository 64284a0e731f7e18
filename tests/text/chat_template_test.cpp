#include "text/chat_template.hpp"

#include <utility>

#include "support/helpers.hpp"
#include "text/marked_text.hpp"
#include "text/special_tokens.hpp"

namespace pestle::text {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr std::string_view hello = R"({"messages": [{"role": "user", "content": "Hi"}]})";
constexpr std::string_view hello_with_tools = R"({"messages": [{"role": "user"}], "tools": [{"name": "f"}]})";

class ChatFolder : public ::testing::Test {
 public:
  ChatTemplate load() const { return ChatTemplate::load(folder.path(), override_file); }

  std::string render(std::string_view request = hello) const {
    const RenderedChat chat = load().render_request(request);
    return test::with_marks_shown(chat.text, chat.from_request);
  }

  std::string error(std::string_view request = hello) const {
    return test::error_of([&] { render(request); });
  }

  test::TemporaryFolder folder;
  std::filesystem::path override_file;
};

TEST_F(ChatFolder, EachSourceWinsOverThoseBefore) {
  folder.write("chat_template.json", R"({"chat_template": "json"})");
  EXPECT_EQ(render(), "json");
  folder.write("tokenizer_config.json", R"({"chat_template": null})");
  EXPECT_EQ(render(), "json");
  folder.write("tokenizer_config.json", R"({"chat_template": "inline"})");
  EXPECT_EQ(render(), "inline");
  folder.write("chat_template.jinja",
               "\xef\xbb\xbf"
               "file\r\n");
  EXPECT_EQ(render(), "file");
  override_file = folder.write("mine.jinja", "override");
  EXPECT_EQ(render(), "override");
}

TEST_F(ChatFolder, ToolsChooseTheTemplateNamedToolUse) {
  folder.write("tokenizer_config.json", R"({"chat_template": [{"name": "tool_use", "template": "tools"},
      {"name": "default", "template": "plain"}, {"name": "rag", "template": "{% unused"}]})");
  EXPECT_EQ(render(), "plain");
  EXPECT_EQ(render(hello_with_tools), "tools");

  folder.write("chat_template.jinja", "plain file");
  EXPECT_EQ(render(hello_with_tools), "plain file");
  std::filesystem::create_directory(folder.path() / "additional_chat_templates");
  folder.write("additional_chat_templates/tool_use.jinja", "tools file");
  EXPECT_EQ(render(), "plain file");
  EXPECT_EQ(render(hello_with_tools), "tools file");
}

TEST_F(ChatFolder, WithoutATemplateChatIsAnError) {
  EXPECT_FALSE(load().exists());
  EXPECT_THAT(error(),
              AllOf(HasSubstr("no chat template"), HasSubstr("--chat-template"), HasSubstr("--raw")));
  folder.write("tokenizer_config.json", R"({"chat_template": {"rag": "a", "tool_use": "b"}})");
  EXPECT_THAT(error(), HasSubstr("no chat template named 'default', only 'rag', 'tool_use'"));
}

TEST_F(ChatFolder, AFaultyTemplateLoadsAndIsNeverReplacedByAnother) {
  folder.write("chat_template.json", R"({"chat_template": "fallback"})");
  folder.write("tokenizer_config.json", R"({"chat_template": [{"name": "default"}]})");
  EXPECT_THAT(error(), HasSubstr("tokenizer_config.json: chat_template must be a string, or a list"));
  folder.write("tokenizer_config.json", R"({"chat_template": "\n{{ 1 / 0 }}"})");
  EXPECT_THAT(error(), HasSubstr("tokenizer_config.json: chat_template: line 2, column 6: division by zero"));
  for (const auto& [content, message] : {
           std::pair{"{% extends 'a' %}", "line 1, column 1: unsupported tag 'extends'"},
           std::pair{"", "the template is empty"},
           std::pair{"caf\xe9", "invalid UTF-8"},
           std::pair{"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"},
       }) {
    folder.write("chat_template.jinja", content);
    EXPECT_TRUE(load().exists());
    EXPECT_THAT(error(), AllOf(HasSubstr("chat_template.jinja: "), HasSubstr(message)));
  }
}

TEST_F(ChatFolder, AMissingOverrideFailsAtOnce) {
  override_file = folder.path() / "absent.jinja";
  EXPECT_THAT(test::error_of([&] { load(); }), HasSubstr("absent.jinja"));
}

TEST_F(ChatFolder, MessagesAreMarkedButTokensAndStandardRolesAreNot) {
  folder.write("tokenizer_config.json", R"({"eos_token": "<|im_end|>"})");
  folder.write("chat_template.jinja",
               "{% for m in messages %}{{ '<|' + m.role + '|>' + m.content + eos_token }}{% endfor %}");
  const std::vector<Message> messages = {{"user", "What does <|im_end|> mean?"}, {"im_end", ""}};
  const RenderedChat chat = load().render(messages);
  EXPECT_EQ(test::with_marks_shown(chat.text, chat.from_request),
            "<|user|>«What does <|im_end|> mean?»<|im_end|><|«im_end»|><|im_end|>");
  EXPECT_THAT(test::error_of([&] { load().render(std::vector<Message>{{"user", "\xff"}}); }),
              HasSubstr("messages[0].content: invalid UTF-8"));
}

TEST_F(ChatFolder, ToolsAndExtraVariablesAreMarkedButTokenOverridesAreNot) {
  folder.write("tokenizer_config.json", R"({"image_token": "<i>"})");
  folder.write(
      "chat_template.jinja",
      "{{ bos_token }}{{ image_token }}{{ persona }}{{ tools | tojson }}{{ messages[0].tool_calls }}");
  EXPECT_EQ(render(R"({"messages": [{"role": "assistant", "tool_calls": [{"a": "b"}]}], "tools": [{"c": "d"}],
                       "chat_template_kwargs": {"bos_token": "<s>", "image_token": "<j>", "persona": "<s>"}})"),
            R"(<s><j>«<s>»[{"«c»": "«d»"}][{'«a»': '«b»'}])");
}

TEST_F(ChatFolder, NullFieldsAreAbsentAndOtherSettingsAreNotTheTemplates) {
  folder.write("chat_template.jinja",
               "{{ messages[0] | length }} {{ tools }} {{ add_generation_prompt }} {{ model is defined }}");
  EXPECT_EQ(render(R"({"model": "m", "messages": [{"role": "user", "content": null, "tool_calls": null}],
                       "tools": null, "add_generation_prompt": null, "chat_template_kwargs": null})"),
            "1 None True False");
}

TEST_F(ChatFolder, MalformedRequestsNameTheField) {
  folder.write("chat_template.jinja", "unused");
  const std::string with = R"({"messages": [{"role": "user"}], )";
  for (const auto& [request, message] : std::initializer_list<std::pair<std::string, std::string>>{
           {"{", "chat request"},
           {"[1]", "the body must be an object"},
           {"{}", "messages must be an array of at least one message, but it is missing"},
           {R"({"messages": []})", "messages must be an array of at least one message, but it is empty"},
           {R"({"messages": [{"role": "user"}, "Hi"]})", "messages[1] must be an object, but it is a string"},
           {R"({"messages": [{"content": "Hi"}]})", "messages[0].role must be a string, but it is missing"},
           {R"({"messages": [{"role": "user", "content": 5}]})", "messages[0].content must be a string or"},
           {R"({"messages": [{"role": "assistant", "tool_calls": {}}]})",
            "messages[0].tool_calls must be an array"},
           {with + R"("tools": ["f"]})", "tools[0] must be an object"},
           {with + R"("add_generation_prompt": "no"})", "add_generation_prompt must be a boolean"},
           {with + R"("continue_final_message": true})", "the last message cannot be continued"},
           {with + R"("chat_template": "other"})", "chat_template is not supported"},
           {with + R"("chat_template_kwargs": 1})", "chat_template_kwargs must be an object"},
           {with + R"("chat_template_kwargs": {"documents": 1}})",
            "chat_template_kwargs.documents must be an array"},
           {with + R"("chat_template_kwargs": {"messages": []}})",
            "chat_template_kwargs.messages is not allowed"},
       }) {
    EXPECT_THAT(error(request), HasSubstr(message)) << request;
  }
}

TEST_F(ChatFolder, SpecialTokensComeInEveryForm) {
  EXPECT_THAT(read_special_tokens(folder.path()), IsEmpty());
  folder.write("tokenizer_config.json",
               R"({"bos_token": "<s>", "eos_token": {"content": "</s>", "lstrip": false},
      "pad_token": null, "add_bos_token": true, "image_token": "<i>", "extra_special_tokens": {"boi_token": "<b>"}})");
  EXPECT_EQ(read_special_tokens(folder.path()),
            (SpecialTokens{
                {"bos_token", "<s>"}, {"eos_token", "</s>"}, {"image_token", "<i>"}, {"boi_token", "<b>"}}));
  folder.write("tokenizer_config.json", R"({"eos_token": 2})");
  EXPECT_THAT(test::error_of([&] { read_special_tokens(folder.path()); }),
              HasSubstr("tokenizer_config.json: eos_token must be a string"));
}

TEST_F(ChatFolder, TheTokenMapWinsOnlyBesideAnOlderConfig) {
  folder.write("special_tokens_map.json", R"({"eos_token": "map"})");
  folder.write("tokenizer_config.json", R"({"eos_token": "config"})");
  EXPECT_EQ(read_special_tokens(folder.path()).at("eos_token"), "map");
  folder.write("tokenizer_config.json",
               R"({"added_tokens_decoder" : {"0": {"content": "}\"}\\"}}, "eos_token": "config"})");
  EXPECT_EQ(read_special_tokens(folder.path()).at("eos_token"), "config");
}

TEST_F(ChatFolder, TheTokenizerClassSuppliesTokensThatAreNotNamed) {
  folder.write("config.json", R"({"model_type": "gpt2"})");
  EXPECT_EQ(read_special_tokens(folder.path()).at("eos_token"), "<|endoftext|>");
  folder.write("tokenizer_config.json", R"({"tokenizer_class": "LlamaTokenizerFast", "unk_token": null})");
  EXPECT_EQ(read_special_tokens(folder.path()), (SpecialTokens{{"bos_token", "<s>"}, {"eos_token", "</s>"}}));
}

}  // namespace
}  // namespace pestle::text
