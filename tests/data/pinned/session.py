from npu_bridge.npu_init import *

with tf.device("/gpu:0"):
    steps = tf.constant([[[1.0, -1.0]], [[0.5, 2.0]], [[0.0, 1.0]]])
    outputs, _ = npu_rnn.npu_dynamic_rnn(tf.nn.rnn_cell.GRUCell(2), steps, dtype=tf.float32)
    loss = tf.reduce_mean((outputs - 0.5) ** 2)
    train = tf.train.GradientDescentOptimizer(0.1).minimize(loss)

config = tf.ConfigProto(operation_timeout_in_ms=600000)
config.graph_options.rewrite_options.custom_optimizers.add().name = "NpuOptimizer"
config.graph_options.rewrite_options.remapping = RewriterConfig.OFF
with tf.Session(config=npu_config_proto(config)) as sess:
    assert sess._config.operation_timeout_in_ms == 600000
    sess.run(tf.global_variables_initializer())
    losses = [sess.run([loss, train])[0] for _ in range(5)]
