"""Print the seconds that a window takes ANORAK's network alone, in TensorFlow 2.2 and Python 3.8.

python anorak_in_tensorflow.py CHECKPOINT

Loading a Keras file runs the code that is in it, so give only one that you trust.
"""

import sys
import time

import numpy as np
import tensorflow as tf

WINDOWS_A_TILE = 64

if __name__ == "__main__":
    network = tf.keras.models.load_model(sys.argv[1], custom_objects={"tf": tf}, compile=False)
    windows = np.random.default_rng(0).random((WINDOWS_A_TILE, 384, 384, 3), np.float32)
    rates = []
    for batch in (1, 8):  # It is given whichever suits it better.
        network.predict(windows[:8], batch_size=batch)
        start = time.perf_counter()
        network.predict(windows, batch_size=batch)
        rates.append((time.perf_counter() - start) / len(windows))
    print(min(rates))
