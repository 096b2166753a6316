"""Records each `Session.run`, and sets the variables that a run initialises."""

from __future__ import annotations

import re
import threading
from typing import Any, Callable, Iterable

from ...stack import module_of
from . import patches
from .recorder import Recorder, arrays_in
from .variables import Variables

_MODULE = "tensorflow.python.client.session"
# These only pass on a call of the script's, as `Tensor.eval` does.
_GO_BETWEENS = re.compile(
    r"tensorflow(_core)?\.python\.(client\.session|framework\.(ops|tensor)|ops\.\w*variable\w*"
    r"|training\.monitored_session|util\.\w+)$"
)
# What these run is no step. It may depend on the clock or the release.
_HOUSEKEEPING = re.compile(
    r"tfnpu|(tf_)?keras|tensorflow\w*\..*(keras|saver|session_manager|hooks|summary|supervisor"
    r"|queue_runner|saved_model|checkpoint|tracking|graph_util|convert_to_constants|lite)"
)
_ONLY_MOVES_VALUES = re.compile(
    "Var|Assign|ReadVariable|IsVariable|Identity|Const|Placeholder|NoOp"
)
_DRAWS = re.compile("Random|TruncatedNormal")
_SUMMARIES = "summaries are not compared"
_WITH_INITIALIZER = "what a run fetches together with an initializer is not compared"
_UNSEEN = "what a session runs through make_callable or partial_run is not recorded"


def install(recorder: Recorder, variables: Variables) -> None:
    # Holding the sessions keeps them open, so that their variables can be read at the end.
    watched: dict[Any, _Session] = {}

    def run(original: Any, session: Any, fetches: Any, *args: Any, **kwargs: Any) -> Any:
        if session not in watched:
            watched[session] = _Session(session, original, variables)
        return watched[session].run(
            recorder, fetches, lambda: original(session, fetches, *args, **kwargs)
        )

    def close(original: Any, session: Any) -> Any:
        if session in watched:
            variables.after_steps(watched.pop(session).read)
        return original(session)

    def unseen(original: Any, *args: Any, **kwargs: Any) -> Any:
        if not _is_housekeeping():
            recorder.unchecked(_UNSEEN)
        return original(*args, **kwargs)

    patches.patch(_MODULE, "BaseSession.run", run)
    patches.patch(_MODULE, "BaseSession.close", close)
    patches.patch(_MODULE, "BaseSession.make_callable", unseen)
    patches.patch(_MODULE, "BaseSession.partial_run", unseen)


class _Session:
    def __init__(self, session: Any, run: Callable[..., Any], variables: Variables) -> None:
        self._session, self._run, self._variables = session, run, variables
        self._is_model: dict[frozenset[Any], bool] = {}

    def run(self, recorder: Recorder, fetches: Any, compute: Callable[[], Any]) -> Any:
        operations = self._operations(fetches)
        known = self._session.graph.get_collection("variables")
        known = [each for each in known if hasattr(each, "initializer")]
        grouped = _upstream(operations, lambda operation: operation.type == "NoOp")
        starting = [variable for variable in known if variable.initializer in grouped]
        if starting or threading.current_thread() is threading.main_thread():
            for variable in known:
                self._variables.add(variable, self.read)
        if starting:
            results = compute()
            self._start(starting)
            if arrays_in(results) and not _is_housekeeping():
                recorder.unchecked(_WITH_INITIALIZER)
            return results
        if _is_housekeeping() or not recorder.wants_step():
            return compute()
        if not operations - {each for each in operations if _is_setup(each)}:
            return compute()
        # A MonitoredSession adds what its hooks ask for, which depends on the clock.
        is_monitored = "monitored_session" in module_of(patches.callers()[0])
        own = (
            "caller" if is_monitored and isinstance(fetches, dict) and "caller" in fetches else None
        )

        def results_of(returned: Any) -> dict[str, Any]:
            asked, got = (fetches[own], returned[own]) if own else (fetches, returned)
            return arrays_in(self._without_summaries(recorder, asked, got))

        is_model = self._computes(self._operations(fetches[own]) if own else operations)
        return recorder.step("Session.run", compute, results_of, is_model)

    def read(self, variables: list[Any]) -> dict[int, Any]:
        try:
            return dict(zip(map(id, variables), self._run(self._session, variables)))
        except (patches.tensorflow().errors.OpError, ValueError):
            # One has no value yet, or lives where it cannot be fetched.
            if len(variables) == 1:
                return {}
            half = len(variables) // 2
            return {**self.read(variables[:half]), **self.read(variables[half:])}

    def _start(self, variables: list[Any]) -> None:
        """Feeds the initializers, as `Variable.load` does, since the graph may be finalised."""
        values, feed = self.read(variables), {}
        for variable in variables:
            if id(variable) in values and len(variable.initializer.inputs) > 1:
                sources = _upstream([variable.initializer])
                is_drawn = any(_DRAWS.search(operation.type) for operation in sources)
                given = self._variables.start(variable, values[id(variable)], is_drawn)
                feed[variable.initializer] = given
        # Two variables may share the tensor of their initial value, which takes one feed a run.
        while feed:
            batch = {operation.inputs[1].name: operation for operation in feed}
            given = {name: feed.pop(operation) for name, operation in batch.items()}
            self._run(self._session, list(batch.values()), given)

    def _operations(self, fetches: Any) -> frozenset[Any]:
        if isinstance(fetches, (dict, list, tuple)):
            items = fetches.values() if isinstance(fetches, dict) else fetches
            return frozenset().union(*map(self._operations, items))
        tensor = fetches.values if hasattr(fetches, "dense_shape") else fetches
        try:
            element = self._session.graph.as_graph_element(getattr(tensor, "flat_values", tensor))
        except (TypeError, ValueError, KeyError):  # The run itself will say what is wrong.
            return frozenset()
        return frozenset([getattr(element, "op", element)])

    def _computes(self, operations: frozenset[Any]) -> bool:
        """Whether a run computes with the weights, rather than reading data or moving values."""
        if operations not in self._is_model:
            sources = _upstream(operations)
            weights = {
                each.op for each in self._session.graph.get_collection("trainable_variables")
            }
            uses_weights = not weights or not weights.isdisjoint(sources)
            only_moves = all(_ONLY_MOVES_VALUES.match(each.type) for each in sources)
            self._is_model[operations] = uses_weights and not only_moves
        return self._is_model[operations]

    def _without_summaries(self, recorder: Recorder, asked: Any, got: Any) -> Any:
        if isinstance(asked, dict):
            return {key: self._without_summaries(recorder, asked[key], got[key]) for key in asked}
        if isinstance(asked, (list, tuple)):
            return [self._without_summaries(recorder, *pair) for pair in zip(asked, got)]
        if isinstance(got, bytes) and any("Summary" in op.type for op in self._operations(asked)):
            recorder.unchecked(_SUMMARIES)
            return None
        return got


def _upstream(operations: Iterable[Any], follows: Callable[[Any], bool] = bool) -> set[Any]:
    reached = set(operations)
    pending = list(reached)
    while pending:
        operation = pending.pop()
        if follows(operation):
            sources = {*(tensor.op for tensor in operation.inputs), *operation.control_inputs}
            pending += sources - reached
            reached |= sources
    return reached


def _is_setup(operation: Any) -> bool:
    """Such as the start of Huawei's adapter, which only one of the two scripts may have."""
    is_empty = operation.type == "NoOp" and not operation.control_inputs
    return is_empty or operation.type in ("NPUInit", "NPUShutdown")


def _is_housekeeping() -> bool:
    modules = (module_of(frame) for frame in patches.callers())
    caller = next((module for module in modules if not _GO_BETWEENS.match(module)), "")
    return bool(_HOUSEKEEPING.match(caller))
