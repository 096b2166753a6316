from tests.migrate.checks import assert_declines


def test_a_call_is_reported_with_the_way_forward():
    assert_declines(
        "both_ways(ahead, behind, steps)\n",
        "npu_bidirectional_dynamic_rnn",
        imports="from tensorflow.contrib.rnn import static_bidirectional_rnn as both_ways\n",
    )
