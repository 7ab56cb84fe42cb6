"""Which tests run on the imitated devices, as patterns for ``file::test[parameters]``."""

CORE = [
    "test_imitated::*",
    "test_imitated_programs::*",
    "test_buffers::*",
    "test_loops::*",
    "test_spilling::*",
    "test_streams::*",
    "test_transfers::*",
]
# A child process is not imitated, and the rest would only repeat the calls of other tests.
NOT_CORE = ["*_process_*", "*_forked_*", "*to disk*", "*trouble_at_any_call*", "*stalled_stream*"]

NEED_FP64 = [
    "*float64*",
    "*complex128*",
    "test_spilling::test_an_array_is_never_given_up_for_want_of_memory*",
    "test_spilling::test_load_takes_what_numpy_saves_and_names_what_it_cannot",
    "test_spilling::test_what_cannot_be_tiled_says_so",
    "test_streams::test_a_buffer_is_reused_by_another_queue_only_after_its_work",
    "test_transfers::test_any_layout_and_dtype_goes_up_and_comes_down*",
]
NEED_256_MIB = ["test_transfers::test_the_ring_is_pinned_once_*"]
