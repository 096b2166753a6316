import pytest

from tests.migrate.checks import TF
from tests.migrate.placing import STAR, TFNPU, place, placed, reason
from tfnpu_migrate.pipeline.core import migrate

CODE = "NPU101"
RUN_CONFIG = "tf.estimator.RunConfig(session_config=OURS())"


def spelled(code):
    return code.replace("OURS", "tfnpu.session_config") + "\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("tf.Session()", "tf.Session(config=OURS())"),
        ("tf.compat.v1.Session(graph=g)", "tf.compat.v1.Session(graph=g, config=OURS())"),
        ("tf.Session(config=a or b)", "tf.Session(config=OURS(a or b))"),
        ("tf.Session('', g, c)", "tf.Session('', g, OURS(c))"),
        ("tf.Session(config=None)", "tf.Session(config=OURS())"),
        ("tf.Session(*a, config=c, **k)", "tf.Session(*a, config=OURS(c), **k)"),
        ("tf.Session(**a.k)", 'tf.Session(**{**a.k, "config": OURS(a.k.get("config"))})'),
        (
            "tf.Session(\n    graph=g,  # ours\n)",
            "tf.Session(\n    graph=g,  # ours\n    config=OURS(),\n)",
        ),
        (
            "tf.InteractiveSession()",
            'tf.InteractiveSession(config=OURS(tf.ConfigProto(gpu_options={"allow_growth": True}'
            ")))",
        ),
        (
            "tf.train.MonitoredTrainingSession(m, hooks=h)",
            "tf.train.MonitoredTrainingSession(m, hooks=h, config=OURS())",
        ),
        ("tf.train.ChiefSessionCreator(s, m, c)", "tf.train.ChiefSessionCreator(s, m, OURS(c))"),
        (
            "sv = tf.train.Supervisor()\nsv.managed_session(m, c)",
            "sv = tf.train.Supervisor()\nsv.managed_session(m, OURS(c))",
        ),
        ("tf.estimator.RunConfig()", RUN_CONFIG),
        (
            "tf.estimator.RunConfig().replace(session_config=c)",
            f"{RUN_CONFIG}.replace(session_config=OURS(c))",
        ),
        ("tf.estimator.Estimator(f)", f"tf.estimator.Estimator(f, config={RUN_CONFIG})"),
        ("tf.estimator.Estimator(f, d, None)", f"tf.estimator.Estimator(f, d, {RUN_CONFIG})"),
        ("tf.estimator.DNNClassifier(u)", f"tf.estimator.DNNClassifier(u, config={RUN_CONFIG})"),
    ],
)
def test_rewrites(before, after):
    assert placed(TF + spelled(before), CODE) == TF + TFNPU + spelled(after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("tf.Session(config=npu_config_proto())", "tf.Session(config=OURS())"),
        (
            "tf.Session(config=npu_config_proto(config_proto=c))",
            "tf.Session(config=OURS(config=c))",
        ),
        ("c = npu_config_proto(c)\ntf.Session(config=c)", "c = OURS(c)\ntf.Session(config=c)"),
    ],
)
def test_replaces_huaweis_helper(before, after):
    assert placed(STAR + spelled(before), CODE) == STAR + TFNPU + spelled(after)


@pytest.mark.parametrize(
    "code",
    [
        "requests.Session()",
        "def f(tf): tf.Session()",
        "other.managed_session()",
        "tf.estimator.Estimator(f, config=made_elsewhere)",
        "from tfnpu import session_config\nc = session_config()\ntf.Session(config=c)",
        STAR + "npu_config_proto(c)",
        STAR + "d = npu_config_proto(c)",
        STAR + "c = npu_config_proto()\nc.graph_options.rewrite_options.custom_optimizers[0]",
    ],
)
def test_leaves_alone(code):
    assert place(TF + code, CODE).findings == []


@pytest.mark.parametrize(
    ("code", "why"),
    [
        ("tf.Session(*a)", "`*` hides"),
        ("tf.Session(**options())", "`**` hides"),
        ("tf.estimator.RunConfig(session_config=c)\nc.log_device_placement = True", "line 3"),
    ],
)
def test_declines(code, why):
    assert why in reason(TF + code, CODE)


def test_avoids_a_name_that_is_taken():
    result = placed(TF + "tfnpu = 1\ntf.Session()\n", CODE)
    assert "import tfnpu as tfnpu_runtime\n" in result
    assert "config=tfnpu_runtime.session_config()" in result


def test_is_off_by_default():
    assert migrate(TF + "tf.Session()\n").findings == []
