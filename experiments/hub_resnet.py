"""A pretrained ResNet from the model hub as a plain Keras model, and photographs to try it on.

The weights are timm's (Wightman et al., 2021; Apache 2.0). It needs the `dev` extra.
"""

import keras
import numpy as np
from keras import layers
from matplotlib import cbook
from PIL import Image, ImageOps
from safetensors.numpy import load_file
from sklearn.datasets import load_sample_image

from kerasgx.pretrained.files import ModelFiles

SIZE = 224
MEAN, SPREAD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def weights_of(depth):
    return load_file(ModelFiles(f"timm/resnet{depth}.a1_in1k").need("model.safetensors"))


def class_names():
    config = ModelFiles("microsoft/resnet-50").settings("config.json")
    names = [config["id2label"][str(index)].split(",")[0] for index in range(1000)]
    # ImageNet has two classes each called "crane" and "maillot".
    return [f"{name} ({i})" if names.count(name) > 1 else name for i, name in enumerate(names)]


def photographs():
    """The three that come with scikit-learn and matplotlib, as `(3, 224, 224, 3)` bytes."""
    images = [Image.fromarray(load_sample_image(name)) for name in ("china.jpg", "flower.jpg")]
    images.append(Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))
    return np.stack([ImageOps.fit(image, (SIZE, SIZE)) for image in images])


def resnet(weights, dtype="uint8", activation="softmax"):
    """It takes pixels from 0 to 255."""

    def convolve(x, name, norm, stride=1):
        kernel = weights[f"{name}.weight"].transpose(2, 3, 1, 0)
        size, filters = kernel.shape[0], kernel.shape[-1]
        # Keras's "same" pads unevenly where there is a stride, and PyTorch does not.
        x = layers.ZeroPadding2D(size // 2)(x) if stride > 1 and size > 1 else x
        padding = "valid" if stride > 1 else "same"
        convolution = layers.Conv2D(filters, size, stride, padding, use_bias=False)
        normalisation = layers.BatchNormalization(epsilon=1e-5)
        x = normalisation(convolution(x))
        convolution.set_weights([kernel])
        parts = ("weight", "bias", "running_mean", "running_var")
        normalisation.set_weights([weights[f"{norm}.{part}"] for part in parts])
        return x

    def block(x, name, stride):
        count = 3 if f"{name}.conv3.weight" in weights else 2
        h = x
        for index in range(1, count + 1):
            own_stride = stride if index == count - 1 else 1
            h = convolve(h, f"{name}.conv{index}", f"{name}.bn{index}", own_stride)
            h = layers.ReLU()(h) if index < count else h
        if f"{name}.downsample.0.weight" in weights:
            x = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return layers.ReLU(name=name.replace(".", "_"))(layers.Add()([x, h]))

    image = keras.Input((SIZE, SIZE, 3), dtype=dtype, name="image")
    x = layers.Rescaling(1 / 255 / SPREAD, -MEAN / SPREAD)(image)
    x = layers.ReLU()(convolve(x, "conv1", "bn1", 2))
    x = layers.MaxPool2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for name in sorted({key[:8] for key in weights if key.startswith("layer")}):
        x = block(x, name, 2 if name.endswith(".0") and name != "layer1.0" else 1)
    head = layers.Dense(1000, activation)
    model = keras.Model(image, head(layers.GlobalAveragePooling2D()(x)))
    head.set_weights([weights["fc.weight"].T, weights["fc.bias"]])
    return model
