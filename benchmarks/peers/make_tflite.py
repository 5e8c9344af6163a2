"""Writes ResNet-18 and MobileNetV2 as .tflite files, with an input and TensorFlow's result."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def convolve(x, channels, size, stride):
    if stride > 1 and size > 1:
        x = layers.ZeroPadding2D(size // 2)(x)
    padding = "valid" if stride > 1 else "same"
    x = layers.Conv2D(channels, size, stride, padding, use_bias=False)(x)
    return layers.BatchNormalization()(x)


def resnet18():
    image = keras.Input((224, 224, 3), batch_size=1)
    x = layers.MaxPool2D(3, 2, "same")(layers.ReLU()(convolve(image, 64, 7, 2)))
    for channels in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = channels // x.shape[-1]
        body = convolve(layers.ReLU()(convolve(x, channels, 3, stride)), channels, 3, 1)
        x = layers.ReLU()(body + (convolve(x, channels, 1, stride) if stride > 1 else x))
    return keras.Model(image, layers.Dense(1000)(layers.GlobalAveragePooling2D()(x)))


def mobilenet_v2():
    image = keras.Input((224, 224, 3), batch_size=1)
    return keras.applications.MobileNetV2(
        input_tensor=image, weights=None, classifier_activation=None
    )


folder = Path(sys.argv[1])
keras.utils.set_random_seed(0)
image = np.random.default_rng(0).standard_normal((1, 224, 224, 3), np.float32)
np.save(folder / "image.npy", image)
for make in (resnet18, mobilenet_v2):
    model = make()
    # Real statistics keep the activations near 1. Tiny ones would be slow, and hard to check.
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    model(image, training=True)
    np.save(folder / f"{make.__name__}.npy", model(image))
    (folder / f"{make.__name__}.tflite").write_bytes(
        tf.lite.TFLiteConverter.from_keras_model(model).convert()
    )
