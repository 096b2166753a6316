"""A word model as TensorFlow 1 scripts write it: two LSTMs with dropout, under static_rnn."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()


class WordModel:
    """Reads a text in windows of `steps` words, and learns to predict each next word."""

    def __init__(self, vocabulary_size: int, steps: int, units: int) -> None:
        self.words = tf.placeholder(tf.int32, [None, steps])
        self.next_words = tf.placeholder(tf.int32, [None, steps])
        self.keep_prob = tf.placeholder(tf.float32, [])

        embedding = tf.get_variable("embedding", [vocabulary_size, units])
        embedded = tf.nn.embedding_lookup(embedding, self.words)
        cell = tf.nn.rnn_cell.MultiRNNCell(
            [
                tf.nn.rnn_cell.DropoutWrapper(
                    tf.nn.rnn_cell.BasicLSTMCell(units), output_keep_prob=self.keep_prob
                )
                for _ in range(2)
            ]
        )
        self.initial_state = cell.zero_state(tf.shape(self.words)[0], tf.float32)
        inputs = tf.unstack(embedded, axis=1)
        outputs, self.final_state = tf.nn.static_rnn(cell, inputs, self.initial_state)
        output = tf.reshape(tf.stack(outputs, axis=1), [-1, units])

        softmax_w = tf.get_variable("softmax_w", [units, vocabulary_size])
        softmax_b = tf.get_variable("softmax_b", [vocabulary_size])
        logits = tf.matmul(output, softmax_w) + softmax_b
        labels = tf.reshape(self.next_words, [-1])
        self.loss = tf.reduce_mean(
            tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
        )

        weights = tf.trainable_variables()
        gradients, _ = tf.clip_by_global_norm(tf.gradients(self.loss, weights), 5.0)
        optimizer = tf.train.GradientDescentOptimizer(1.0)
        self.train_op = optimizer.apply_gradients(zip(gradients, weights))

        self.session = tf.Session()
        self.session.run(tf.global_variables_initializer())

    def train(self, words: Any, next_words: Any, state: Any, keep_prob: float) -> tuple[float, Any]:
        """Take one step, and return the loss and the state that the next window starts from."""
        feed = {self.words: words, self.next_words: next_words, self.keep_prob: keep_prob}
        feed[self.initial_state] = state
        loss, state, _ = self.session.run([self.loss, self.final_state, self.train_op], feed)
        return loss, state
