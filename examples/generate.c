// Streams a model's continuation of a text: example_generate MODEL TEXT
#include <pestle/pestle.h>
#include <stdio.h>

static int print_piece(void* stream, size_t prompt, const char* piece, size_t size) {
  (void)prompt;
  fwrite(piece, 1, size, stream);
  return fflush(stream);  // Anything but 0 stops the model.
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fputs("usage: example_generate MODEL TEXT\n", stderr);
    return 2;
  }
  pestle_generate_options options;
  pestle_generate_options_init(&options, sizeof options);
  options.max_tokens = 64;
  options.on_text = print_piece;
  options.user = stdout;

  pestle_model* model = NULL;
  if (pestle_model_load(argv[1], NULL, &model) != PESTLE_OK ||
      pestle_generate(model, argv[2], &options, NULL) != PESTLE_OK) {
    fprintf(stderr, "%s\n", pestle_last_error());
    return 1;
  }
  putchar('\n');
  pestle_model_free(model);
  return 0;
}
