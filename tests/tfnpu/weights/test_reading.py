import numpy as np
import pytest

from tfnpu._src.weights.formats import ascend
from tfnpu.weights import Activation, WeightsError, read, read_all, stack, write

from .reference import random_gru
from .samples import assert_same_function

STACK = random_gru(layers=2)


@pytest.fixture
def several(tmp_path):
    layers = {"enc/gru": STACK.layers[0], "enc/gru_1": STACK.layers[1], "dec": STACK.layers[0]}
    variables = {
        f"{name}/{variable}": array
        for name, (direction,) in layers.items()
        for variable, array in zip(ascend.LAYERS["gru"].variables, direction)
    }
    np.savez(tmp_path / "several.npz", **variables)
    return tmp_path / "several.npz"


def test_lists_all(several):
    assert [gru.name for gru in read_all(str(several))] == ["enc/gru", "enc/gru_1", "dec"]


@pytest.mark.parametrize(("name", "found"), [("enc/gru", "enc/gru"), ("_1", "enc/gru_1")])
def test_a_name_matches_exactly_or_as_a_unique_part(name, found, several):
    assert read(several, name).name == found


@pytest.mark.parametrize(("name", "count"), [(None, "3 GRUs"), ("enc", "2 GRUs"), ("x", "no GRU")])
def test_an_unclear_name_gets_the_list(name, count, several):
    with pytest.raises(WeightsError, match=f"holds {count}.*\n  'enc/gru'\n  'enc/gru_1'"):
        read(several, name)


def test_several_names_make_a_stack(several):
    assert_same_function(read(several, ["enc/gru", "_1"]), STACK)
    with pytest.raises(WeightsError, match="from the bottom up"):
        read(several, ["_1", "enc/gru"])


def test_a_pair_is_one_layer_in_two_directions():
    forward, backward = random_gru(), random_gru(seed=1, backwards=True)
    ((first, second),) = stack([(forward, backward)]).layers
    assert first is forward.layers[0][0]
    assert second is backward.layers[0][0]


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([], "no GRU"),
        ([(STACK, STACK)], "never mix"),
        ([(random_gru(backwards=True), random_gru())], "forward one first"),
        ([random_gru(), random_gru(depth=5, reset_after=False)], "differ"),
        ([random_gru(), random_gru(depth=5, backwards=True)], "backwards"),
    ],
)
def test_refuses_to_join_what_does_not_fit(layers, message):
    with pytest.raises(WeightsError, match=message):
        stack(layers)


@pytest.mark.parametrize(
    "option", [{"units": 4}, {"bidirectional": True}, {"activations": ("relu", "tanh")}]
)
def test_an_option_cannot_overrule_the_file(option, several):
    with pytest.raises(WeightsError, match="The file settles"):
        read(several, "dec", **option)


def test_states_the_activation_that_a_checkpoint_leaves_open(tmp_path):
    write(random_gru(layers=2, reset_after=False), tmp_path / "a.ckpt")
    gru = read(tmp_path / "a.ckpt", activations=("sigmoid", "relu"))
    assert gru.activations == (Activation("sigmoid"), Activation("relu"))
    assert not any("tanh" in note for note in gru.notes)
    with pytest.raises(WeightsError, match="The file settles"):  # GRUCell's gates have no choice.
        read(tmp_path / "a.ckpt", activations=("relu", "relu"))


def test_parses_activations():
    assert Activation._parse("Hard_Sigmoid(1/6, 0.5)") == ("hardsigmoid", 1 / 6, 0.5)
    for text in ["hard_sigmoid", "tanh(1)", "elu", "elu(x)", "elu(1/0)", "swish"]:
        with pytest.raises(WeightsError):
            Activation._parse(text)


@pytest.mark.parametrize(
    "option", [{"units": 0}, {"gate_order": "hzr"}, {"dtype": "int8"}, {"activations": "relu"}]
)
def test_bad_options(option, several):
    with pytest.raises(WeightsError, match="must be"):
        read_all(several, **option)


def test_contents_count_where_the_name_says_nothing(tmp_path):
    write(STACK, tmp_path / "weights", format="OpenVINO")
    assert read(tmp_path / "weights").format == "openvino"


@pytest.mark.parametrize(
    ("content", "message"), [(None, "no file"), (b"", "is empty"), (b"words", "with --from")]
)
def test_no_weights(content, message, tmp_path):
    if content is not None:
        (tmp_path / "a").write_bytes(content)
    with pytest.raises(WeightsError, match=message):
        read(tmp_path / "a")


def test_a_missing_file_of_a_given_format(tmp_path):
    with pytest.raises(WeightsError, match="no file"):
        read(tmp_path / "a", format="openvino")


def test_a_failure_in_a_library_names_the_file(several, monkeypatch):
    monkeypatch.setattr(np, "load", lambda *_, **__: {}["surprise"])
    with pytest.raises(WeightsError, match=r"several\.npz.*surprise"):
        read_all(several)
