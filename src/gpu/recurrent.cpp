#include "gpu/kernels/recurrent_arguments.hpp"
#include "gpu/operations.hpp"

namespace pestle::gpu {
namespace {

static_assert(journal_rows == device::journal_tokens && block_threads == ir::convolution_block);
static_assert(strip_columns == ir::state_panel && least_cell == ir::least_state_value);
static_assert(ir::max_state_size <= 1024);

StateView view_of(const device::LayerState& layer, const Binder& binder) {
  const auto narrow = [](const device::Blocks& blocks) {
    return StateBlocks{static_cast<int>(blocks.first), static_cast<int>(blocks.bytes),
                       static_cast<int>(blocks.per_frame)};
  };
  return {.first_frame = global<Byte>(binder.address(device::Space::cache, 0)),
          .page_table = global<const int>(binder.address(layer.paging.page_table)),
          .segments = global<const Segment>(binder.address(layer.paging.segments)),
          .frame_bytes = layer.frame_bytes,
          .state = narrow(layer.state),
          .journal = narrow(layer.journal)};
}

}  // namespace

Launcher bind(const device::CausalConvolution& convolution, const device::Kernel& kernel, Binder& binder) {
  const ConvolutionArguments arguments{
      .x = binder.rows(convolution.x),
      .weights = binder.rows(convolution.weights),
      .bias = binder.rows(convolution.bias).first,
      .out = binder.rows<float>(kernel.out),
      .view = view_of(convolution.state, binder),
      .columns = static_cast<int>(kernel.out.columns),
      .taps = static_cast<int>(convolution.taps),
      .span = static_cast<int>(round_up(convolution.taps - 1, convolved_together)),
      .activation = static_cast<int>(convolution.activation)};
  return [arguments, convolve = binder.function<ConvolutionArguments>("convolve")](
             Queue& queue, std::int64_t tokens, const device::StepSize& step) {
    ConvolutionArguments own = arguments;
    own.segment_count = static_cast<int>(step.segments);
    queue.launch(convolve, {tokens / own.span + step.segments, ceil_div(own.columns, block_threads)}, own);
  };
}

Launcher bind(const device::Recurrence& recurrence, const device::Kernel& kernel, Binder& binder) {
  const std::int64_t heads = recurrence.decays.columns;
  const std::int64_t key_size = recurrence.key_size;
  const RecurrenceArguments arguments{.queries = binder.rows(recurrence.queries),
                                      .keys = binder.rows(recurrence.keys),
                                      .values = binder.rows(recurrence.values),
                                      .decays = binder.rows(recurrence.decays),
                                      .rates = binder.rows(recurrence.rates),
                                      .out = binder.rows<float>(kernel.out),
                                      .view = view_of(recurrence.state, binder),
                                      .key_size = static_cast<int>(key_size),
                                      .value_size = static_cast<int>(kernel.out.columns / heads),
                                      .sharing = static_cast<int>(heads * key_size / recurrence.keys.columns),
                                      .corrects = recurrence.corrects};
  const char* const name = key_size <= 128 ? "recur_128" : key_size <= 256 ? "recur_256" : "recur_1024";
  return [arguments, heads, recur = binder.function<RecurrenceArguments>(name),
          write_journals = binder.function<RecurrenceArguments>("write_journals")](
             Queue& queue, std::int64_t /*tokens*/, const device::StepSize& step) {
    queue.launch(recur, {step.segments, ceil_div(arguments.value_size, strip_columns), heads}, arguments);
    queue.launch(write_journals, {step.segments, heads}, arguments);
  };
}

}  // namespace pestle::gpu
