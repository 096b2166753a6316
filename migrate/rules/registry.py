"""The rules that read a parsed file, in the order in which they run."""

from collections.abc import Iterator
from typing import Protocol

from ..analysis.module import Module
from ..base.findings import Finding
from . import (
    adapter_import,
    ascend_dynamic_rnn,
    ascend_successor,
    bidirectional_dynamic_rnn,
    cudnn_compatible_gru_cell,
    cudnn_gru,
    dynamic_rnn,
    keras_cudnn_gru,
    passed_as_value,
    select_device,
    session_config,
    stack_bidirectional_rnn,
    static_bidirectional_rnn,
    static_rnn,
    static_state_saving_rnn,
)


class Rule(Protocol):
    CODE: str
    """The rule's code. It is never changed or reused, because users filter on it."""

    def check(self, module: Module) -> Iterator[Finding]: ...


RULES: tuple[Rule, ...] = (
    static_rnn,
    static_bidirectional_rnn,
    dynamic_rnn,
    bidirectional_dynamic_rnn,
    cudnn_compatible_gru_cell,
    cudnn_gru,
    keras_cudnn_gru,
    static_state_saving_rnn,
    stack_bidirectional_rnn,
    passed_as_value,
    session_config,
    select_device,
    ascend_dynamic_rnn,
    ascend_successor,
    adapter_import,  # Must be last: it checks which uses of the adapter the other rules replaced.
)
