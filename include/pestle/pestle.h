// Pestle's C interface: C99, in libpestle.so.
//
// Any thread may call any function, with any handle, at any time; none is for a signal handler. A handle that
// is null, freed, made up or of another type gives PESTLE_INVALID_HANDLE. Freeing one that another call is
// using is safe: the object lives until that call returns.
//
// Texts are UTF-8, and end with a NUL unless a size is given. Options may be null, for the defaults. Structs
// only ever grow at their ends, and Pestle is told their sizes, so programs keep working with later versions.
#ifndef PESTLE_PESTLE_H
#define PESTLE_PESTLE_H

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C.
#include <stddef.h>
#include <stdint.h>

#define PESTLE_C_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum pestle_status {
  PESTLE_OK = 0,
  PESTLE_FAILED = 1,  ///< A bad file, or work that could not be done.
  PESTLE_INVALID_ARGUMENT = 2,
  PESTLE_INVALID_HANDLE = 3,
  PESTLE_CONTEXT_OVERFLOW = 4,  ///< A text that is longer than the context.
  PESTLE_CANCELLED = 5,
  PESTLE_BUFFER_TOO_SMALL = 6,
  PESTLE_OUT_OF_MEMORY = 7
} pestle_status;

/// Why this thread's last failed call failed. Never null; valid until another of its calls fails.
PESTLE_C_API const char* pestle_last_error(void);
/// The library's version, such as "1.2.3".
PESTLE_C_API const char* pestle_version(void);

/// Leaves a number among the options to the model or the machine.
#define PESTLE_DEFAULT (-1)
#define PESTLE_RANDOM_SEED UINT64_MAX

// Cancelling

/// A switch that stops, within one step, every call that has it among its options. It stays set.
typedef struct pestle_cancel pestle_cancel;

PESTLE_C_API pestle_status pestle_cancel_create(pestle_cancel** cancel);
PESTLE_C_API pestle_status pestle_cancel_set(pestle_cancel* cancel);
PESTLE_C_API pestle_status pestle_cancel_free(pestle_cancel* cancel);

// Loading

/// A language model, an embedding model or a cross-encoder.
typedef struct pestle_model pestle_model;

/// The strings are as the `pestle` program's flags take them; null is the default.
typedef struct pestle_load_options {
  size_t struct_size;
  const char* quant;
  const char* kv;
  const char* device;
  const char* isa;
  const char* draft;
  const char* lora;
  const char* chat_template;  ///< A file's name.
  int64_t kv_memory;          ///< In bytes.
  int32_t context;
  int32_t threads;
  int32_t batch_tokens;
  pestle_cancel* cancel;
  /// Called on the caller's thread, by this call and by later ones on the model or its tokenizer.
  void (*on_warning)(void* user, const char* message);
  void (*on_progress)(void* user, const char* task, uint64_t done_bytes, uint64_t total_bytes);
  void* user;
  const char* prefix_cache;   ///< A folder's name.
  int64_t prefix_cache_size;  ///< In bytes.
} pestle_load_options;

/// Fills in the defaults. `size` is `sizeof *options`, here and in the other such functions.
PESTLE_C_API pestle_status pestle_load_options_init(pestle_load_options* options, size_t size);

/// `name` is a folder or a Hub id (`owner/name[@revision]`), which is downloaded if it is not cached.
PESTLE_C_API pestle_status pestle_model_load(const char* name, const pestle_load_options* options,
                                             pestle_model** model);
PESTLE_C_API pestle_status pestle_model_free(pestle_model* model);

typedef enum pestle_model_kind {
  PESTLE_DECODER = 0,          ///< It generates and chats.
  PESTLE_EMBEDDER = 1,         ///< It embeds.
  PESTLE_RERANKER = 2,         ///< It reranks.
  PESTLE_TRANSCRIBER = 3,      ///< It turns speech into text.
  PESTLE_CLASSIFIER = 4,       ///< It labels texts.
  PESTLE_TOKEN_CLASSIFIER = 5  ///< It labels spans of them.
} pestle_model_kind;

typedef struct pestle_model_info {
  const char* family;  ///< Valid until the model is freed.
  int64_t parameters;
  int32_t kind;  ///< A `pestle_model_kind`.
  int32_t vocabulary;
  int32_t context;
  int32_t dimensions;  ///< The floats that `pestle_embed` or `pestle_rerank` writes for each text.
} pestle_model_info;

PESTLE_C_API pestle_status pestle_model_get_info(pestle_model* model, pestle_model_info* info, size_t size);

typedef struct pestle_quantize_result {
  int64_t file_bytes;
  int64_t token_bytes;  ///< The weights that decoding one token reads.
  double kl;            ///< The mean KL divergence from the original.
  double top1;
} pestle_quantize_result;

/// Writes a calibrated copy of a model to the folder `output`, as `pestle quantize` does. `calibration` is
/// text, or null. Of the options it reads `quant`, which is "q4" by default, `isa`, `threads`, `cancel` and
/// the callbacks. `size` is `sizeof *result`.
PESTLE_C_API pestle_status pestle_quantize(const char* name, const char* output, const char* calibration,
                                           const pestle_load_options* options, pestle_quantize_result* result,
                                           size_t size);

// Tokens

typedef struct pestle_tokenizer pestle_tokenizer;

/// Reads no weights. Of the options, it uses `cancel` and the callbacks.
PESTLE_C_API pestle_status pestle_tokenizer_load(const char* name, const pestle_load_options* options,
                                                 pestle_tokenizer** tokenizer);
/// A new handle, which may outlive the model.
PESTLE_C_API pestle_status pestle_model_get_tokenizer(pestle_model* model, pestle_tokenizer** tokenizer);
PESTLE_C_API pestle_status pestle_tokenizer_free(pestle_tokenizer* tokenizer);

/// Sets `count` even if the status is PESTLE_BUFFER_TOO_SMALL, so a capacity of 0 asks how much is needed.
PESTLE_C_API pestle_status pestle_tokenize(pestle_tokenizer* tokenizer, const char* text, size_t text_size,
                                           int add_special_tokens, int32_t* ids, size_t capacity,
                                           size_t* count);
/// Sets `text_size` in the same way. It leaves out the closing NUL, for which `text` needs one more byte.
PESTLE_C_API pestle_status pestle_detokenize(pestle_tokenizer* tokenizer, const int32_t* ids, size_t count,
                                             int keep_special_tokens, char* text, size_t capacity,
                                             size_t* text_size);

// Generating

/// A sampling option that is left at PESTLE_DEFAULT comes from `generation_config.json`; with none there,
/// decoding is greedy.
typedef struct pestle_generate_options {
  size_t struct_size;
  int32_t max_tokens;  ///< By default the room left in the context.
  int32_t top_k;
  float temperature;  ///< 0 is greedy.
  float top_p;
  float min_p;
  float repetition_penalty;
  float presence_penalty;   ///< By default 0.
  float frequency_penalty;  ///< By default 0.
  uint64_t seed;            ///< By default PESTLE_RANDOM_SEED.
  const char* const* stop;
  size_t stop_count;
  const char* json_schema;  ///< If not null, the reply can only be a value that satisfies it.
  int32_t ignore_eos;
  int32_t parse_special;  ///< Whether special tokens in chat messages act as such. By default they stay text.
  pestle_cancel* cancel;
  /// Receives each reply in pieces of whole characters, on the caller's thread. `prompt` counts from 0 in a
  /// batch, and a NUL follows the piece. Returning anything but 0 cancels the call.
  int (*on_text)(void* user, size_t prompt, const char* piece, size_t size);
  void* user;
  int32_t cache_prompt;    ///< By default 1. With 0, the call neither reads the prefix cache nor adds to it.
  const char* cache_salt;  ///< Only calls with the same salt share the prefix cache. Null is the empty salt.
  const char* regex;       ///< If not null, the whole reply matches it.
  const char* grammar;     ///< If not null, the reply is a text of this GBNF grammar.
  const int32_t* stop_token_ids;  ///< They end the reply as the model's own end tokens do.
  size_t stop_token_count;
  int32_t min_tokens;  ///< No end token comes before so many others. By default 0.
  int32_t think;       ///< In a chat, 1 or 0 turns thinking on or off. By default the template decides.
  int32_t beams;       ///< How many beams to search with. By default the model's `num_beams`.
} pestle_generate_options;

PESTLE_C_API pestle_status pestle_generate_options_init(pestle_generate_options* options, size_t size);

/// One reply for each prompt of a call.
typedef struct pestle_replies pestle_replies;

typedef struct pestle_message {
  const char* role;
  const char* content;
} pestle_message;

// Calls from several threads run as one batch, and each prompt gets the reply that it would get alone.
// `replies` may be null. A cancelled call is PESTLE_OK, with the text so far and PESTLE_FINISH_CANCELLED.
PESTLE_C_API pestle_status pestle_generate(pestle_model* model, const char* prompt,
                                           const pestle_generate_options* options, pestle_replies** replies);
PESTLE_C_API pestle_status pestle_generate_batch(pestle_model* model, const char* const* prompts,
                                                 size_t count, const pestle_generate_options* options,
                                                 pestle_replies** replies);
PESTLE_C_API pestle_status pestle_generate_ids(pestle_model* model, const int32_t* ids, size_t count,
                                               const pestle_generate_options* options,
                                               pestle_replies** replies);
PESTLE_C_API pestle_status pestle_chat(pestle_model* model, const pestle_message* messages, size_t count,
                                       const pestle_generate_options* options, pestle_replies** replies);

/// A PNG, JPEG or WebP file in memory.
typedef struct pestle_picture {
  size_t message;  ///< The index of the message whose text it comes before.
  const void* bytes;
  size_t size;
} pestle_picture;

PESTLE_C_API pestle_status pestle_chat_with_pictures(pestle_model* model, const pestle_message* messages,
                                                     size_t count, const pestle_picture* pictures,
                                                     size_t picture_count,
                                                     const pestle_generate_options* options,
                                                     pestle_replies** replies);

typedef enum pestle_finish_reason {
  PESTLE_FINISH_STOP = 0,
  PESTLE_FINISH_LENGTH = 1,
  PESTLE_FINISH_CANCELLED = 2
} pestle_finish_reason;

/// Its pointers are valid until the replies are freed.
typedef struct pestle_reply {
  const char* text;
  size_t text_size;
  const int32_t* ids;  ///< Every generated token, the end token included.
  size_t id_count;
  size_t prompt_tokens;
  int32_t finish_reason;  ///< A `pestle_finish_reason`.
  uint64_t seed;          ///< Passing it among the options repeats the reply.
} pestle_reply;

PESTLE_C_API pestle_status pestle_replies_get(pestle_replies* replies, size_t prompt, pestle_reply* reply,
                                              size_t size);
PESTLE_C_API pestle_status pestle_replies_free(pestle_replies* replies);

// Speech to text

/// Its pointers are valid until the transcript is freed, or the callback returns.
typedef struct pestle_segment {
  double start;  ///< In seconds.
  double end;
  const char* text;    ///< With the space that parts it from the one before, in languages that have one.
  const int32_t* ids;  ///< The timestamps too.
  size_t id_count;
} pestle_segment;

typedef struct pestle_transcribe_options {
  size_t struct_size;
  const char* language;  ///< A code or an English name. By default the model tells.
  const char* prompt;    ///< Text whose spellings and style the transcript should follow.
  int32_t translate;     ///< Write English, whatever is spoken.
  int32_t timestamps;    ///< Time each phrase, even in a recording that fits the model's window.
  int32_t fallback;      ///< By default 1: a window whose text loops or is unsure is decoded again.
  float temperature;     ///< By default 0, which is greedy.
  uint64_t seed;         ///< By default 0.
  pestle_cancel* cancel;
  /// Called on the caller's thread.
  void (*on_segment)(void* user, const pestle_segment* segment);
  void (*on_progress)(void* user, double done_seconds, double seconds);
  void* user;
} pestle_transcribe_options;

PESTLE_C_API pestle_status pestle_transcribe_options_init(pestle_transcribe_options* options, size_t size);

typedef struct pestle_transcript pestle_transcript;

// Calls from several threads run as one batch. `transcript` may be null. A call that is cancelled once it has
// read the recording is PESTLE_OK, with the segments so far. Files and bytes are WAV, FLAC, MP3 or Ogg.
PESTLE_C_API pestle_status pestle_transcribe_file(pestle_model* model, const char* path,
                                                  const pestle_transcribe_options* options,
                                                  pestle_transcript** transcript);
PESTLE_C_API pestle_status pestle_transcribe_bytes(pestle_model* model, const void* bytes, size_t size,
                                                   const pestle_transcribe_options* options,
                                                   pestle_transcript** transcript);
/// One channel, at full scale from -1 to 1, with `rate` samples a second.
PESTLE_C_API pestle_status pestle_transcribe_samples(pestle_model* model, const float* samples, size_t count,
                                                     int32_t rate, const pestle_transcribe_options* options,
                                                     pestle_transcript** transcript);

/// Its pointers are valid until the transcript is freed.
typedef struct pestle_transcript_info {
  const char* text;
  const char* srt;  ///< As subtitles.
  const char* vtt;
  const char* language;  ///< A code. Empty if none was given and nothing was heard.
  double seconds;
  size_t segment_count;
  int32_t is_cancelled;
} pestle_transcript_info;

PESTLE_C_API pestle_status pestle_transcript_get(pestle_transcript* transcript, pestle_transcript_info* info,
                                                 size_t size);
PESTLE_C_API pestle_status pestle_transcript_get_segment(pestle_transcript* transcript, size_t index,
                                                         pestle_segment* segment, size_t size);
PESTLE_C_API pestle_status pestle_transcript_free(pestle_transcript* transcript);

// Embedding and reranking

typedef struct pestle_encoder_options {
  size_t struct_size;
  const char* prefix;  ///< Goes before each text, or the query. By default the model's own default prompt.
  int32_t truncate;    ///< By default 1. With 0, a text longer than the context is PESTLE_CONTEXT_OVERFLOW.
  int32_t dimensions;  ///< Keeps only so many values of each embedding.
  pestle_cancel* cancel;
  const char* input_type;  ///< For pestle_embed: "query", "document" or another of the model's prompts.
} pestle_encoder_options;

PESTLE_C_API pestle_status pestle_encoder_options_init(pestle_encoder_options* options, size_t size);

// These write `dimensions` floats for each text, row after row; `capacity` counts floats. `truncated`, unless
// null, receives how many texts were cut to the context.
PESTLE_C_API pestle_status pestle_embed(pestle_model* model, const char* const* texts, size_t count,
                                        const pestle_encoder_options* options, float* values, size_t capacity,
                                        size_t* truncated);
PESTLE_C_API pestle_status pestle_rerank(pestle_model* model, const char* query, const char* const* documents,
                                         size_t count, const pestle_encoder_options* options, float* scores,
                                         size_t capacity, size_t* truncated);

// Classifying

typedef struct pestle_labels pestle_labels;

/// Its strings are valid until the labels are freed.
typedef struct pestle_label {
  const char* name;
  /// From a token classifier: what the span says, and where it is, counted in Unicode code points.
  const char* text;
  int64_t start;
  int64_t end;
  double score;
} pestle_label;

/// Gives each text's classes, best first, or a token classifier's spans in the text's order.
PESTLE_C_API pestle_status pestle_classify(pestle_model* model, const char* const* texts, size_t count,
                                           const pestle_encoder_options* options, pestle_labels** labels,
                                           size_t* truncated);
PESTLE_C_API pestle_status pestle_labels_count(pestle_labels* labels, size_t text, size_t* count);
PESTLE_C_API pestle_status pestle_labels_get(pestle_labels* labels, size_t text, size_t index,
                                             pestle_label* label, size_t size);
PESTLE_C_API pestle_status pestle_labels_free(pestle_labels* labels);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)

#endif
