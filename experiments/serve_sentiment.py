"""Trains on chABSA, exports for TF Serving, and checks the export's answers on the test texts.

Once the `docker run` line that it prints is running, `Client("http://127.0.0.1:8501",
"sentiment")` takes the place of the client below.
"""

import keras
import numpy as np

import kerasgx as gx
from kerasgx.serving.inspection import InSession

keras.utils.set_random_seed(0)
data = gx.datasets.load("chabsa")
model = gx.models.TextGraphClassifier.from_data(*data.train, "ja")
model.fit(*data.train, verbose=0)
folder = gx.serving.export(model, "out/models/sentiment")
print((folder / "README.txt").read_text())

texts = data.test[0]
with gx.serving.Client(InSession(folder)) as client:
    difference = np.abs(client.predict(texts) - model.predict(texts)).max()
    pairs = zip(client.explain(texts), gx.explain(model, texts), strict=True)
    score_difference = max(np.abs(served.scores - own.scores).max() for served, own in pairs)
    print(client.explain("売上高は増加したが、営業利益は減少しました。"))
print(f"Largest differences: {difference:.1e} in probabilities, {score_difference:.1e} in scores")
