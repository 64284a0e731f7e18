// pestle._core, which _core.pyi describes.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <new>

#include "api/out_of_memory.hpp"
#include "conversions.hpp"
#include "gil.hpp"
#include "graph.hpp"
#include "pestle/quantize.hpp"
#include "speech.hpp"
#include "task.hpp"

namespace pestle::python {
namespace {

using namespace nb::literals;
using Ids = std::vector<TokenId>;

/// A task shares the model, and so may outlive this.
struct ModelHandle {
  std::shared_ptr<SharedModel> model;
};

Task load(const nb::bytes& name, const nb::dict& options) {
  return Task([name = from_bytes(name), load = to_load_options(options)](const CancelFlag& cancel) mutable {
    load.observer = Task::observer(cancel);
    return [model = std::make_shared<SharedModel>(name, load)] { return nb::cast(ModelHandle{model}); };
  });
}

Task load_tokenizer(const nb::bytes& name, const nb::bytes& chat_template) {
  return Task([name = from_bytes(name), file = from_bytes(chat_template)](const CancelFlag& cancel) {
    return [tokenizer = Tokenizer::load(name, {file, Task::observer(cancel)})] {
      return nb::cast(Tokenizer(tokenizer));
    };
  });
}

Task write_quantized(const nb::bytes& name, const nb::bytes& output, std::string quant,
                     std::string calibration, std::optional<int> threads) {
  QuantizeOptions options{
      .quant = std::move(quant), .calibration = std::move(calibration), .threads = threads};
  return Task([name = from_bytes(name), output = from_bytes(output),
               options = std::move(options)](const CancelFlag& cancel) mutable {
    options.observer = Task::observer(cancel);
    return [result = quantize(name, output, options)] {
      return nb::make_tuple(result.file_bytes, result.token_bytes, result.kl, result.top1);
    };
  });
}

Task generate(const ModelHandle& self, std::vector<Ids> prompts, const nb::dict& options, bool stream) {
  Request request = to_request(options);
  request.prompts = std::move(prompts);
  ReplyHooks hooks;
  if (stream) {
    hooks.on_start = [] { Task::emit(""); };
    hooks.on_update = [](const Update& update) {
      if (!update.text.empty()) Task::emit(update.text);
      return true;
    };
  }
  return Task([model = self.model, request = std::move(request), hooks](const CancelFlag& cancel) mutable {
    request.options.cancel = cancel.get();
    return [replies = model->generate(request, hooks)] {
      nb::list described;
      for (const Update& reply : replies) described.append(describe(reply));
      return described;
    };
  });
}

Task score(const ModelHandle& self, Ids ids) {
  return Task([model = self.model, ids = std::move(ids)](const CancelFlag& cancel) {
    return [scored = model->decoder().score(ids, {.cancel = cancel.get()})] {
      return nb::make_tuple(scored.tokens, scored.perplexity);
    };
  });
}

/// Reranks if there is a query, and otherwise embeds.
Task encode(const ModelHandle& self, std::optional<std::string> query, std::vector<std::string> texts,
            std::optional<std::string> prefix, bool truncate, std::optional<int> dimensions,
            std::optional<std::string> input_type) {
  return Task([model = self.model, query = std::move(query), texts = std::move(texts),
               options = EncoderOptions{std::move(prefix), truncate, dimensions, nullptr,
                                        std::move(input_type)}](const CancelFlag& cancel) mutable {
    options.cancel = cancel.get();
    Encodings encodings = query ? model->encoder(ModelKind::reranker).rerank(*query, texts, options)
                                : model->encoder(ModelKind::embedder).embed(texts, options);
    return [encodings = std::move(encodings), rows = texts.size()]() mutable {
      const std::size_t present = encodings.values.empty() ? 0 : rows;  // They are moved out once.
      return describe(std::move(encodings), present);
    };
  });
}

Task classify(const ModelHandle& self, std::vector<std::string> texts, bool truncate) {
  return Task([model = self.model, texts = std::move(texts), truncate](const CancelFlag& cancel) {
    Encoder& encoder = model->encoder(ModelKind::classifier);
    return [found = encoder.classify(texts, {.truncate = truncate, .cancel = cancel.get()})] {
      nb::list all;
      for (const std::vector<Label>& labels : found.labels) {
        nb::list own;
        for (const auto& [name, score, start, end, text] : labels)
          own.append(nb::make_tuple(to_str(name), score, start, end, to_str(text)));
        all.append(own);
      }
      return nb::make_tuple(all, found.truncated);
    };
  });
}

void bind_tokenizer(nb::module_& module) {
  nb::class_<Tokenizer>(module, "Tokenizer")
      .def("encode",
           [](const Tokenizer& self, const std::string& text, bool add_special_tokens) {
             return without_gil([&] { return self.encode(text, add_special_tokens); });
           })
      .def("decode",
           [](const Tokenizer& self, const Ids& ids, bool keep_special_tokens) {
             return to_str(without_gil([&] { return self.decode(ids, keep_special_tokens); }));
           })
      .def(
          "chat_prompt",
          [](const Tokenizer& self, const std::string& request, bool parse_special,
             std::optional<bool> think) {
            const ChatPrompt prompt = without_gil([&] {
              return self.chat_prompt_from_json(
                  request, {.parse_special = parse_special, .adapt_to_template = true, .think = think});
            });
            nb::list images;
            for (const PictureFile& file : prompt.pictures)
              images.append(nb::bytes(file.bytes->data(), file.bytes->size()));
            return nb::make_tuple(to_str(prompt.text), prompt.ids, prompt.reply_so_far, images);
          },
          nb::arg(), nb::arg(), nb::arg().none())
      .def("picture_prompt",
           [](const Tokenizer& self, const std::string& text, const nb::list& images) {
             const std::vector<PictureFile> pictures = to_pictures(images);
             return without_gil([&] { return self.picture_prompt(text, pictures).ids; });
           })
      .def("has_chat_template", &Tokenizer::has_chat_template);
}

void bind_model(nb::module_& module) {
  nb::class_<ModelHandle>(module, "Model")
      .def("info", [](const ModelHandle& self) { return describe(*self.model); })
      .def("tokenizer", [](const ModelHandle& self) { return self.model->tokenizer(); })
      .def("require_decoder", [](const ModelHandle& self) { self.model->require(ModelKind::decoder); })
      .def("generate", generate)
      .def(
          "transcribe",
          [](const ModelHandle& self, const nb::bytes& sound, bool is_path, std::optional<int> rate,
             const nb::dict& options) {
            return transcribe(self.model, sound, is_path, rate, to_transcribe_options(options));
          },
          "sound"_a, "is_path"_a, "rate"_a.none(), "options"_a)
      .def("score", score)
      .def("classify", classify)
      .def("encode", encode, "query"_a.none(), "texts"_a, "prefix"_a.none(), "truncate"_a,
           "dimensions"_a.none(), "input_type"_a.none());
}

void bind_task(nb::module_& module) {
  nb::class_<Task>(module, "Task")
      .def("cancel", &Task::cancel)
      .def("wait", &Task::wait)
      .def("take_pieces", &Task::take_pieces)
      .def("take_progress", &Task::take_progress)
      .def("result", &Task::result);
}

const char* class_for(Error::Kind kind) {
  if (kind == Error::Kind::invalid_argument) return "InvalidArgumentError";
  return kind == Error::Kind::context_overflow ? "ContextOverflowError" : "Error";
}

void translate(const std::exception_ptr& thrown, void* errors) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = nb::handle(static_cast<PyObject*>(errors)).attr(class_for(error.kind()));
    PyErr_SetObject(type.ptr(), to_str(error.what()).ptr());
  } catch (const std::bad_alloc&) {
    PyErr_SetString(PyExc_MemoryError, out_of_memory_message());
  }
}

void bind(nb::module_& module) {
  // A daemon thread's objects are never freed, and that is no fault of the bindings.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate, nb::module_::import_("pestle._errors").release().ptr());
  // After Python's own exit handlers, which may still use models.
  Py_AtExit(Activity::end_all);
  bind_task(module);
  bind_tokenizer(module);
  bind_model(module);
  bind_graph(module);
  module.def("load", load);
  module.def("load_tokenizer", load_tokenizer);
  module.def("quantize", write_quantized, "model"_a, "output"_a, "quant"_a, "calibration"_a,
             "threads"_a.none());
  module.def("take_warnings", Task::take_warnings);
  module.attr("version") = PESTLE_VERSION;
}

}  // namespace
}  // namespace pestle::python

NB_MODULE(_core, module) { pestle::python::bind(module); }
