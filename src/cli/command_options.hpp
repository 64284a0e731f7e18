// Each command's options and help. Parsing writes to the command, which must stay where it is.
#pragma once

#include "cli/commands.hpp"
#include "cli/options.hpp"

namespace pestle::cli {

struct CompletionCommand : HelpCommand {};

void declare(Options options, RunCommand& run);
void declare(Options options, TokenizeCommand& tokenize);
void declare(Options options, ScoreCommand& score);
void declare(Options options, EmbedCommand& embed);
void declare(Options options, RerankCommand& rerank);
void declare(Options options, TranscribeCommand& transcribe);
void declare(Options options, ClassifyCommand& classify);
void declare(Options options, ServeCommand& serve);
void declare(Options options, BenchCommand& bench);
void declare(Options options, ExplainCommand& explain);
void declare(Options options, ProfileCommand& profile);
void declare(Options options, TuneCommand& tune);
void declare(Options options, QuantizeCommand& quantize);
void declare(Options options, PullCommand& pull);
void declare(Options options, InspectCommand& inspect);
void declare(Options options, DevicesCommand& devices);
void declare(Options options, CacheCommand& cache);
void declare(Options options, CompletionCommand& completion);

}  // namespace pestle::cli
