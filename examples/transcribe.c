// Prints each phrase of a recording as soon as it is known: example_transcribe openai/whisper-small talk.mp3
#include <pestle/pestle.h>
#include <stdio.h>

static void print_segment(void* user, const pestle_segment* segment) {
  (void)user;
  printf("%.2f to %.2f:%s\n", segment->start, segment->end, segment->text);
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s MODEL FILE\n", argv[0]);
    return 2;
  }
  pestle_transcribe_options options;
  pestle_transcribe_options_init(&options, sizeof options);
  options.timestamps = 1;
  options.on_segment = print_segment;

  pestle_model* model = NULL;
  pestle_transcript* transcript = NULL;
  pestle_transcript_info info;
  if (pestle_model_load(argv[1], NULL, &model) != PESTLE_OK ||
      pestle_transcribe_file(model, argv[2], &options, &transcript) != PESTLE_OK ||
      pestle_transcript_get(transcript, &info, sizeof info) != PESTLE_OK) {
    fprintf(stderr, "%s\n", pestle_last_error());
    return 1;
  }
  printf("%zu segments in %s\n", info.segment_count, info.language);
  pestle_transcript_free(transcript);
  pestle_model_free(model);
  return 0;
}
